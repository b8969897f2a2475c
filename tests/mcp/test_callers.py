"""Who is let into /mcp, with which scopes, for how long and how much."""

import asyncio

import httpx2
import pytest

from tests.mcp.support import CURRENT, unique
from tests.tasks.raw_session import PATIENCE_SECONDS
from tests.tenants.support import Tenancy
from waypost import Quotas

HELLO = {"protocolVersion": "2025-03-26", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}}


@pytest.fixture
async def http(gateway):
    accept = {"Accept": "application/json, text/event-stream"}
    async with httpx2.AsyncClient(
        base_url=gateway.url, headers=accept, verify=False, trust_env=False, timeout=60
    ) as client:
        yield client


@pytest.fixture
async def tenancy(gateway):
    async with Tenancy(gateway) as entered:
        yield entered


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def initialize(http, token, path="/mcp"):
    message = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO}
    return http.post(path, json=message, headers=bearer(token))


async def open_session(http, token):
    return {**bearer(token), "Mcp-Session-Id": (await initialize(http, token)).headers["Mcp-Session-Id"]}


async def test_a_completion_for_a_task_has_that_tasks_scopes(desk, shops):
    weak, strong = unique("secret"), unique("secret")
    await desk.admin.put_secret(weak, "the-weak-account")
    await desk.admin.put_secret(strong, "the-strong-account")
    name = await desk.server(shops[CURRENT], secret=weak, credentials=[{"secret": strong, "scopes": ["pay"]}])
    agent = await desk.agent(grants=[f"prompt:{name}__*", "scope:pay"])
    worker, parent = await desk.worker(agent), await desk.admin.submit_task(agent, {}, scopes=["read"])
    await worker.delivery()
    params = {
        "ref": {"type": "ref/prompt", "name": f"{name}__greet"},
        "argument": {"name": "name", "value": ""},
    }
    for headers in ({}, {"X-Parent-Task-ID": parent.task_id}):
        await desk.post(await desk.token(agent), "completion/complete", params, headers)
    sent = [headers["authorization"] for headers in shops[CURRENT].received("completion/complete")]
    assert sent == ["Bearer the-strong-account", "Bearer the-weak-account"]


async def test_an_enrolment_token_opens_no_session(desk, http):
    reply = await initialize(http, (await desk.admin.create_token("enrolment-token")).token)
    assert (reply.status_code, reply.json()["error"]["data"]["reason"]) == (403, "PERMISSION_DENIED")


@pytest.mark.parametrize("reason", ["CREDENTIAL_REVOKED", "TENANT_SUSPENDED"])
async def test_a_caller_that_is_shut_out_loses_its_stream_and_opens_no_session(tenancy, http, reason):
    issued = await tenancy.admin.create_token("agent-token", await tenancy.agent())
    async with http.stream("GET", "/mcp", headers=await open_session(http, issued.token)) as stream:
        assert stream.status_code == 200
        if reason == "TENANT_SUSPENDED":
            await tenancy.update(suspended=True)
        else:
            await tenancy.admin.revoke_credential(issued.credential.credential_id)
        await asyncio.wait_for(stream.aread(), PATIENCE_SECONDS)
    assert (await initialize(http, issued.token)).json()["error"]["data"]["reason"] == reason


async def test_one_credential_cannot_take_every_session(desk, http):
    token = await desk.granted()
    sessions = [await open_session(http, token) for _ in range(3)]
    for path in ("/mcp", "/mcp/other"):
        assert (await initialize(http, token, path)).status_code == 503
    assert (await initialize(http, await desk.granted())).status_code == 200
    await http.delete("/mcp", headers=sessions[0])
    assert (await initialize(http, token)).status_code == 200


async def test_an_author_sees_the_catalogue_but_mcp_lists_only_what_it_may_call(desk, shops, http):
    name, user = await desk.server(shops[CURRENT]), unique("user")
    await desk.admin.save_user(user, roles=["author", "auditor"], grants=[f"tool:{name}__add"])
    token = (await desk.admin.create_token("user-token", f"user:{user}")).token
    for query, is_shown in [("", True), ("&callable_only=true", False)]:
        reply = await http.get(f"/v1/tools?server={name}{query}", headers=bearer(token))
        assert bool(reply.raise_for_status().json().get("tools")) == is_shown
    assert (await desk.post(token, "tools/list")).status_code == 403

    await desk.admin.save_user(user, roles=["author", "auditor", "agent"])
    token = (await desk.admin.create_token("user-token", f"user:{user}")).token
    tools = (await desk.post(token, "tools/list")).json()["result"]["tools"]
    assert [tool["name"] for tool in tools] == [f"{name}__add"]


async def test_size_and_quota_refusals_are_not_internal_errors(desk, shops, tenancy):
    name, deep = await desk.server(shops[CURRENT]), {}
    for _ in range(100):
        deep = {"a": deep}
    params = {
        "uri": "shop://hours",
        "requestState": "x",
        "inputResponses": {"a": {"action": "accept", "x": deep}},
    }
    error = (await desk.post(await desk.all_of(name), "resources/read", params)).json()["error"]
    assert (error["code"], error["data"]["reason"]) == (-32602, "TOO_LARGE")

    await tenancy.update(quotas=Quotas(calls_per_second=0.01))
    await desk.post(tenancy.admin_token, "prompts/list")
    reply = await desk.post(tenancy.admin_token, "prompts/list")
    error = reply.json()["error"]
    assert (reply.status_code, error["code"], error["data"]["reason"]) == (200, 429, "QUOTA_EXCEEDED")
    assert error["data"]["details"]["retry_after_seconds"] > 0
