"""What a broker serves beside its RPCs, with no credential, the wrong role, and another tenant's."""

import contextlib
import json

import grpc
import httpx
import pytest
from a2a.client import ClientConfig
from a2a.client.card_resolver import A2ACardResolver
from a2a.types import a2a_pb2 as a2a

from tests.a2a.support import Caller, Lobby, each_binding, each_version
from tests.access.rules import A2A_ROLES, MCP_ROLES, MCP_ROUTES, PUBLIC_ROUTES
from tests.access.world import AGENT, MARK, WEBHOOK_URL
from tests.mcp.support import Desk
from tests.rest.sockets import Socket
from tests.tasks.support import take
from tests.trust.wire import Wire, bearer, outcome, reason_of
from waypost_broker.edges.a2a.dialects import LEGACY_GRPC_METHODS
from waypost_broker.edges.a2a.service import OPERATIONS


def a2a_calls(caller, task_id):
    config = {"task_id": task_id, "id": "hook"}
    calls = {
        "GetExtendedAgentCard": ("get_extended_agent_card", {}),
        "GetTask": ("get_task", {"id": task_id}),
        "ListTasks": ("list_tasks", {}),
        "CreateTaskPushNotificationConfig": (
            "create_task_push_notification_config",
            config | {"url": WEBHOOK_URL},
        ),
        "GetTaskPushNotificationConfig": ("get_task_push_notification_config", config),
        "ListTaskPushNotificationConfigs": ("list_task_push_notification_configs", {"task_id": task_id}),
        "DeleteTaskPushNotificationConfig": ("delete_task_push_notification_config", config),
        "CancelTask": ("cancel_task", {"id": task_id}),
    }
    return {
        "SendMessage": lambda: caller.start("hello"),
        "SendStreamingMessage": lambda: take(caller.stream("hello"), 1),
        "SubscribeToTask": lambda: take(caller.subscribe(task_id), 1),
        **{
            name: lambda name=name: caller.call(
                calls[name][0], OPERATIONS[name].request_type(**calls[name][1])
            )
            for name in calls
        },
    }


async def refusal_of(call, log):
    """From the broker's log, because the official client keeps little of a reason."""
    log.read()
    with pytest.raises(Exception):  # noqa: B017
        await call()
    refusals = [entry["reason"] for entry in map(json.loads, log) if entry["event"] == "request_refused"]
    return refusals[0]


@each_binding
@each_version
async def test_each_a2a_operation(world, binding, version):
    assert A2A_ROLES.keys() == OPERATIONS.keys()
    tokens = world.owner.tokens
    async with Lobby(world.broker) as lobby:
        log, http = lobby.enter_context(world.broker.log_path.open()), lobby.http(token="", version=version)
        card = await A2ACardResolver(
            lobby.http(token=tokens["agent"], version=version), f"{world.broker.url}/a2a/{AGENT}"
        ).get_agent_card()
        spoken = [offer for offer in card.supported_interfaces if offer.protocol_version == version]
        del card.supported_interfaces[:]
        card.supported_interfaces.extend(spoken)

        def dial(token):
            config = ClientConfig(
                httpx_client=http,
                grpc_channel_factory=grpc.aio.insecure_channel,
                supported_protocol_bindings=[binding],
            )
            caller = Caller(a2a.AgentCard.FromString(card.SerializeToString()), config, token, {})
            lobby.push_async_callback(caller.client.close)
            return caller

        own = dial(tokens["agent"])
        task_id = (await own.start(MARK)).id
        calls = {role: a2a_calls(dial(token), task_id) for role, token in tokens.items()}
        stranger, outsider = (
            a2a_calls(dial(token), task_id) for token in ("", world.outsider.tokens["admin"])
        )
        for name, roles in A2A_ROLES.items():
            if version == "0.3" and name not in LEGACY_GRPC_METHODS:
                continue
            before = world.owners_history()
            assert await refusal_of(stranger[name], log) == "UNAUTHENTICATED", name
            assert await refusal_of(outsider[name], log) == "NOT_FOUND", name
            for role in world.wrong_roles(roles.split()):
                assert await refusal_of(calls[role][name], log) == "PERMISSION_DENIED", (name, role)
            assert world.owners_history() == before
            # The official client has only some of 0.3's operations on HTTP+JSON.
            with contextlib.suppress(*([NotImplementedError] if version == "0.3" else [])):
                await calls["agent"][name]()


@pytest.mark.parametrize("route", MCP_ROUTES)
async def test_each_mcp_operation(world, route):
    ids, tokens = world.ids, world.owner.tokens
    path, prefix = route.format(server=ids["server"]), f"{ids['server']}__" if "{" in route else ""
    tool, prompt = (f"{ids['server']}__{name}".removeprefix(prefix) for name in ("pay", "greet"))
    requests = {
        "tools/call": {"name": tool, "arguments": {"order_id": MARK}},
        "resources/read": {"uri": ids["resource"]},
        "prompts/get": {"name": prompt, "arguments": {"name": "Ada"}},
        "completion/complete": {
            "ref": {"type": "ref/prompt", "name": prompt},
            "argument": {"name": "name", "value": ""},
        },
    }
    async with Desk(world.broker) as desk:
        log = desk.enter_context(world.broker.log_path.open())
        for method, roles in MCP_ROLES.items():

            async def send(token, method=method):
                log.read()
                reply = await desk.post(token, method, requests.get(method), path=path)
                return reply, [
                    entry["reason"] for entry in map(json.loads, log) if entry["event"] == "request_refused"
                ]

            before = world.owners_history()
            assert (await send(None))[1] == ["UNAUTHENTICATED"], method
            reply, refusals = await send(world.outsider.tokens["admin"])
            assert refusals == (["NOT_FOUND"] if method in requests else []), method
            assert not world.leaks(reply.content, reply.request.content), method
            for role in world.wrong_roles(roles.split()):
                assert (await send(tokens[role]))[1] == ["PERMISSION_DENIED"], (method, role)
            assert world.owners_history() == before
            reply, refusals = await send(tokens["admin"])
            if method == "resources/read" and not prefix:
                assert "Read it at /mcp/SERVER" in reply.text
            else:
                assert "result" in reply.json() and not refusals, method


def test_only_its_own_agent_gets_tasks_from_a_session(world):
    expected = {None: "UNAUTHENTICATED", world.outsider.tokens["admin"]: "NOT_FOUND"}
    expected |= {token: "PERMISSION_DENIED" for role, token in world.owner.tokens.items() if role != "admin"}
    with Wire(world.broker) as wire:
        for token, reason in expected.items():
            with wire.session() as session:
                offer = {"agent_type": AGENT, "credit": 1}
                session.send(session.frame(None, 1, hello={"token": token}, workers=[offer]))
                assert outcome(session.reply) == reason


def test_an_artifacts_headers_and_tickets_open_no_more_than_its_content(world):
    tokens, path = world.owner.tokens, f"/v1/artifacts/{world.ids['artifact_id']}/content"
    expected = {None: 401, tokens["author"]: 403, tokens["enrolment"]: 403, tokens["task"]: 404}
    expected |= {tokens[role]: 200 for role in ("admin", "agent", "approver", "auditor")}
    expected |= {world.outsider.tokens[role]: 404 for role in ("admin", "agent", "auditor", "task")}
    with httpx.Client(base_url=world.broker.url, trust_env=False) as http:
        for token, status in expected.items():
            reply = http.head(path, headers=bearer(token) if token else None)
            assert (reply.status_code, MARK in str(reply.headers)) == (status, status == 200)

        for side in (world.owner, world.outsider):
            with world.broker.blocking_client(token=side.tokens["admin"]) as admin:
                task = admin.submit_task("signer", message=admin.upload_artifact(bytes(2**20 + 1)))
            headers = [*bearer(side.tokens["admin"]), ("A2A-Version", "1.0")]
            shown = http.get(f"/a2a/signer/tasks/{task.task_id}", headers=headers).json()
            url = shown["history"][0]["parts"][0]["url"]
            own, _, ticket = url.partition("?")
            assert http.head(url).status_code == 200
            for verb, other in (
                ("GET", path),
                ("HEAD", path),
                ("DELETE", own.removesuffix("/content")),
                ("POST", "/v1/artifacts"),
                ("GET", f"/v1/tasks/{task.task_id}"),
            ):
                assert http.request(verb, f"{other}?{ticket}").status_code == 401, (verb, other)
            assert http.get(own, headers=bearer(ticket.removeprefix("ticket="))).status_code == 401


def test_only_a_clients_secret_gets_a_token_and_only_for_its_tenant(world):
    form, clients = {"grant_type": "client_credentials"}, []
    for side in (world.owner, world.outsider):
        with world.broker.blocking_client(token=side.tokens["admin"]) as admin:
            clients.append(admin.create_oauth_client("signer"))
    own, foreign = clients
    with httpx.Client(base_url=world.broker.url, trust_env=False) as http:
        for route in ("/oauth/token", "/oauth/authorize"):
            for token in (foreign.client_secret, *world.owner.tokens.values()):
                for proof in ({}, {"headers": bearer(token)}, {"auth": (own.client_id, token)}):
                    reply = http.post(route, data=form, **proof)
                    assert reply.is_client_error and "access_token" not in reply.json(), route
        for client, reason in ((own, "OK"), (foreign, "NOT_FOUND")):
            reply = http.post("/oauth/token", data=form, auth=(client.client_id, client.client_secret))
            headers = bearer(reply.json()["access_token"])
            assert reason_of(http.get(f"/v1/artifacts/{world.ids['artifact_id']}", headers=headers)) == reason


def test_no_credential_of_a_caller_opens_a_callback(world):
    url = f"{world.broker.url}/v1/callbacks/{world.ids['task_id']}?nonce=1"
    with httpx.Client(trust_env=False) as http:
        for token in (None, *world.owner.tokens.values(), *world.outsider.tokens.values()):
            assert reason_of(http.post(url, headers=bearer(token) if token else None)) == "UNAUTHENTICATED"


def test_a_socket_opens_only_for_a_credential(world):
    """test_rpcs.py tries each watch over it."""
    for hello in ({}, {"token": "wrong"}, {"dev_user": "admin"}):
        with Socket(world.broker) as socket:
            assert socket.ask(**hello)["error"]["reason"] == "UNAUTHENTICATED"
            assert socket.rest() == []


def test_studios_page_is_the_same_for_everyone(world):
    with httpx.Client(base_url=world.broker.url, trust_env=False, follow_redirects=True) as http:
        stranger, owner = http.get("/"), http.get("/studio", headers=bearer(world.owner.tokens["admin"]))
    assert (stranger.status_code, stranger.url.path) == (owner.status_code, "/studio/")
    assert not world.leaks(owner.content, b"")


def test_the_public_routes_show_only_what_is_public(world):
    """The default tenant's cards are public, so there an agent's description is too."""
    has_public_cards = world.owner.tenant == "default"
    with httpx.Client(base_url=world.broker.url, trust_env=False) as http:
        for route in PUBLIC_ROUTES:
            path = route.format(agent_type=AGENT, server="erp")
            stranger, outsider = (
                http.get(path),
                http.get(path, headers=bearer(world.outsider.tokens["admin"])),
            )
            assert {stranger.status_code, outsider.status_code} <= {200, 404}, route
            shown = world.leaks(stranger.content, b"")
            if has_public_cards:
                assert set(shown) <= (
                    {MARK} if "/agent" in route else {world.ids["flow_id"], world.ids["server"]}
                ), route
            else:
                assert not shown and "acme" not in stranger.text and AGENT not in stranger.text.split('"')
            if "/agent" in route:
                assert outsider.status_code == 404
