import httpx
import pytest

import waypost
from tests.a2a.support import EXTENSION
from tests.flows.support import edge, entry, node
from tests.identity.support import SCOPES, Visitor, claims_of, everywhere, held, reads, refused
from tests.outbound.remote import Remote
from tests.outbound.support import one_store
from tests.tasks.endpoint import Endpoint, reply
from tests.tasks.support import done, say, unique, until
from tests.trust.wire import RPCS, outcome, prepared, stored_bytes
from waypost.errors import WaypostError
from waypost.v1.session_pb2 import WorkerUpdate


async def test_a_delivery_has_a_token_that_an_agent_can_verify_and_the_broker_never_stores(team):
    _, delivery = await held(team)
    token, broker = delivery.task_token, team.broker
    claims = claims_of(broker, token, delivery.agent_type)
    assert (claims["tenant"], claims["sub"], claims["end_user"]) == ("default", "user:admin", "user:admin")
    assert (claims["act"], claims["task_id"], claims["attempt"]) == (
        {"sub": delivery.agent_type},
        delivery.task_id,
        1,
    )
    assert claims["scope"].split() == SCOPES
    assert claims["exp"] - claims["iat"] in (300, 301)
    client = team.client(token=token)
    caller = await client.get_caller()
    assert (caller.principal, caller.roles, caller.task_id) == (
        delivery.agent_type,
        ("task",),
        delivery.task_id,
    )
    assert list(caller.scopes) == SCOPES
    fresh = await client.create_task_token(delivery.task_id)
    kept = stored_bytes(broker) + broker.log_path.read_bytes()
    assert delivery.task_id.encode() in kept
    assert not any(made.rpartition(".")[2].encode() in kept for made in (token, fresh.token))


async def test_a_task_with_no_user_and_no_scopes_gets_a_token_only_on_request(team):
    agent, signed = await team.agent(), team.metric("waypost_tokens_signed_total")
    worker, own = await team.worker(agent), await team.client_of(agent)
    await own.submit_task(agent, {})
    delivery = await worker.delivery()
    assert not delivery.task_token
    assert team.metric("waypost_tokens_signed_total") == signed
    made = await own.create_task_token(delivery.task_id, 1)
    assert (made.scopes, claims_of(team.broker, made.token, agent)["sub"]) == ((), agent)
    # The agent submitted the task, but the token did not.
    assert await refused(team.client(token=made.token).cancel_task(delivery.task_id)) == "PERMISSION_DENIED"
    assert await refused(own.create_task_token(delivery.task_id, 1, scopes=["mail"])) == "PERMISSION_DENIED"
    assert await refused(own.create_task_token(delivery.task_id, 2)) == "LEASE_LOST"
    stranger = await team.client_of(await team.agent())
    assert await refused(stranger.create_task_token(delivery.task_id, 1)) == "NOT_FOUND"


async def test_it_works_on_every_edge_until_its_attempt_ends_and_then_its_streams_are_cut(team):
    worker, delivery = await held(team)
    child = await team.client(token=delivery.task_token).submit_task(await team.agent(), {})
    assert (child.parent_task_id, child.end_user) == (delivery.task_id, "user:admin")
    with Visitor(team.broker, delivery.task_token) as visitor:
        assert visitor.reads(child) == everywhere("OK")
        endings = visitor.watches(child)
        await worker.report(delivery, release=True)
        assert endings() == everywhere("CREDENTIAL_REVOKED")
        await worker.offer(delivery.agent_type, 1)
        second = await worker.delivery()
        assert visitor.reads(child) == everywhere("CREDENTIAL_REVOKED")
    assert reads(team.broker, second.task_token, child) == everywhere("OK")


async def test_it_ends_with_the_credential_that_asked_for_it(team):
    _, delivery = await held(team)
    made = await team.admin.create_token("agent-token", delivery.agent_type)
    token = (await team.client(token=made.token).create_task_token(delivery.task_id, 1)).token
    await team.admin.revoke_credential(made.credential.credential_id)
    assert reads(team.broker, token, delivery) == everywhere("CREDENTIAL_REVOKED")
    assert reads(team.broker, delivery.task_token, delivery) == everywhere("OK")


@one_store
async def test_it_has_no_right_beyond_the_rpcs_that_name_its_role(team, wire):
    _, delivery = await held(team)
    closed = [name for name, rpc in RPCS.items() if rpc.roles.isdisjoint(("task", "anyone"))]
    assert {"AddKey", "RegisterAgent", "ListTasks", "WatchTasks", "ListRuns", "GetContext"} <= set(closed)
    assert not [name for name in RPCS if "Secret" in name and name not in (*closed, "ScreenSecrets")]
    assert {outcome(wire.call, name, delivery.task_token) for name in closed} == {"PERMISSION_DENIED"}
    with Visitor(team.broker, delivery.task_token) as visitor:
        session = visitor.session()
        session.send(session.frame(None, 2, workers=[WorkerUpdate(agent_type=delivery.agent_type, credit=1)]))
        assert outcome(session.reply) == "PERMISSION_DENIED"


async def test_it_reports_on_its_own_task_and_reaches_no_other_of_its_agents(team, wire):
    _, mine = await held(team)
    agent = mine.agent_type
    _, other = await held(team, agent=agent)
    token, own, helper = mine.task_token, await team.client_of(agent), await team.agent()
    client = team.client(token=token)
    strangers = [other, await own.submit_task(helper, {}, idempotency_key="one")]
    strangers.append(await team.client(token=other.task_token).submit_task(helper, {}, idempotency_key="one"))
    for task in strangers:
        for name in ("GetTask", "WatchTask", "CancelTask", "ListWebhooks", "CreateTaskToken"):
            assert outcome(wire.call, name, token, task_id=task.task_id) == "NOT_FOUND", name
        assert (
            outcome(wire.call, "ReportTask", token, task_id=task.task_id, attempt=1, complete=done())
            == "NOT_FOUND"
        )
    assert await refused(client.submit_task(helper, {}, parent_task_id=other.task_id)) == "PERMISSION_DENIED"
    child = await client.submit_task(helper, {}, idempotency_key="one")
    assert child.task_id not in [task.task_id for task in strangers]
    assert (await client.submit_task(helper, {}, idempotency_key="one")).task_id == child.task_id

    # A child for the same agent is within sight, but it has an attempt of its own.
    worker = await team.worker(agent)
    await client.submit_task(agent, {})
    inner = {"task_id": (await worker.delivery()).task_id, "attempt": 1}
    assert outcome(wire.call, "ReportTask", token, **inner, complete=done()) == "PERMISSION_DENIED"
    assert outcome(wire.call, "CreateTaskToken", token, **inner) == "PERMISSION_DENIED"

    wire.call("ReportTask", token, task_id=mine.task_id, attempt=1, progress=say("nearly"))
    wire.call("ReportTask", token, task_id=mine.task_id, attempt=1, complete=done(7))
    assert (await team.ended(mine)).output == 7


async def test_a_narrower_token_never_gets_back_what_a_wider_one_had(team):
    _, delivery = await held(team)
    wide, helper = team.client(token=delivery.task_token), await team.agent()
    child = await wide.submit_task(helper, {}, idempotency_key="one")
    narrow = team.client(token=(await wide.create_task_token(delivery.task_id, scopes=["mail"])).token)
    assert (await narrow.create_task_token(delivery.task_id)).scopes == ("mail",)
    assert (await narrow.submit_task(helper, {})).scopes == ("mail",)
    for wider in (SCOPES, ["orders:read"]):
        assert await refused(narrow.create_task_token(delivery.task_id, scopes=wider)) == "PERMISSION_DENIED"
        assert await refused(narrow.submit_task(helper, {}, scopes=wider)) == "PERMISSION_DENIED"
    assert await refused(narrow.create_task_token(delivery.task_id, scopes=["*"])) == "INVALID_REQUEST"
    assert await refused(narrow.get_task(child.task_id)) == "NOT_FOUND"
    assert await refused(narrow.submit_task(helper, {}, idempotency_key="one")) == "IDEMPOTENCY_KEY_REUSED"


async def test_a_signed_request_for_a_token_cannot_be_replayed(team, wire):
    key = waypost.generate_key()
    _, delivery = await held(team, agent=await team.agent(public_key=key.public_key))
    captured = prepared("CreateTaskToken", key, task_id=delivery.task_id, attempt=1)
    assert wire.send("CreateTaskToken", *captured).token
    assert outcome(wire.send, "CreateTaskToken", *captured) == "REPLAYED"


async def test_it_names_only_its_tasks_context_and_is_never_answered_from_the_cache(team):
    async def scopes_of(task):
        return task.scopes

    mine, other = [await team.context({}, readers=["*"]) for _ in range(2)]
    helper, (_, delivery) = await team.hire(scopes_of), await held(team, context_id=mine)
    client, cached = team.client(token=delivery.task_token), {"intent": "data_enrichment"}
    assert await refused(client.execute(helper, other)) == "NOT_FOUND"
    assert await refused(client.submit_task(helper, context_id=other)) == "NOT_FOUND"
    hits = [(await team.admin.execute(helper, mine, scopes=SCOPES, **cached)).cached for _ in range(2)]
    assert hits == [False, True]
    assert not (await client.execute(helper, mine, **cached)).cached
    assert (await team.admin.execute(helper, mine, scopes=["mail"], **cached)).output == ["mail"]
    _, colleague = await team.person("admin")
    assert not (await colleague.execute(helper, mine, scopes=SCOPES, **cached)).cached


async def test_scopes_narrow_through_an_agent_a_flow_an_approval_and_an_http_agent_that_calls_a2a(team):
    broker, last = team.broker, await team.hire()
    async with Endpoint() as endpoint, httpx.AsyncClient(base_url=broker.url, trust_env=False) as http:
        endpoint.replies = [reply(202, b"", "X-Task-State: working")]
        remote, looker, mute = await team.agent(endpoint=endpoint.url), await team.hire(), await team.hire()
        flow = await team.flow(
            [
                node("look", looker),
                node("mute", mute, scopes=[]),
                node("pay", remote, scopes=["orders:read", "orders:refund", "payroll"], approval={}),
            ],
            [edge("look", "mute"), edge("mute", "pay")],
        )

        async def front(task):
            async with waypost.Client(broker.address, token=task.token) as client:
                return (await client.start_run(flow, {}, scopes=SCOPES)).run_id

        user, person = await team.person("admin")
        first = await person.submit_task(await team.hire(front), {}, scopes=[*SCOPES, "payroll"])
        run = await team.settled(await team.admin.get_run((await team.ended(first)).output))
        [approval] = await team.inbox(run)
        assert await refused(person.approve(approval.approval_id)) == "PERMISSION_DENIED"
        assert await refused(team.admin.create_task_token(entry(run, "pay").task_id, 1)) == "LEASE_LOST"
        signed = team.metric("waypost_tokens_signed_total")
        await (await team.approver()).approve(approval.approval_id)
        await until(lambda: endpoint.requests)
        assert team.metric("waypost_tokens_signed_total") == signed + 1

        [request] = endpoint.requests
        token = request.headers["x-task-token"]
        assert '"x-task-token"' in request.headers["signature-input"]
        headers = {"Authorization": f"Bearer {token}", "A2A-Version": "1.0"}

        async def send(scope):
            message = {"messageId": unique("message"), "role": "ROLE_USER", "parts": [{"text": "hello"}]}
            body = {"message": message, "metadata": {EXTENSION: {"scope": scope}}}
            return await http.post(f"/a2a/{last}/message:send", json=body, headers=headers)

        assert (await send("mail")).status_code == 403
        assert (await send("orders:read")).json()["task"]["status"]["state"] == "TASK_STATE_COMPLETED"
        report = {"attempt": 1, "complete": {"output": {"paid": True}}}
        path = f"/v1/tasks/{request.headers['x-task-id']}/reports"
        (await http.post(path, json=report, headers={**headers, "Idempotency-Key": "end"})).raise_for_status()
        assert (await team.finished(run)).result == {"paid": True}

    tokens = {agent: team.seen[agent][0].token for agent in (looker, mute, last)} | {remote: token}
    claims = {agent: claims_of(broker, token, agent) for agent, token in tokens.items()}
    assert {found["sub"] for found in claims.values()} == {user}
    assert {agent: found["scope"].split() for agent, found in claims.items()} == {
        looker: SCOPES,
        mute: [],
        remote: ["orders:read", "orders:refund"],
        last: ["orders:read"],
    }


@pytest.mark.parametrize("scopes", ["mail", [1], ["a b"], ["*"], {}])
@one_store
async def test_a_nodes_scopes_must_be_a_list_of_scopes(team, scopes):
    with pytest.raises(WaypostError, match="scopes"):
        await team.flow([node("only", await team.agent(), scopes=scopes)])


@one_store
async def test_a_live_simulation_narrows_as_a_run_does(team):
    agent = await team.hire()
    await team.admin.simulate_flow(await team.flow([node("only", agent, scopes=["mail"])]), {}, live=True)
    assert team.seen[agent][0].scopes == ("mail",)


@pytest.mark.parametrize("binding", ["JSONRPC", "GRPC"])
@one_store
async def test_an_a2a_server_gets_the_token(team, binding):
    async with Remote(binding) as remote:
        agent = await team.agent(card_url=remote.url)
        task = await team.ended(await team.admin.submit_task(agent, {}, scopes=["mail"]))
        headers = remote.grpc_metadata or remote.turns[0].context.call_context.state["headers"]
    claims = claims_of(team.broker, headers["x-task-token"], agent)
    assert (claims["task_id"], claims["scope"]) == (task.task_id, "mail")


@one_store
async def test_a_blocking_handler_gets_a_narrower_token(team):
    def handle(task):
        with waypost.BlockingClient(team.broker.address, token=lambda: task.new_token(["mail"])) as client:
            return client.get_caller().scopes

    agent = await team.agent()
    await team.serve(agent, handle)
    assert (await team.ended(await team.admin.submit_task(agent, {}, scopes=SCOPES))).output == ["mail"]
