"""States, pauses, cancellation, deadlines, retries and checkpoints."""

import json
from datetime import timedelta

import pytest

from tests.tasks.support import artifacts, done, failure, piece, say, states
from waypost import errors
from waypost.v1 import tasks_pb2 as pb

PAUSES = {"input-required": "input_required", "auth-required": "auth_required"}
ENDINGS = {
    "completed": {"complete": done("ok")},
    "failed": {"fail": failure(permanent=True)},
    "rejected": {"reject": "not my field"},
}


async def test_a_task_waits_for_a_worker_and_then_completes(stage):
    agent = await stage.agent()
    task = await stage.admin.submit_task(agent, {"n": 2**70}, message="please", metadata={"tag": "a"})
    assert (task.state, task.attempt) == ("submitted", 0)

    worker = await stage.worker(agent)
    delivery = await worker.delivery()
    assert (json.loads(delivery.input), json.loads(delivery.metadata)) == ({"n": 2**70}, {"tag": "a"})
    assert [message.parts[0].text for message in delivery.messages] == ["please"]
    await worker.report(delivery, progress=say("half way"))
    working = await stage.admin.get_task(task.task_id)
    assert (working.state, working.status_message.text) == ("working", "half way")

    await worker.report(delivery, complete=pb.Completion(output=b"[1]", message=say("there")))
    ended = await stage.ended(task)
    assert (ended.state, ended.input, ended.output) == ("completed", {"n": 2**70}, [1])
    assert [(m.role, m.text) for m in ended.messages] == [("user", "please"), ("agent", "there")]
    assert [event.actor for event in await stage.events(task)] == [task.submitted_by, agent, agent, agent]


@pytest.mark.parametrize("state", ENDINGS)
async def test_an_ended_task_refuses_every_change(stage, state):
    worker, delivery = await stage.working()
    await worker.report(delivery, **ENDINGS[state])
    ended = await stage.ended(delivery)
    assert ended.state == state

    with pytest.raises(errors.InvalidTransition) as refusal:
        await stage.admin.cancel_task(delivery.task_id)
    assert refusal.value.details["state"] == state
    with pytest.raises(errors.InvalidTransition):
        await stage.admin.resume_task(delivery.task_id, "more")
    with pytest.raises(errors.LeaseLost):
        await worker.report(delivery, progress=say("more"))
    assert (await stage.ended(delivery)).last_event == ended.last_event


async def test_only_a_paused_task_takes_an_answer(stage):
    queued = await stage.admin.submit_task(await stage.agent(), {})
    _, delivery = await stage.working()
    for task in (queued, delivery):
        with pytest.raises(errors.InvalidTransition):
            await stage.admin.resume_task(task.task_id, "unasked")


@pytest.mark.parametrize("state", PAUSES)
async def test_a_paused_task_resumes_with_the_conversation_and_uses_no_attempt(stage, state):
    worker, first = await stage.working(credit=2, max_attempts=1)
    await worker.report(first, **{PAUSES[state]: say("which one?")})
    paused = await stage.ended(first)
    assert (paused.state, paused.status_message.text) == (state, "which one?")
    with pytest.raises(errors.LeaseLost):
        await worker.report(first, complete=done())

    await stage.admin.resume_task(first.task_id, "the red one")
    second = await worker.delivery()
    assert (second.attempt, second.input) == (2, b"{}")
    assert [message.parts[0].text for message in second.messages] == ["which one?", "the red one"]
    await worker.report(second, complete=done())
    assert states(await stage.events(first)) == [
        *("submitted", "working", state),
        *("submitted", "working", "completed"),
    ]


async def test_a_cancelled_task_is_never_delivered_and_may_be_cancelled_again(stage):
    agent = await stage.agent()
    unwanted = await stage.admin.submit_task(agent, 1)
    cancelled = await stage.admin.cancel_task(unwanted.task_id, "changed my mind")
    assert (cancelled.state, cancelled.error.message) == ("canceled", "changed my mind")
    assert (await stage.admin.cancel_task(unwanted.task_id)).last_event == cancelled.last_event

    wanted = await stage.admin.submit_task(agent, 2)
    assert (await (await stage.worker(agent)).delivery()).task_id == wanted.task_id


async def test_a_deadline_fails_queued_working_and_paused_tasks(stage):
    queued = await stage.admin.submit_task(await stage.agent(), {}, deadline_seconds=0.1)
    worker, working = await stage.working(deadline_seconds=2)
    asker, paused = await stage.working(deadline_seconds=2)
    await asker.report(paused, input_required=say("well?"))

    for task, before in ((queued, "submitted"), (working, "working"), (paused, "input-required")):
        *_, previous, last = await stage.events(task)
        assert (previous.state, last.state, last.actor) == (before, "failed", "system:broker")
        assert last.error.reason == "DEADLINE_EXCEEDED"
    assert await worker.recall() == (working.task_id, 1)


async def test_retries_back_off_up_to_a_cap_and_end_in_a_visible_failure(tight):
    worker, delivery = await tight.working(credit=5, max_attempts=5)
    for attempt in range(1, 5):
        await worker.report(delivery, fail=failure(f"fault {attempt}"))
        delivery = await worker.delivery()
    await worker.report(delivery, fail=failure("fault 5"))

    task, events = await tight.ended(delivery), await tight.events(delivery)
    assert (task.state, task.attempt) == ("failed", 5)
    assert (task.error.reason, task.error.message) == ("AGENT_FAILED", "fault 5")
    retries = [event for event in events if event.retry_at]
    for retry, longest in zip(retries, (0.02, 0.04, 0.08, 0.08), strict=True):
        assert timedelta(seconds=longest / 2) <= retry.retry_at - retry.created_at
        assert retry.retry_at - retry.created_at <= timedelta(seconds=longest)
        assert events[retry.number].created_at >= retry.retry_at


async def test_a_released_task_keeps_its_attempts(stage):
    worker, first = await stage.working(credit=2, max_attempts=1)
    await worker.report(first, release=True)
    await worker.report(await worker.delivery(), complete=done())
    assert (await stage.ended(first)).state == "completed"


async def test_the_next_attempt_gets_the_last_checkpoint_which_watchers_never_see(stage):
    worker, first = await stage.working()
    assert first.checkpoint == b""
    await worker.report(first, checkpoint=b'{"page":1}')
    await worker.report(first, checkpoint=b'{"page":2}')
    await worker.drop()

    heir = await stage.worker(first.agent_type)
    second = await heir.delivery()
    assert second.checkpoint == b'{"page":2}'
    await heir.report(second, complete=done())
    events = await stage.events(first)
    assert [event.kind for event in events].count("checkpoint") == 2
    assert "page" not in repr(events)


async def test_chunks_sent_in_one_frame_are_joined_in_order(stage):
    worker, delivery = await stage.working()
    chunks = [piece("story", f"{n} ", append=n > 0, last=n == 49) for n in range(50)]
    chunks.insert(20, piece("title", "Counting", last=True))
    requests = [pb.ReportTaskRequest(task_id=delivery.task_id, attempt=1, chunk=chunk) for chunk in chunks]
    await worker.send(calls=[worker.new_call("ReportTask", request) for request in requests])
    await worker.report(delivery, complete=done())
    expected = {"story": "".join(f"{n} " for n in range(50)), "title": "Counting"}
    assert artifacts(await stage.ended(delivery)) == expected


async def test_a_new_attempt_cannot_append_to_a_half_sent_artifact(stage):
    worker, first = await stage.working(credit=2)
    await worker.report(first, chunk=piece("whole", "kept", last=True))
    await worker.report(first, chunk=piece("half", "dropped"))
    await worker.report(first, fail=failure())

    second = await worker.delivery()
    for artifact_id in ("half", "whole", "unknown"):
        with pytest.raises(errors.InvalidTransition, match=artifact_id):
            await worker.report(second, chunk=piece(artifact_id, "more", append=True))
    await worker.report(second, complete=done())
    assert artifacts(await stage.ended(first)) == {"whole": "kept"}


async def test_a_malformed_report_is_refused_and_the_attempt_goes_on(stage):
    worker, delivery = await stage.working()
    for report in ({}, {"release": False}, {"checkpoint": b"{"}, {"chunk": piece("", "x")}, {"progress": {}}):
        with pytest.raises(errors.InvalidRequest):
            await worker.report(delivery, **report)
    assert (await worker.report(delivery, complete=done())).event_number == 3


async def test_a_malformed_submission_is_refused(stage):
    agent, context = await stage.agent(), await stage.context({})
    for submission in (
        {},
        {"input": 1, "context_id": context},
        {"input": 1, "context_version": 1},
        {"input": 1, "write_output": "merge"},
        {"input": 1, "max_attempts": 101},
        {"input": 1, "max_attempts": -1},
        {"input": 1, "deadline_seconds": -1},
        {"input": 1, "deadline_seconds": float("nan")},
        {"input": 1, "deadline_seconds": 31 * 86400},
    ):
        with pytest.raises(errors.InvalidRequest):
            await stage.admin.submit_task(agent, **submission)
    with pytest.raises(errors.NotFound):
        await stage.admin.submit_task("nobody", 1)


async def test_a_failure_that_quotes_a_credential_is_recorded_without_it(stage):
    worker, delivery = await stage.working()
    await worker.report(delivery, fail=failure("no route to postgres://app:hunter22@db/app", permanent=True))
    task = await stage.ended(delivery)
    assert task.state == "failed"
    assert "hunter22" not in task.error.message
