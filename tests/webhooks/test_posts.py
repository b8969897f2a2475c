"""What a receiver gets, and what happens when it does not accept it."""

import json
import re

import httpx
import pytest
from a2a.compat.v0_3.types import Task as LegacyTask
from a2a.types.a2a_pb2 import StreamResponse
from google.protobuf import json_format

from tests.tasks.endpoint import HANG, reply
from tests.tasks.support import Stage, collect, done, piece, say, until
from tests.webhooks.support import Receiver, ended, numbers, queued, settings, webhook_when
from waypost import Webhook, errors
from waypost.signing import verify_http

LARGE = 9007199254740993


async def run_task(stage, webhook):
    """Six events: submitted, working, progress, checkpoint, artifact and completed."""
    worker, delivery = await stage.working(webhook=webhook, conversation_id="talk")
    await worker.report(delivery, progress=say("halfway"))
    await worker.report(delivery, checkpoint=b"1")
    await worker.report(delivery, chunk=piece("report", "text", last=True))
    await worker.report(delivery, complete=done({"n": LARGE}))
    await webhook_when(stage, delivery.task_id, state="finished", next_event=7)
    return delivery.task_id


async def test_every_event_is_posted_in_order_with_credentials_and_a_signature(stage, receiver):
    task_id = await run_task(
        stage, Webhook(receiver.url, token="t", auth_scheme="Basic", auth_credentials="YQ==")
    )
    headers = {"Authorization": f"Bearer {stage.broker.admin_token}"}
    stream = httpx.get(f"{stage.broker.url}/v1/tasks/{task_id}/events", headers=headers, trust_env=False)
    streamed = [json.loads(line) for line in re.findall(r"(?m)^data: (.*)$", stream.text)]
    assert [json.loads(post.body) for post in receiver.requests] == streamed
    assert numbers(receiver, task_id) == [1, 2, 3, 4, 5, 6]
    keys = await stage.admin.get_broker_keys()
    for post in receiver.requests:
        assert (post.headers["authorization"], post.headers["x-a2a-notification-token"]) == (
            "Basic YQ==",
            "t",
        )
        verify_http(keys, "POST", receiver.url, post.headers, post.body)
        for name in ("x-task-id", "x-task-event", "idempotency-key"):
            with pytest.raises(errors.InvalidSignature):
                verify_http(keys, "POST", receiver.url, post.headers | {name: "0"}, post.body)


async def test_a2a_gets_stream_responses(stage, receiver):
    receiver.replies = [*[reply()] * 5, reply(500), reply()]
    task_id = await run_task(stage, Webhook(receiver.url, format="a2a"))
    assert {post.headers["content-type"] for post in receiver.requests} == {"application/a2a+json"}
    # Of the completion's two posts, only the one that failed is repeated.
    assert numbers(receiver) == [1, 2, 3, 5, 6, 6, 6]
    assert len({post.headers["idempotency-key"] for post in receiver.requests}) == 6
    updates = [json_format.Parse(post.body, StreamResponse()) for post in receiver.requests]
    assert (updates[0].status_update.task_id, updates[0].status_update.context_id) == (task_id, "talk")
    *_, output, _, last = (json.loads(post.body) for post in receiver.requests)
    assert output["artifactUpdate"]["artifact"]["parts"][0]["data"] == {"n": LARGE}
    assert last["statusUpdate"]["status"]["state"] == "TASK_STATE_COMPLETED"


async def test_legacy_a2a_gets_the_whole_task_as_it_stood(stage, receiver):
    await run_task(stage, Webhook(receiver.url, format="a2a-legacy"))
    tasks = [LegacyTask.model_validate_json(post.body) for post in receiver.requests]
    assert [(task.status.state.value, len(task.artifacts or ())) for task in tasks] == [
        ("submitted", 0), ("working", 0), ("working", 0), ("working", 1), ("completed", 2)
    ]  # fmt: skip


async def test_a_late_webhook_gets_what_follows_or_else_the_final_event(stage, receiver):
    worker, delivery = await stage.working()
    await stage.admin.create_webhook(delivery.task_id, receiver.url)
    await worker.report(delivery, complete=done())
    late = await ended(stage)
    await stage.admin.create_webhook(late, receiver.url)
    for task_id, expected in [(delivery.task_id, [3]), (late, [2])]:
        await webhook_when(stage, task_id, state="finished")
        assert numbers(receiver, task_id) == expected


async def test_a_webhook_comes_with_an_answer_and_is_not_doubled_by_the_next(stage, receiver):
    worker, delivery = await stage.working(credit=3)
    with pytest.raises(errors.InvalidTransition):
        await stage.admin.resume_task(delivery.task_id, "too soon", webhook=receiver.url)
    assert await collect(stage.admin.list_webhooks(delivery.task_id)) == []
    for _ in range(2):
        await worker.report(delivery, input_required=say("which?"))
        await stage.admin.resume_task(delivery.task_id, "that", webhook=receiver.url)
        delivery = await worker.delivery()
        await webhook_when(stage, delivery.task_id, next_event=3 * delivery.attempt)
    await worker.report(delivery, complete=done())
    await webhook_when(stage, delivery.task_id, state="finished")
    assert list(dict.fromkeys(numbers(receiver))) == [4, 5, 6, 7, 8, 9]


async def test_a_failed_post_is_repeated_before_any_later_one(stage, receiver):
    receiver.replies = [reply(503), b"not HTTP\r\n\r\n", reply(404), reply(204, b"")]
    webhook = await webhook_when(stage, await ended(stage, webhook=receiver.url), state="finished")
    assert (numbers(receiver), webhook.failures, webhook.last_error) == ([1, 1, 1, 1, 2], 0, "")
    attempts = receiver.requests[:4]
    assert len({(post.headers["idempotency-key"], post.body) for post in attempts}) == 1
    assert len({re.search('nonce="(.*?)"', post.headers["signature-input"])[1] for post in attempts}) == 4


async def test_giving_up_is_visible_and_loses_nothing(stage, receiver):
    receiver.replies = [b"echo token-secret\r\n\r\n"]
    before = stage.metric("waypost_webhooks_given_up_total")
    task_id = await ended(stage, webhook=Webhook(receiver.url, token="token-secret"))
    webhook = await webhook_when(stage, task_id, state="given-up", failures=4, next_event=1, retry_at=None)
    assert webhook.last_error == "The connection failed, or the reply was not HTTP."
    await until(lambda: re.search(f"(?=.*webhook_given_up).*{task_id}", stage.broker.log_path.read_text()))
    assert stage.metric("waypost_webhooks_given_up_total") > before
    assert "token-secret" not in stage.broker.log_path.read_text()
    receiver.replies = [reply()]
    await stage.admin.create_webhook(task_id, webhook)
    await webhook_when(stage, task_id, state="finished")
    assert numbers(receiver) == [1, 1, 1, 1, 1, 2]


async def test_a_hanging_receiver_delays_no_other_and_no_task(stage, receiver):
    async with Receiver() as hanging:
        hanging.replies = [HANG]
        stuck = [await ended(stage, webhook=hanging.url) for _ in range(12)]
        await until(lambda: hanging.hanging == 2)
        await run_task(stage, receiver.url)
        assert len(hanging.requests) == 2
        hanging.replies = [reply()]
        hanging.hang_up()
        for task_id in stuck:
            await webhook_when(stage, task_id, state="finished")


async def test_a_delete_stops_the_posts(stage, receiver):
    receiver.replies = [HANG, HANG, reply()]
    tasks = [await ended(stage, webhook=Webhook(receiver.url, webhook_id="w")) for _ in range(2)]
    await until(lambda: receiver.hanging == 2)
    for task_id in tasks:
        await stage.admin.delete_webhook(task_id, "w")
    receiver.hang_up(reply())
    # This one needs a place that the deleted ones held, and would come after their next posts.
    await webhook_when(stage, await ended(stage, webhook=receiver.url), state="finished")
    assert [numbers(receiver, task_id) for task_id in tasks] == [[1], [1]]


async def test_a_receiver_that_never_answers_is_timed_out(sqlite_broker, receiver):
    receiver.replies = [HANG]
    async with Stage(sqlite_broker(config=settings(timeout_seconds=0.2, retry_delay_seconds=100))) as stage:
        webhook = await webhook_when(stage, await queued(stage, webhook=receiver.url), failures=1)
    assert (webhook.state, webhook.last_error) == ("active", "The receiver did not answer within 0.2 s.")
    assert 50 <= (webhook.retry_at - webhook.created_at).total_seconds() < 130
