"""Push notifications from servers that cannot stream."""

import asyncio
import socket

import httpx
import pytest

from tests.conftest import running_broker
from tests.outbound.support import attach, calls, card, error, result, shows, task_json
from tests.tasks.support import Stage, until


@pytest.fixture(scope="module")
def reachable_broker(new_database):
    """It polls so rarely that only a callback can move a task on."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    config = {
        "server": {"public_url": f"http://127.0.0.1:{port}/", "shutdown_seconds": 0.2},
        "a2a": {"poll_seconds": 600},
    }
    with running_broker(config=config, port=port, database_url=new_database()) as started:
        yield started


@pytest.fixture
async def reachable(reachable_broker):
    async with Stage(reachable_broker) as entered:
        yield entered


def push_config(call):
    return call["params"]["configuration"].get("taskPushNotificationConfig")


@pytest.mark.parametrize(("binding", "version"), [("JSONRPC", "1.0"), ("HTTP+JSON", "0.3")])
async def test_a_callback_makes_the_broker_read_the_task(reachable, binding, version):
    go_on = asyncio.Event()

    async def script(turn):
        await turn.begin("started")
        await go_on.wait()
        await (turn.complete(turn.say("done")) if turn.is_answer else turn.requires_input())

    _, agent = await attach(reachable, binding, version, script, streaming=False, push=True)
    task = await reachable.admin.submit_task(agent, {})
    await shows(reachable, task, lambda now: now.status_message)
    go_on.set()
    assert (await reachable.ended(task)).state == "input-required"
    await reachable.admin.resume_task(task.task_id, "yes")
    assert (await reachable.ended(task)).output == "done"


async def test_a_callback_needs_its_credential_and_nonce_and_its_body_is_not_believed(reachable, endpoint):
    endpoint.replies = [result({"task": task_json("WORKING")})] * 2 + [result(task_json("WORKING"))]
    agent = await reachable.agent(card=card(endpoint.url, pushNotifications=True))
    task, other = [await reachable.admin.submit_task(agent, {}) for _ in range(2)]
    for each in (task, other):
        await shows(reachable, each, lambda now: now.last_event == 3)
    configs = {call["params"]["message"]["messageId"]: push_config(call) for call in calls(endpoint)}
    url, token = configs[task.task_id]["url"], configs[task.task_id]["token"]
    assert url.startswith(f"{reachable.broker.url}/v1/callbacks/{task.task_id}?nonce=")
    client = await reachable.enter_async_context(httpx.AsyncClient(trust_env=False, verify=False))

    async def status(url, **headers):
        return (await client.post(url, json={"task": task_json("COMPLETED")}, headers=headers)).status_code

    assert await status(url) == 401
    assert await status(url.partition("?")[0], Authorization=f"Bearer {token}") == 401
    assert await status(url + "0", Authorization=f"Bearer {token}") == 401
    for wrong in (configs[other.task_id]["token"], token[:-3], reachable.broker.admin_token):
        assert await status(url, Authorization=f"Bearer {wrong}") == 401
    assert len(endpoint.requests) == 2

    for reads, header in enumerate(
        ({"Authorization": f"Bearer {token}"}, {"X-A2A-Notification-Token": token}), 1
    ):
        assert await status(url, **header) == 204
        await until(lambda goal=2 + reads: len(endpoint.requests) == goal)
    assert (await reachable.admin.get_task(task.task_id)).last_event == 3
    for each in (task, other):
        await reachable.admin.cancel_task(each.task_id)
    assert await status(url, Authorization=f"Bearer {token}") == 204


async def test_a_server_that_refuses_the_callback_is_polled(reachable, endpoint):
    endpoint.replies = [
        error(-32602, "bad URL"),
        result({"task": task_json("WORKING")}),
        result(task_json("COMPLETED")),
    ]
    agent = await reachable.agent(card=card(endpoint.url, pushNotifications=True))
    task = await reachable.ended(await reachable.admin.submit_task(agent, {}))
    assert (task.state, task.attempt) == ("completed", 1)
    assert [bool(push_config(call)) for call in calls(endpoint)[:2]] == [True, False]


async def test_a_broker_with_no_public_url_polls(stage, endpoint):
    endpoint.replies = [result({"task": task_json("WORKING")}), result(task_json("COMPLETED"))]
    agent = await stage.agent(card=card(endpoint.url, pushNotifications=True))
    assert (await stage.ended(await stage.admin.submit_task(agent, {}))).state == "completed"
    assert push_config(calls(endpoint)[0]) is None
