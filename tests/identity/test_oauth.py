import asyncio
import json

import jwt
import pytest
import rfc8785
from authlib.integrations.requests_client import OAuth2Session
from authlib.oauth2.rfc8414 import AuthorizationServerMetadata

import waypost
from tests.cli.support import QuickShell
from tests.conftest import running_broker
from tests.flows.support import Team, node
from tests.identity.support import (
    FORM,
    GRANTS,
    Visitor,
    access_token,
    claims_of,
    everywhere,
    login,
    new_client,
    reads,
    refused,
)
from tests.outbound.remote import Remote
from tests.outbound.support import one_store
from tests.tasks.support import collect, until
from tests.trust.wire import Wire, outcome, stored_bytes


@pytest.mark.parametrize("method", ["client_secret_basic", "client_secret_post"])
async def test_a_stock_client_finds_the_endpoint_from_a_refusal_and_logs_in(team, wire, method):
    broker, client = team.broker, await new_client(team)
    with OAuth2Session(**login(client), scope="orders:read", token_endpoint_auth_method=method) as oauth:
        oauth.trust_env = False
        challenge = wire.http.get("/v1/caller").headers["WWW-Authenticate"]
        resource = wire.http.get(challenge.partition('resource_metadata="')[2].rstrip('"')).json()
        [issuer] = resource["authorization_servers"]
        server = AuthorizationServerMetadata(
            wire.http.get(f"{issuer}/.well-known/oauth-authorization-server").json()
        )
        assert server["issuer"] == issuer and method in server.token_endpoint_auth_methods_supported
        token = oauth.fetch_token(server["token_endpoint"], resource=resource["resource"], **FORM)
        caller = oauth.get(f"{broker.url}/v1/caller").json()
    agent = client.credential.principal
    assert (caller["principal"], caller["scopes"], caller["credential_id"]) == (
        agent,
        ["orders:read"],
        client.client_id,
    )
    assert (token["scope"], token["expires_in"] > 800) == ("orders:read", True)
    claims = claims_of(broker, token["access_token"], broker.url)
    assert jwt.get_unverified_header(token["access_token"])["typ"] == "at+jwt"
    assert (claims["sub"], claims["client_id"], {"jti", "iat"} <= set(claims)) == (
        agent,
        client.client_id,
        True,
    )
    kept = stored_bytes(broker) + broker.log_path.read_bytes()
    assert client.client_id.encode() in kept and client.client_secret.encode() not in kept


@one_store
async def test_refusals_are_those_of_the_rfcs(team, wire):
    client, other = await new_client(team), await new_client(team)
    pair, expired = tuple(login(client).values()), await new_client(team, ttl_seconds=0.001)
    for form, auth, status, code in [
        (FORM, None, 401, "invalid_client"),
        (FORM, (client.client_id, other.client_secret), 401, "invalid_client"),
        (FORM, ("é", "\0"), 401, "invalid_client"),
        (FORM, (client.client_id, team.broker.admin_token), 401, "invalid_client"),
        (FORM | login(client), pair, 400, "invalid_request"),
        ({"scope": "mail"}, pair, 400, "invalid_request"),
        ({"grant_type": ["client_credentials"] * 2}, pair, 400, "invalid_request"),
        ({"grant_type": "password"}, pair, 400, "unsupported_grant_type"),
        (FORM | {"scope": "orders:read payroll"}, pair, 400, "invalid_scope"),
        (FORM | {"scope": '"读"'}, pair, 400, "invalid_scope"),
        (FORM | {"resource": "https://other.test/mcp"}, pair, 400, "invalid_target"),
        (FORM | {"padding": "x" * 40_000}, pair, 413, "invalid_request"),
        (FORM | login(expired), None, 401, "invalid_client"),
    ]:
        reply = wire.http.post("/oauth/token", data=form, auth=auth)
        assert (reply.status_code, reply.json()["error"], reply.headers["Cache-Control"]) == (
            status,
            code,
            "no-store",
        )
        assert reply.json()["error_description"].isascii()
        assert reply.headers.get("WWW-Authenticate", "").startswith("Basic") == (status == 401)
    assert wire.http.post("/oauth/token", json=FORM, auth=pair).json()["error"] == "invalid_request"
    assert wire.http.get("/oauth/token", params=FORM, auth=pair).status_code == 405
    assert wire.http.get("/oauth/authorize").json()["error"] == "unsupported_response_type"
    assert outcome(wire.call, "GetCaller", client.client_secret) == "UNAUTHENTICATED"


@one_store
async def test_a_scope_that_a_token_lacks_is_a_challenge(team, wire):
    client = await new_client(team)
    headers = {"Authorization": f"Bearer {access_token(wire, client, scope='orders:read')}"}
    task = {"agent_type": client.credential.principal, "input": {}, "scope": "orders:refund"}
    reply = wire.http.post("/v1/tasks", json=task, headers=headers | {"Idempotency-Key": "k"})
    assert reply.status_code == 403 and 'error="insufficient_scope"' in reply.headers["WWW-Authenticate"]


@one_store
@pytest.mark.parametrize("path", ["/mcp", "/mcp/erp"])
async def test_a_token_for_the_gateway_works_nowhere_else(team, wire, path):
    client, url = await new_client(team), team.broker.url
    resource = wire.http.get(f"/.well-known/oauth-protected-resource{path}").json()["resource"]
    token = access_token(wire, client, resource=resource)
    assert claims_of(team.broker, token, url + path)
    task = await team.admin.submit_task(client.credential.principal, {})
    assert reads(team.broker, token, task) == everywhere("UNAUTHENTICATED")
    reply = wire.rest("GET", "/v1/caller", headers={"Host": f"localhost{path}?"}, credential=token)
    assert reply.status_code == 401


async def test_a_narrowed_token_cannot_be_turned_into_a_wider_credential(team, wire):
    client = await new_client(team)
    agent, narrow = client.credential.principal, team.client(**login(client), scopes=["orders:read"])
    assert await refused(narrow.add_key(agent, waypost.generate_key().public_key)) == "PERMISSION_DENIED"
    assert await refused(narrow.submit_task(agent, {}, scopes=["orders:refund"])) == "PERMISSION_DENIED"
    for form, expected in (
        ({"scope": "orders:read"}, "orders:read"),
        ({}, "orders:read mail"),
        ({"scope": "*"}, "orders:read mail"),
    ):
        token = access_token(wire, client, **form)
        worker = await team.session(token)
        await worker.offer(agent, 1)
        await team.admin.submit_task(agent, {}, scopes=["orders:read", "mail"])
        delivery = await worker.delivery()
        asked = wire.call("CreateTaskToken", token, task_id=delivery.task_id, attempt=1).token
        assert {claims_of(team.broker, made, agent)["scope"] for made in (delivery.task_token, asked)} == {
            expected
        }


@one_store
async def test_a_narrowed_token_does_not_reach_what_its_holder_started_with_more(team):
    client, receiver = await new_client(team), await team.agent()
    whole, narrow = team.client(**login(client)), team.client(**login(client), scopes=["orders:read"])
    refund = await whole.submit_task(receiver, {}, scopes=["orders:refund"])
    read = await whole.submit_task(receiver, {}, scopes=["orders:read"])
    assert [task.task_id for task in await collect(narrow.list_tasks())] == [read.task_id]
    assert await refused(narrow.cancel_task(refund.task_id)) == "NOT_FOUND"
    assert await refused(collect(narrow.watch_tasks())) == "PERMISSION_DENIED"
    other = await team.admin.create_oauth_client(client.credential.principal)
    assert await refused(narrow.revoke_credential(other.client_id)) == "PERMISSION_DENIED"
    assert (await whole.cancel_task(refund.task_id)).state == "canceled"


async def test_nothing_else_that_the_broker_signs_is_a_token(team, wire):
    client = await new_client(team)
    card = wire.http.get(
        f"/a2a/{client.credential.principal}/.well-known/agent-card.json", headers={"A2A-Version": "1.0"}
    ).json()
    flow = card["securitySchemes"]["oauth2"]["oauth2SecurityScheme"]["flows"]["clientCredentials"]
    assert (flow["tokenUrl"], list(flow["scopes"])) == (f"{team.broker.url}/oauth/token", ["*"])
    [signed] = card.pop("signatures")
    payload = jwt.utils.base64url_encode(rfc8785.dumps(card)).decode()
    assert (
        outcome(wire.call, "GetCaller", f"{signed['protected']}.{payload}.{signed['signature']}")
        == "UNAUTHENTICATED"
    )

    token = access_token(wire, client)
    header, claims = jwt.get_unverified_header(token), claims_of(team.broker, token, team.broker.url)
    retyped = jwt.utils.base64url_encode(json.dumps(header | {"typ": "waypost-task+jwt"}).encode()).decode()
    assert outcome(wire.call, "GetCaller", f"{retyped}.{token.partition('.')[2]}") == "INVALID_SIGNATURE"
    # An agent's key is in the same table as the broker's.
    key = waypost.generate_key()
    await team.agent(public_key=key.public_key)
    for key_id, reason in ((key.key_id, "UNAUTHENTICATED"), (header["kid"], "INVALID_SIGNATURE")):
        assert (
            outcome(wire.call, "GetCaller", jwt.encode(claims, key._raw, "ES256", header | {"kid": key_id}))
            == reason
        )


@pytest.fixture(scope="module")
def hasty():
    with running_broker(config={"identity": {"access_token_seconds": 5, "task_token_seconds": 5}}) as broker:
        yield broker


async def test_attempts_and_watches_outlast_the_tokens_that_they_began_with(hasty):
    expired = asyncio.Event()

    async def outlast(task):
        await expired.wait()
        async with waypost.Client(hasty.address, token=task.token) as stale:
            return [task.attempt, await refused(stale.get_caller()), await task.new_token() != task.token]

    async def slowly(turn):
        await turn.begin()
        await expired.wait()
        await turn.complete()

    async with Team(hasty) as team, Remote("GRPC", script=slowly, streaming=False) as remote:
        client = await new_client(team)
        agent = client.credential.principal
        await team.serve(agent, outlast, key=None, **login(client))
        task, relayed = [
            await team.admin.submit_task(name, {}) for name in (agent, await team.agent(card_url=remote.url))
        ]
        watching = asyncio.create_task(collect(team.client(**login(client)).watch_task(task.task_id)))
        await team.task_becomes(task.task_id, "working")
        await until(lambda: remote.grpc_metadata.get("x-task-token"))
        first = remote.grpc_metadata["x-task-token"]
        with Wire(hasty) as wire, Visitor(hasty, access_token(wire, client)) as visitor:
            assert await asyncio.to_thread(visitor.watches(task)) == everywhere("CREDENTIAL_EXPIRED")
        await until(lambda: remote.grpc_metadata["x-task-token"] != first)
        expired.set()
        assert (await team.ended(task)).output == [1, "CREDENTIAL_EXPIRED", True]
        assert [event.state for event in await watching] == ["submitted", "working", "completed"]
        assert (await team.ended(relayed)).state == "completed"
        assert team.metric("waypost_requests_total", method="WatchTask", edge="session", outcome="OK") == 1


async def test_the_command_line_makes_a_client_logs_in_and_narrows(hasty):
    async with Team(hasty) as team:
        agent, shell = await team.agent(grants=GRANTS), QuickShell(hasty)
        flow = await team.flow([node("only", agent)])
        shell.environment |= dict(pair.split("=") for pair in shell("oauth-clients", "create", agent).split())
        task = shell.json("tasks", "submit", agent, "{}", "--scope", "orders:read")
        assert (task["submitted_by"], task["scopes"]) == (agent, ["orders:read"])
        run = shell.json("runs", "start", flow, "--scope", "")
        assert (await team.admin.get_task(run["run_id"])).scopes == ()


def test_a_public_url_stands_whatever_name_is_called():
    public, well_known = "https://broker.test/wp", "/.well-known/oauth-protected-resource"
    with running_broker(config={"server": {"public_url": public}}) as broker, Wire(broker) as wire:
        challenge = wire.http.post("/mcp/erp", headers={"Host": "localhost"}).headers["WWW-Authenticate"]
        assert f'"{public}{well_known}/mcp/erp"' in challenge
        for prefix in ("", "/wp"):
            found = wire.http.get(f"{well_known}{prefix}/mcp/erp", headers={"Host": "localhost"}).json()
            assert (found["resource"], found["authorization_servers"]) == (f"{public}/mcp/erp", [public])
