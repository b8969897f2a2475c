"""What the operations take and give, and one task seen from both APIs."""

import base64
import json

import pytest
from a2a.types import a2a_pb2 as a2a
from a2a.utils.errors import (
    ContentTypeNotSupportedError,
    InvalidParamsError,
    TaskNotFoundError,
    UnsupportedOperationError,
)

import waypost
from tests.a2a.support import Lobby, each_binding, each_version, message, outline, sending, state, text
from tests.outbound.support import one_store
from tests.tasks.endpoint import Endpoint
from tests.tasks.support import collect, until


def ids(page):
    return [task.id for task in page.tasks]


async def test_one_task_is_seen_from_both_apis(lobby):
    agent, token = await lobby.echoing(), await lobby.stranger()
    caller, native = await lobby.dial(agent, token=token), lobby.client(token=token)

    asked = await caller.send(message("ask", context_id="chat 一", message_id="first"))
    seen = await native.get_task(asked.id)
    assert (seen.state, seen.conversation_id, seen.messages[0].message_id) == (
        "input-required",
        "chat 一",
        "first",
    )
    await native.resume_task(asked.id, "natively")
    await caller.sees(asked.id, "completed")

    submitted = await native.submit_task(agent, message="ask")
    await native.wait_task(submitted.task_id)
    await caller.send(message("over A2A", task_id=submitted.task_id))
    assert (await native.get_task(submitted.task_id)).output == "over A2A"
    assert ids(await caller.list()) == [submitted.task_id, asked.id]


@one_store
@each_binding
@each_version
async def test_every_kind_of_part_comes_back_unchanged(lobby, binding, version):
    async def mirror(task):
        await task.artifact("copy", task.messages[0].parts)
        return waypost.Reply("copied")

    caller = await lobby.dial(await lobby.reachable(binding, version, mirror), binding, version)
    parts = [
        a2a.Part(text="第一\n行", metadata={"language": "zh"}),
        a2a.Part(raw=bytes(range(256)), filename="a.bin", media_type="application/octet-stream"),
        a2a.Part(url="https://files.test/a.png", filename="a.png", media_type="image/png"),
        *message({"data": {"metadata": [None, True, 0.5, {}]}}).parts,
    ]
    task = await caller.send(message("", parts=parts))
    assert list(task.artifacts[0].parts) == list(task.history[0].parts) == parts
    assert text(task.status.message) == "copied"


@one_store
@pytest.mark.parametrize("content", [b"\x89PNG", b"two words.", "文件".encode()])
async def test_a_0_3_file_is_read_as_either_sdk_writes_it(lobby, content):
    http = lobby.http(await lobby.agent(), version="0.3")
    for written in (content, base64.b64encode(content)):
        parts = [{"file": {"fileWithBytes": base64.b64encode(written).decode()}}]
        request = {"message": {"messageId": written.hex(), "role": "ROLE_USER", "content": parts}}
        sent = await http.post("/v1/message:send", json=request | {"configuration": {"blocking": False}})
        assert (await lobby.admin.get_task(sent.json()["task"]["id"])).messages[0].parts[0].raw == content


@one_store
async def test_large_integers_are_exact_over_http_and_strings_over_grpc(lobby):
    agent, data = await lobby.echoing(), {"id": 2**64 + 1, "price": 0.1}
    task = (await lobby.http(agent).post("/message:send", json=sending(data))).json()["task"]
    assert task["artifacts"][0]["parts"][0]["data"] == data
    over_grpc = await (await lobby.dial(agent, "GRPC", token=lobby.broker.admin_token)).get(task["id"])
    assert over_grpc.artifacts[0].parts[0].data.struct_value["id"] == str(2**64 + 1)


@one_store
@each_binding
@each_version
async def test_an_agent_may_answer_with_a_message(lobby, binding, version):
    async def chat(task):
        return waypost.Reply(f"you said {task.text}")

    caller = await lobby.dial(await lobby.reachable(binding, version, chat), binding, version)
    answer = await caller.send(message("hi", context_id="chat"))
    assert isinstance(answer, a2a.Message)
    assert (text(answer), answer.role, answer.context_id) == ("you said hi", a2a.ROLE_AGENT, "chat")
    assert outline(await collect(caller.stream("hi")))[-1] == "completed you said hi"


@each_binding
async def test_a_list_is_paged_and_filtered(lobby, binding):
    caller = await lobby.dial(await lobby.echoing(), binding)
    paused = await caller.send(message("ask", context_id="other"))
    ended = [await caller.send(message(f"task {number}", context_id="chat")) for number in range(3)]
    newest_first = [task.id for task in (*reversed(ended), paused)]

    first = await caller.list(page_size=3)
    rest = await caller.list(page_size=3, page_token=first.next_page_token)
    assert (ids(first) + ids(rest), first.total_size, rest.next_page_token) == (newest_first, 4, "")
    assert not first.tasks[0].artifacts
    full = (await caller.list(include_artifacts=True, history_length=0)).tasks[0]
    assert (text(full.artifacts[0]), list(full.history)) == ("task 2", [])
    assert ids(await caller.list(context_id="chat")) == newest_first[:3]
    assert ids(await caller.list(status=a2a.TASK_STATE_INPUT_REQUIRED)) == [paused.id]
    assert ids(await caller.list(status_timestamp_after=ended[1].status.timestamp)) == newest_first[:2]

    answered = await caller.send(message("now", task_id=paused.id))
    assert ids(await caller.list())[0] == paused.id
    assert list((await caller.get(paused.id, history_length=1)).history) == answered.history[-1:]


@one_store
async def test_a_page_of_large_tasks_fits_in_a_grpc_reply(lobby):
    caller = await lobby.dial(await lobby.echoing(), "GRPC")
    sent = [(await caller.send("a b " * 150_000)).id for _ in range(5)]
    listed, token = [], ""
    while not listed or token:
        page = await caller.list(include_artifacts=True, page_token=token)
        listed, token = listed + ids(page), page.next_page_token
    assert listed == sent[::-1]


@one_store
async def test_only_a_paused_task_takes_another_message(lobby):
    caller = await lobby.dial(await lobby.echoing())
    for task in (await caller.start("hang"), await caller.send("done")):
        with pytest.raises(UnsupportedOperationError):
            await caller.send(message("more", task_id=task.id))
    paused = await caller.send("ask")
    with pytest.raises(InvalidParamsError, match="contextId"):
        await caller.send(message("more", task_id=paused.id, context_id="another"))
    assert state(await caller.get(paused.id)) == "input-required"


@one_store
async def test_media_types_are_checked_and_passed_on(lobby):
    async def modes(task):
        return " ".join(task.accepted_output_modes)

    caller = await lobby.dial(await lobby.echoing(handler=modes, input_modes=["text/plain", "image/*"]))
    picture = message("", parts=[a2a.Part(raw=b"x", media_type="Image/PNG; q=1")])
    task = await caller.send(picture, configuration={"accepted_output_modes": ["text/plain", "text/html"]})
    assert text(task.artifacts[0]) == "text/plain text/html"
    with pytest.raises(ContentTypeNotSupportedError, match="audio/wav"):
        await caller.send(message("", parts=[a2a.Part(raw=b"x", media_type="audio/wav")]))


@one_store
@each_binding
@each_version
async def test_a_push_config_is_kept_and_used(lobby, binding, version):
    receiver = await lobby.enter_async_context(Endpoint())
    caller = await lobby.dial(await lobby.reachable(binding, version), binding, version)
    task = await caller.send("ask")
    naming = {"task_id": task.id, "id": "mine"}
    config = a2a.TaskPushNotificationConfig(
        url=receiver.url, token="t", authentication={"scheme": "Bearer", "credentials": "c"}, **naming
    )
    reading = ("get_task_push_notification_config", a2a.GetTaskPushNotificationConfigRequest(**naming))

    assert await caller.call("create_task_push_notification_config", config) == config
    assert await caller.call(*reading) == config
    await caller.send(message("that one", task_id=task.id))

    def latest_state():
        body = json.loads(receiver.requests[-1].body)
        return body.get("statusUpdate", body).get("status", {}).get("state")

    completed = {"1.0": "TASK_STATE_COMPLETED", "0.3": "completed"}[version]
    await until(lambda: receiver.requests and latest_state() == completed)
    assert receiver.requests[-1].headers["authorization"] == "Bearer c"

    # The official client has no 0.3 REST calls for these two.
    if (binding, version) != ("HTTP+JSON", "0.3"):
        listing = a2a.ListTaskPushNotificationConfigsRequest(task_id=task.id)
        assert list((await caller.call("list_task_push_notification_configs", listing)).configs) == [config]
        for _ in range(2):
            deletion = a2a.DeleteTaskPushNotificationConfigRequest(**naming)
            await caller.call("delete_task_push_notification_config", deletion)
        with pytest.raises(TaskNotFoundError):
            await caller.call(*reading)


@one_store
async def test_a_message_whose_webhook_is_private_starts_no_task(broker):
    async with Lobby(broker) as lobby, Endpoint() as receiver:
        caller = await lobby.dial(await lobby.echoing())
        with pytest.raises(InvalidParamsError, match="allowed_private_hosts"):
            await caller.send("hello", configuration={"task_push_notification_config": {"url": receiver.url}})
        assert ids(await caller.list()) == []
