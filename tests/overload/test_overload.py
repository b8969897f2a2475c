"""With the database held up, calls queue and are refused. Once it moves, the order shows who went first."""

import asyncio
import contextlib

import asyncpg
import grpc
import httpx
import pytest
from google.rpc import error_details_pb2, status_pb2
from mcp import MCPError

from tests.conftest import running_broker
from tests.mcp.support import CURRENT, OLDER, mcp_client
from tests.mcp.support import failure as tool_failure
from tests.rest.sockets import Socket
from tests.tasks.support import Stage, done, until
from waypost import errors
from waypost.v1 import tasks_pb2 as pb
from waypost.v1.tasks_pb2_grpc import TaskServiceStub

ROOM, HINT = 300, 0.5
LIMITS = {"pending_changes": 40, "queued_calls": ROOM, "queue_seconds": HINT / 2}
BRAKE = """
CREATE TABLE brake ();
CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    WHILE EXISTS (SELECT FROM brake) LOOP PERFORM pg_sleep(0.01); END LOOP; RETURN NEW;
END $$;
CREATE TRIGGER hold BEFORE INSERT ON writers FOR EACH ROW EXECUTE FUNCTION hold();
"""
A2A_SEND = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "SendMessage",
    "params": {
        "message": {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "hello"}]},
        "configuration": {"returnImmediately": True},
    },
}


@pytest.fixture
async def stage(postgres):
    with running_broker(config={"limits": LIMITS}, database_url=postgres.new_database()) as broker:
        async with Stage(broker) as entered:
            entered.database = await asyncpg.connect(
                broker.database_url, server_settings={"lock_timeout": "0"}
            )
            entered.push_async_callback(entered.database.close)
            await entered.database.execute(BRAKE)
            yield entered


async def refused(awaitable):
    with contextlib.suppress(errors.Overloaded):
        await awaitable
        return False
    return True


async def test_a_flood_is_refused_with_a_hint_and_holds_up_nobody_else(stage):
    broker, admin, database = stage.broker, stage.admin, stage.database
    worker, delivery = await stage.working()
    agent, flood = await stage.agent(), await stage.session()
    doomed = await admin.submit_task(agent, {})
    await admin.create_tenant("quiet")
    quiet = stage.client(token=(await admin.create_tenant_token("quiet", "user:boss")).token)
    await quiet.register_agent("clerk")
    bearer = {"authorization": f"Bearer {broker.admin_token}"}
    http = httpx.AsyncClient(base_url=broker.url, headers=bearer | {"A2A-Version": "1.0"}, trust_env=False)
    await stage.enter_async_context(http)
    (await http.post(f"/a2a/{agent}", json=A2A_SEND)).raise_for_status()
    channel = await stage.enter_async_context(grpc.aio.insecure_channel(broker.address))
    request = pb.SubmitTaskRequest(agent_type=agent, input=b"{}")

    await database.execute("INSERT INTO brake DEFAULT VALUES")
    calls = [flood.new_call("SubmitTask", request) for _ in range(2 * ROOM)]
    await flood.send(calls=calls)
    replies = [asyncio.create_task(refused(flood.reply(call.id, pb.Task))) for call in calls]
    assert await replies[-1]
    assert stage.metric("waypost_queued_calls") <= ROOM
    # The room is full, and yet these find a place.
    favoured = asyncio.gather(
        quiet.submit_task("clerk", {}),
        admin.cancel_task(doomed.task_id),
        worker.report(delivery, complete=done({})),
    )

    for reply in (
        await http.post("/v1/tasks", json={"agent_type": agent, "input": {}}),
        await http.post(f"/a2a/{agent}", json=A2A_SEND),
    ):
        assert (reply.status_code, reply.headers["Retry-After"], "OVERLOADED" in reply.text) == (
            503,
            "1",
            True,
        )
    with pytest.raises(grpc.aio.AioRpcError) as failure:
        await TaskServiceStub(channel).SubmitTask(request, metadata=tuple(bearer.items()))
    status = status_pb2.Status.FromString(failure.value.trailing_metadata()["grpc-status-details-bin"])
    hint = error_details_pb2.RetryInfo()
    assert failure.value.code() == grpc.StatusCode.UNAVAILABLE and status.details[1].Unpack(hint)
    assert hint.retry_delay.ToTimedelta().total_seconds() == HINT
    assert (await http.get("/readyz")).status_code == 200

    # A call that has waited too long closes the line, and the SDK stays away for as long as it is told.
    with pytest.raises(errors.Overloaded, match="timed out"):
        await stage.client(timeout=1).get_agent(agent)
    assert 1 <= stage.metric("waypost_requests_total", method="GetAgent", outcome="OVERLOADED") <= 2
    patient = asyncio.create_task(admin.submit_task(agent, {}))

    await database.execute("DELETE FROM brake")
    submitted, *_ = await favoured
    accepted = (await asyncio.gather(*replies)).count(False)
    await patient
    assert ROOM - 3 <= accepted <= ROOM + LIMITS["pending_changes"]
    assert await database.fetchval("SELECT count(*) FROM tasks WHERE agent_type = $1", agent) == accepted + 3
    for task_id in (submitted.task_id, doomed.task_id, delivery.task_id):
        later = await database.fetchval(
            "SELECT count(*) FROM events WHERE kind = 'submitted'"
            " AND position > (SELECT max(position) FROM events WHERE subject = $1)",
            f"task/{task_id}",
        )
        assert later > ROOM / 2
    await until(lambda: not stage.metric("waypost_queued_calls"))


@contextlib.asynccontextmanager
async def overloaded(stage):
    flood, request = await stage.session(), pb.SubmitTaskRequest(agent_type=await stage.agent(), input=b"{}")
    await stage.database.execute("INSERT INTO brake DEFAULT VALUES")
    calls = [flood.new_call("SubmitTask", request) for _ in range(2 * ROOM)]
    await flood.send(calls=calls)
    replies = [asyncio.create_task(refused(flood.reply(call.id, pb.Task))) for call in calls]
    try:
        assert await replies[-1]
        yield
    finally:
        await stage.database.execute("DELETE FROM brake")
        await asyncio.gather(*replies)


async def test_mcp_and_the_websocket_refuse_one_call_and_stay_usable(stage):
    broker, agent = stage.broker, await stage.agent(offer_as_tool=True)
    tool, url = f"agent__{agent}", f"{broker.url}/mcp"
    token = await stage.token(await stage.agent(grants=[f"tool:{tool}"]))
    path = f"/v1/tasks/{(await stage.admin.submit_task(await stage.agent(), {})).task_id}/events"
    socket = stage.enter_context(Socket(broker))
    assert socket.ask(token=broker.admin_token)["principal"] == "user:admin"

    async with mcp_client(url, token, CURRENT) as current, mcp_client(url, token, OLDER) as older:
        async with overloaded(stage):
            frame = socket.ask(id=1, watch=path)
            refusals = [frame["error"]]
            for client in (current, older):
                with pytest.raises(MCPError) as raised:
                    await client.list_tools()
                refusals += (raised.value.data, tool_failure(await client.call_tool(tool, {})))
        assert frame["id"] == 1
        for refusal in refusals:
            assert (refusal["reason"], refusal["details"]) == ("OVERLOADED", {"retry_after_seconds": HINT})

        assert socket.ask(id=1, watch=path)["data"]["state"] == "submitted"
        for client in (current, older):
            assert tool in {listed.name for listed in (await client.list_tools()).tools}
    assert not await stage.database.fetchval("SELECT count(*) FROM tasks WHERE agent_type = $1", agent)
