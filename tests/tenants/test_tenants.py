"""Keeping tenants, and what one cannot do to the broker or to another."""

import asyncio

import pytest
from a2a.client import ClientConfig, ClientFactory
from a2a.types import a2a_pb2 as a2a

from tests.a2a.support import message, state
from tests.cli.support import QuickShell
from tests.conftest import running_broker
from tests.flows.support import node
from tests.mcp.support import Upstream
from tests.tasks.endpoint import Endpoint
from tests.tasks.support import Stage, collect, take, unique, until
from tests.tenants.support import Tenancy
from tests.trust.wire import sql
from waypost import ApprovalPolicy, Quotas
from waypost.errors import (
    AlreadyExists,
    InvalidRequest,
    InvalidSignature,
    PermissionDenied,
    TenantSuspended,
    ToolUnavailable,
)
from waypost.signing import verify_http

PASSWORD = "correct horse battery"


async def test_an_operator_keeps_tenants(tenancy):
    operator, name = tenancy.operator, tenancy.name
    assert (await tenancy.admin.get_caller()).tenant == name
    await tenancy.update(quotas=Quotas(open_tasks=5, tokens_per_day=7), description="Acme")
    changed = await tenancy.update(quotas=Quotas(open_tasks=0))
    assert (changed.quotas, changed.description) == (Quotas(tokens_per_day=7), "Acme")
    assert changed == await operator.get_tenant(name) and changed in await collect(operator.list_tenants())
    for taken in (name, "default"):
        with pytest.raises(AlreadyExists):
            await operator.create_tenant(taken)
    for call in (
        operator.create_tenant("Acme"),
        operator.update_tenant("default", suspended=True),
        tenancy.update(quotas=Quotas(open_tasks=-1)),
        tenancy.update(quotas=Quotas(calls_per_second=float("nan"))),
        operator.create_tenant_token(name, "an_agent"),
    ):
        with pytest.raises(InvalidRequest):
            await call
    assert sql(tenancy.broker, f"SELECT DISTINCT actor FROM events WHERE tenant = '{name}'") == [
        ("default/user:admin",)
    ]


async def test_signing_in_names_a_tenant(tenancy):
    user, http = unique("dana"), tenancy.http(token="")
    await tenancy.admin.save_user(user, roles=["auditor"], password=PASSWORD)

    async def sign_in(**tenant):
        return await http.post("/v1/sign-in", json={"name": user, "password": PASSWORD, **tenant})

    caller = await tenancy.client(token=(await sign_in(tenant=tenancy.name)).json()["token"]).get_caller()
    assert (caller.tenant, caller.roles) == (tenancy.name, ("auditor",))
    refusals = [(await sign_in(**tenant)).json()["error"] for tenant in ({}, {"tenant": "absent"})]
    assert len({(error["reason"], error["message"]) for error in refusals}) == 1
    await tenancy.update(suspended=True)
    assert (await sign_in(tenant=tenancy.name)).json()["error"]["reason"] == "TENANT_SUSPENDED"


async def test_the_same_names_and_keys_in_two_tenants_do_not_meet(tenancy):
    agent, operator, admin = unique("twin"), tenancy.operator, tenancy.admin
    for client in (operator, admin):
        await client.register_agent(agent)
    feed = admin.watch_tasks(agent_type=agent, cursor=await admin.get_task_cursor())
    first = await operator.submit_task(agent, "theirs", idempotency_key=agent)
    second = await admin.submit_task(agent, "ours", idempotency_key=agent)
    assert (await (await tenancy.worker(agent, credit=2)).delivery()).task_id == second.task_id
    assert (await take(feed, 1))[0].task_id == second.task_id
    assert (await operator.get_task(first.task_id)).state == "submitted"


async def test_a_stock_client_reaches_a_tenants_agent_and_a_stranger_sees_no_card(tenancy):
    agent = await tenancy.echoing(description="ours")
    url, http = f"{tenancy.broker.url}/a2a/{agent}", tenancy.http(token=await tenancy.stranger())
    client = await ClientFactory(ClientConfig(httpx_client=http, streaming=False)).create_from_url(url)
    [reply] = await collect(client.send_message(a2a.SendMessageRequest(message=message("hello"))))
    assert state(reply.task) == "completed"

    card = f"{url}/.well-known/agent-card.json"
    assert (await tenancy.http(token="").get(card)).status_code == 404
    assert (await tenancy.http(token="wpt_unknown").get(card)).status_code == 401
    await tenancy.operator.register_agent(agent, description="theirs")
    for caller, description, caching in (
        (http, "ours", "private"),
        (tenancy.http(token=""), "theirs", "public"),
    ):
        reply = await caller.get(card)
        assert reply.json()["description"] == description
        assert reply.headers["cache-control"].startswith(caching) and "Authorization" in reply.headers["vary"]


async def test_the_operators_network_and_receivers_are_not_a_tenants(new_broker):
    async with Endpoint() as endpoint:
        config = {
            "tasks": {"max_attempts": 1},
            "http_agents": {"allow_private_endpoints": True},
            "webhooks": {"allowed_private_hosts": ["127.0.0.1"], "allow_public": False},
            "approvals": {"notify_url": endpoint.url, "notify_token": "the-operators"},
        }
        async with Tenancy(new_broker(config=config)) as tenancy:
            admin, idle = tenancy.admin, await tenancy.agent()
            for call in (
                admin.register_agent("server", endpoint=endpoint.url),
                admin.register_agent("server", card_url=endpoint.url),
                admin.submit_task(idle, {}, webhook=endpoint.url),
            ):
                with pytest.raises((PermissionDenied, InvalidRequest), match="private"):
                    await call

            await tenancy.update(private_network=True)
            server = await tenancy.agent(endpoint=endpoint.url)
            await admin.submit_task(idle, {}, approval=ApprovalPolicy())
            assert sql(tenancy.broker, "SELECT count(*) FROM webhooks") == [(0,)]
            await tenancy.run([node("ask", approval={})], stop={"notify_url": endpoint.url})
            await tenancy.ended(await admin.submit_task(server, {}))
            hooked = await admin.submit_task(idle, {}, webhook=endpoint.url)
            await until(lambda: len(endpoint.requests) == 3)
            keys = await admin.get_broker_keys()
            for post in endpoint.requests:
                assert "authorization" not in post.headers
                verify_http(keys, "POST", endpoint.url, post.headers, post.body, tenant=tenancy.name)
                stripped = {name: value for name, value in post.headers.items() if name != "x-tenant"}
                for headers in (post.headers, stripped):
                    with pytest.raises(InvalidSignature):
                        verify_http(keys, "POST", endpoint.url, headers, post.body)

            await tenancy.update(private_network=False)
            assert "private" in (await tenancy.ended(await admin.submit_task(server, {}))).error.message
            await admin.cancel_task(hooked.task_id)

            async def is_given_up():
                return (await collect(admin.list_webhooks(hooked.task_id)))[0].state == "given-up"

            await until(is_given_up)
            assert len(endpoint.requests) == 3


async def test_a_tenants_tool_servers_are_public_too(tenancy):
    admin = tenancy.admin
    with Upstream() as upstream:
        with pytest.raises(PermissionDenied, match="private"):
            await admin.register_tool_server("shop", upstream.url)
        await tenancy.update(private_network=True)
        await admin.register_tool_server("shop", upstream.url)
        await tenancy.update(private_network=False)
        seen = len(upstream.requests)
        with pytest.raises(ToolUnavailable, match="private"):
            await admin.read_resource((await collect(admin.list_resources()))[0].uri)
        assert len(upstream.requests) == seen


async def test_a_suspension_stops_calls_streams_and_deliveries_on_every_node(postgres):
    url = postgres.new_database()
    with running_broker(database_url=url) as first, running_broker(database_url=url) as second:
        async with Tenancy(first) as tenancy, Stage(second) as remote, Endpoint() as endpoint:
            await tenancy.update(private_network=True)
            admin, server = remote.client(token=tenancy.admin_token), await tenancy.agent()
            task = await admin.submit_task(server, {})
            watch = admin.watch_task(task.task_id)
            await anext(watch)
            await tenancy.update(suspended=True)
            for call in (anext(watch), admin.get_caller(), tenancy.admin.get_caller()):
                with pytest.raises(TenantSuspended):
                    await asyncio.wait_for(call, 30)
            reply = await tenancy.http(token=tenancy.admin_token).get("/v1/caller")
            assert (reply.status_code, reply.json()["error"]["reason"]) == (403, "TENANT_SUSPENDED")

            second.stop()
            first.stop()
            sql(first, f"UPDATE agents SET endpoint = '{endpoint.url}', private_endpoint = 1")
            first.start()
            await tenancy.operator.register_agent("bystander", endpoint=endpoint.url)
            other = await tenancy.operator.submit_task("bystander", {})
            await tenancy.operator.wait_task(other.task_id)
            assert [post.headers["x-task-id"] for post in endpoint.requests] == [other.task_id]
            await tenancy.update(suspended=False)
            assert (await tenancy.ended(task)).state == "completed"


def test_the_commands_set_up_a_tenant_and_its_users():
    with running_broker() as broker:
        shell = QuickShell(broker)
        shell("tenants", "create", "acme", "--open-tasks", 5, "--tokens-per-day", 9)
        assert shell.json("tenants", "update", "acme", "--open-tasks", 0)["quotas"] == {"tokens_per_day": 9}
        token = shell("tenants", "create-token", "acme").strip()
        adding = ("users", "add", "dana", "--role", "auditor", "--grant", "flow:refund", "--token", token)
        assert shell.json(*adding, stdin=PASSWORD)["grants"] == ["flow:refund"]
        own = shell("users", "sign-in", "dana", "--tenant", "acme", stdin=PASSWORD).strip()
        assert shell.json("tenants", "usage", "--token", own)["tenant"] == "acme"
