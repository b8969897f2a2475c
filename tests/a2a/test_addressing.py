"""Versions and tenants: which protocol a request speaks, and which agent it means."""

import grpc
import pytest
from a2a.types import a2a_pb2 as a2a
from a2a.types import a2a_pb2_grpc

from tests.a2a.support import DEFAULT_AGENT, Lobby, message, reasons, rpc, sending
from tests.outbound.support import one_store
from tests.tasks.support import collect

pytestmark = one_store

LEGACY_MESSAGE = {"messageId": "old", "role": "ROLE_USER", "content": [{"text": "hello"}]}


async def send_on_grpc(lobby, tenant, version="1.0"):
    metadata = [("authorization", f"Bearer {lobby.broker.admin_token}"), ("a2a-version", version)]
    request = a2a.SendMessageRequest(tenant=tenant, message=message("hello"))
    async with grpc.aio.insecure_channel(lobby.broker.address) as channel:
        return (await a2a_pb2_grpc.A2AServiceStub(channel).SendMessage(request, metadata=metadata)).task


@pytest.mark.parametrize("version", ["1.9", "2.0", "0.2", "1", "latest", "0.3", ""])
async def test_a_1_0_operation_needs_that_version(lobby, version):
    agent = await lobby.agent()
    http = lobby.http(agent, version=version)

    over_rpc = await http.post("", json=rpc("SendMessage", **sending()))
    over_rest = await http.post("/message:send", json=sending())
    with pytest.raises(grpc.aio.AioRpcError) as over_grpc:
        await send_on_grpc(lobby, agent, version)

    assert over_rpc.json()["error"]["code"] == -32009
    assert (over_rest.status_code, reasons(over_rest)) == (400, ["VERSION_NOT_SUPPORTED"])
    assert over_grpc.value.code() == grpc.StatusCode.FAILED_PRECONDITION
    assert "1.0" in over_grpc.value.details()
    assert await collect(lobby.admin.list_tasks(agent_type=agent)) == []


async def test_a_patch_number_is_ignored_and_the_version_may_be_in_the_query(lobby):
    agent = await lobby.agent()
    assert (await lobby.http(agent, version="1.0.1").get("/tasks")).json()["tasks"] == []
    unversioned = lobby.http(agent, version="")
    assert (await unversioned.get("/tasks?A2A-Version=1.0")).json()["tasks"] == []
    assert reasons(await unversioned.get("/tasks?A2A-Version=1.9")) == ["VERSION_NOT_SUPPORTED"]


async def test_no_version_means_0_3(lobby):
    agent = await lobby.echoing()
    old = {"kind": "message", "messageId": "m", "role": "user", "parts": [{"kind": "text", "text": "hi"}]}
    request = rpc("message/send", message=old)

    task = (await lobby.http(agent, version="").post("", json=request)).json()["result"]

    assert (task["kind"], task["status"]["state"]) == ("task", "completed")
    assert task["artifacts"][0]["parts"] == [{"kind": "text", "text": "hi"}]
    assert reasons(await lobby.http(agent).post("", json=request)) == ["VERSION_NOT_SUPPORTED"]


async def test_a_tenant_must_be_the_agent_that_the_address_names(lobby):
    agent, other = await lobby.echoing(), await lobby.echoing()
    http = lobby.http(agent)

    for refused in (
        await http.post("", json=rpc("SendMessage", tenant=other, **sending())),
        await http.post("/message:send", json=sending() | {"tenant": other}),
        await http.post(f"/{other}/message:send", json=sending()),
        await http.post(f"/{agent}/message:send", json=sending() | {"tenant": other}),
        await http.get(f"/tasks?tenant={other}"),
    ):
        assert reasons(refused) == ["INVALID_PARAMS", "INVALID_REQUEST"]
        assert "tenant" in refused.json()["error"]["message"]

    (await http.post(f"/{agent}/message:send", json=sending() | {"tenant": agent})).raise_for_status()
    counts = [len(await collect(lobby.admin.list_tasks(agent_type=name))) for name in (agent, other)]
    assert counts == [1, 0]


async def test_on_grpc_the_tenant_chooses_the_agent(lobby):
    agent = await lobby.echoing()
    await lobby.echoing(DEFAULT_AGENT)
    for tenant, expected in ((agent, agent), ("", DEFAULT_AGENT)):
        assert (await lobby.admin.get_task((await send_on_grpc(lobby, tenant)).id)).agent_type == expected
    with pytest.raises(grpc.aio.AioRpcError) as unknown:
        await send_on_grpc(lobby, "nobody")
    assert unknown.value.code() == grpc.StatusCode.NOT_FOUND


async def test_with_no_default_agent_grpc_asks_for_a_tenant(broker):
    async with Lobby(broker) as lobby:
        with pytest.raises(grpc.aio.AioRpcError, match=r"tenant.*a2a\.default_agent"):
            await send_on_grpc(lobby, "")


async def test_an_agent_named_v1_serves_both_versions(lobby):
    await lobby.echoing("v1")
    current = await lobby.http("v1").post("/v1/message:send", json=sending())
    legacy = await lobby.http("v1", version="").post("/v1/message:send", json={"message": LEGACY_MESSAGE})
    assert current.json()["task"]["history"][0]["parts"] == [{"text": "hello"}]
    assert legacy.json()["task"]["history"][0]["content"] == [{"text": "hello"}]
