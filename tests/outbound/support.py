"""Short ways to attach A2A servers, and the bytes that a hand-made one answers with."""

import json

import pytest

from tests.outbound.remote import Remote
from tests.tasks.endpoint import reply
from tests.tasks.support import until

one_store = pytest.mark.parametrize("store_kind", ["sqlite"], indirect=True, scope="session")
"""For a test of what is said to the server, which no store changes."""

STREAM = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n"


async def attach(stage, *how, registration=(), **options):
    """A new Remote, and the name of the agent that it is."""
    remote = await stage.enter_async_context(Remote(*how, **options))
    return remote, await stage.agent(card_url=remote.url, **dict(registration))


async def shows(stage, task, condition):
    async def holds():
        return condition(await stage.admin.get_task(task.task_id))

    await until(holds)


def card(url, binding="JSONRPC", version="1.0", name="raw", **capabilities):
    interface = {"url": url, "protocolBinding": binding, "protocolVersion": version}
    return {"name": name, "supportedInterfaces": [interface], "capabilities": capabilities}


def task_json(state, **more):
    return {"id": "r1", "contextId": "c1", "status": {"state": f"TASK_STATE_{state}"}, **more}


def result(value):
    return reply(200, json.dumps({"jsonrpc": "2.0", "id": 1, "result": value}).encode())


def error(code, message):
    return reply(
        200, json.dumps({"jsonrpc": "2.0", "id": 1, "error": {"code": code, "message": message}}).encode()
    )


def event(value):
    return b"data: " + json.dumps({"jsonrpc": "2.0", "id": 1, "result": value}).encode() + b"\r\n\r\n"


def calls(endpoint):
    return [json.loads(request.body) for request in endpoint.requests]


def methods(endpoint):
    return [call["method"] for call in calls(endpoint)]
