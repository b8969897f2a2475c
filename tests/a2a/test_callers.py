"""Who may call, and what each caller can see."""

import json

import grpc
import pytest
from a2a.client import A2AClientError
from a2a.types import a2a_pb2 as a2a
from a2a.types import a2a_pb2_grpc
from a2a.utils.errors import TaskNotFoundError

from tests.a2a.support import each_binding, each_version, message, reasons, rpc, sending, state
from tests.outbound.support import one_store
from tests.tasks.support import collect
from waypost import generate_key
from waypost.signing import sign_call, sign_http


def every_use(caller, task_id):
    naming = {"task_id": task_id, "id": "mine"}
    return [
        lambda: caller.get(task_id),
        lambda: caller.cancel(task_id),
        lambda: collect(caller.subscribe(task_id)),
        lambda: caller.send(message("an answer", task_id=task_id)),
        lambda: caller.call(
            "create_task_push_notification_config",
            a2a.TaskPushNotificationConfig(url="https://hooks.test/", **naming),
        ),
        lambda: caller.call(
            "get_task_push_notification_config", a2a.GetTaskPushNotificationConfigRequest(**naming)
        ),
    ]


@each_binding
@each_version
async def test_another_callers_task_is_not_there(lobby, binding, version):
    agent = await lobby.reachable(binding, version)
    owner, other = await lobby.dial(agent, binding, version), await lobby.dial(agent, binding, version)
    task = await owner.send("ask")

    for use in every_use(other, task.id):
        with pytest.raises(TaskNotFoundError):
            await use()

    assert await owner.get(task.id) == task
    assert await collect(lobby.admin.list_webhooks(task.id)) == []


@each_binding
async def test_a_list_has_only_the_callers_tasks_even_in_a_shared_conversation(lobby, binding):
    agent = await lobby.echoing()
    one, other = await lobby.dial(agent, binding), await lobby.dial(agent, binding)
    mine = await one.send(message("mine", context_id="shared", message_id="same"))
    theirs = await other.send(message("theirs", context_id="shared", message_id="same"))

    for caller, task in ((one, mine), (other, theirs)):
        listed = await caller.list(context_id="shared")
        assert ([entry.id for entry in listed.tasks], listed.total_size) == ([task.id], 1)


@one_store
async def test_a_task_is_not_there_at_another_agents_address(lobby):
    token = await lobby.stranger()
    task = await (await lobby.dial(await lobby.echoing(), token=token)).send("ask")
    for use in every_use(await lobby.dial(await lobby.echoing(), token=token), task.id):
        with pytest.raises(TaskNotFoundError):
            await use()


@one_store
@each_binding
@pytest.mark.parametrize("token", ["", "wp_not_a_token"])
async def test_a_call_needs_a_credential(lobby, binding, token):
    agent = await lobby.echoing()
    with pytest.raises(A2AClientError, match=r"401|UNAUTHENTICATED"):
        await (await lobby.dial(agent, binding, token=token)).send("hello")
    assert await collect(lobby.admin.list_tasks(agent_type=agent)) == []


@one_store
async def test_an_allowlist_holds(lobby):
    friend = await lobby.agent()
    agent = await lobby.echoing(allowed_callers=[friend])
    refused = await lobby.http(agent, await lobby.stranger()).post("", json=rpc("SendMessage", **sending()))
    assert (refused.status_code, reasons(refused)) == (403, ["PERMISSION_DENIED"])
    assert state(await (await lobby.dial(agent, token=await lobby.token(friend))).send("hi")) == "completed"


@one_store
@each_binding
async def test_revoking_a_token_cuts_its_stream(lobby, binding):
    made = await lobby.admin.create_token("agent-token", await lobby.agent())
    caller = await lobby.dial(await lobby.echoing(), binding, token=made.token)
    updates = caller.stream("hang")
    await anext(updates)
    await lobby.admin.revoke_credential(made.credential.credential_id)
    with pytest.raises(A2AClientError, match="revoked"):
        await collect(updates)


@one_store
async def test_an_agent_can_insist_on_signed_http_calls(lobby):
    agent, key = await lobby.echoing(require_signatures=True), generate_key()
    await lobby.agent(public_key=key.public_key)
    unsigned = await lobby.http(agent, await lobby.stranger()).post("/message:send", json=sending())
    assert (unsigned.status_code, reasons(unsigned)) == (401, ["SIGNATURE_REQUIRED"])

    url, body = f"{lobby.broker.url}/a2a/{agent}/message:send", json.dumps(sending()).encode()
    headers = {"A2A-Version": "1.0", "Content-Type": "application/json"}
    headers |= sign_http(key, "POST", url, headers, body)
    http = lobby.http(token="")
    signed = await http.post(url, content=body, headers=headers)
    assert signed.json()["task"]["status"]["state"] == "TASK_STATE_COMPLETED"

    assert reasons(await http.post(url, content=body, headers=headers)) == ["REPLAYED"]
    altered = headers | {"A2A-Extensions": "urn:other"}
    assert reasons(await http.post(url, content=body, headers=altered)) == ["INVALID_SIGNATURE"]
    elsewhere = url.replace(agent, await lobby.agent())
    assert reasons(await http.post(elsewhere, content=body, headers=headers)) == ["INVALID_SIGNATURE"]
    assert len(await collect(lobby.admin.list_tasks(agent_type=agent))) == 1


@one_store
async def test_a_signed_grpc_call_works_once(lobby):
    agent, key = await lobby.echoing(require_signatures=True), generate_key()
    await lobby.agent(public_key=key.public_key)
    request = a2a.SendMessageRequest(tenant=agent, message=message("hello"))
    metadata = [("a2a-version", "1.0"), *sign_call(key, "/lf.a2a.v1.A2AService/SendMessage", request)]
    async with grpc.aio.insecure_channel(lobby.broker.address) as channel:
        stub = a2a_pb2_grpc.A2AServiceStub(channel)
        assert state((await stub.SendMessage(request, metadata=metadata)).task) == "completed"
        with pytest.raises(grpc.aio.AioRpcError) as replay:
            await stub.SendMessage(request, metadata=metadata)
    assert replay.value.code() == grpc.StatusCode.UNAUTHENTICATED
