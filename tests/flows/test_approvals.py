"""Approvals: who may decide, exactly what a decision releases, and what voids one."""

import asyncio
import hashlib
import json

import pytest

import waypost
from tests.flows.support import Team, edge, entry, node, states
from tests.outbound.support import one_store
from tests.tasks.endpoint import reply
from tests.tasks.support import collect, until
from tests.webhooks.support import Receiver, settings
from waypost import errors


async def refund(team, approval=None, edges=(), extra=(), amount=300):
    """A run whose node `pay` is held, its agent, and the approval."""
    payer = await team.hire()
    pay = node("pay", payer, input_mapping={"amount": "$.context.amount"}, approval=approval or {})
    run = await team.run([pay, *extra], edges, {"amount": amount, "note": ""})
    [approval] = await team.inbox(run, "all")
    return run, payer, approval


async def test_a_held_node_shows_its_exact_input_and_runs_once_after_approval(team):
    run, payer, approval = await refund(team, {"description": "Refund?"})
    assert (run.state, run.deadline, team.seen[payer]) == ("input-required", None, [])
    assert (approval.input, approval.description, approval.context_fields) == (
        {"amount": 300},
        "Refund?",
        ("amount",),
    )
    assert approval.input_hash == hashlib.sha256(b'{"amount":300}').hexdigest()
    assert (await team.admin.get_task(approval.task_id)).state == "input-required"
    name, approver = await team.person()
    decided = await approver.approve(approval.approval_id, "fine")
    assert (decided.state, decided.decided_by, decided.comment) == ("approved", name, "fine")
    assert (await team.finished(run)).result == {"amount": 300}
    assert [(task.approval_id, task.messages) for task in team.seen[payer]] == [(approval.approval_id, ())]
    with pytest.raises(errors.InvalidTransition):
        await approver.approve(approval.approval_id)


async def test_only_a_named_approver_who_did_not_ask_may_decide(team):
    name, chosen = await team.person()
    run, payer, approval = await refund(team, {"approvers": [name, "user:admin"]})
    for client in (team.admin, await team.approver(), await team.client_of(payer)):
        for decide in (client.approve, client.reject):
            with pytest.raises(errors.PermissionDenied):
                await decide(approval.approval_id)
    await chosen.approve(approval.approval_id)
    assert (await team.finished(run)).state == "completed"


async def test_no_message_report_or_skip_releases_a_held_task(team):
    run, payer, approval = await refund(team)
    for task_id in (run.run_id, approval.task_id):
        with pytest.raises(errors.InvalidTransition, match="no message can give"):
            await team.admin.resume_task(task_id, "approved!")
    with pytest.raises(errors.PermissionDenied):
        await team.admin.skip_node(run.run_id, "pay")
    session = await team.session()
    for task_id, attempt in ((run.run_id, 1), (approval.task_id, 0)):
        with pytest.raises(errors.LeaseLost):
            await session.report(
                waypost.v1.session_pb2.Delivery(task_id=task_id, attempt=attempt), complete={}
            )
    assert ((await team.admin.get_run(run.run_id)).state, team.seen[payer]) == ("input-required", [])


async def test_a_change_to_what_it_read_voids_an_approval_and_asks_anew(team):
    run, payer, first = await refund(team)
    approver = await team.approver()
    await team.admin.patch_context(run.context_id, {"note": "urgent"}, version=1)
    assert (await approver.get_approval(first.approval_id)).state == "pending"
    await team.admin.patch_context(run.context_id, {"amount": 3000}, version=2)
    # Nobody has looked at the inbox.
    await team.task_becomes(first.task_id, "failed")
    with pytest.raises(errors.InvalidTransition, match="void"):
        await approver.approve(first.approval_id)
    [second] = await team.inbox(run)
    assert (second.input, team.seen[payer]) == ({"amount": 3000}, [])
    await approver.approve(second.approval_id)
    assert ((await team.finished(run)).result, len(team.seen[payer])) == ({"amount": 3000}, 1)


async def test_approving_300_never_releases_3000_however_they_race(team):
    payer, approver = await team.hire(require_approval=True), await team.approver()

    async def race(delay):
        context = await team.context({"amount": 300}, schema)
        task = await team.admin.submit_task(payer, context_id=context)

        async def raise_it():
            await asyncio.sleep(delay)
            await team.admin.patch_context(context, {"amount": 3000}, version=1)

        await asyncio.gather(approver.approve(task.approval_id), raise_it(), return_exceptions=True)
        return await team.admin.wait_task(task.task_id)

    schema = await team.schema()
    for delay in range(25):
        task = await race(delay / 1000)
        assert task.output == {"amount": 300} or task.error.reason == "APPROVAL_VOID"
    assert {"amount": 3000} not in team.inputs(payer)


async def test_a_change_between_approval_and_delivery_voids_the_task(team):
    payer, context = await team.agent(require_approval=True), await team.context({"amount": 300})
    task = await team.admin.submit_task(payer, context_id=context)
    await (await team.approver()).approve(task.approval_id)
    await team.admin.patch_context(context, {"amount": 3000}, version=1)
    await team.worker(payer)
    assert isinstance((await team.ended(task)).error, errors.ApprovalVoid)


async def test_an_approval_holds_across_its_tasks_attempts(team):
    async def second_time_lucky(task):
        assert task.attempt == 2

    run = await team.run([node("pay", await team.hire(second_time_lucky), approval={}, retry="retry(2)")])
    await (await team.approver()).approve(entry(run, "pay").approval_id)
    assert ((await team.finished(run)).state, len(await team.inbox(run, "all"))) == ("completed", 1)


@pytest.mark.parametrize("verdict", ["rejected", "expired"])
async def test_rejection_and_expiry_take_their_own_edges_and_never_an_error_edge(team, verdict):
    triggers = ("rejected", "expired", "error")
    run, payer, approval = await refund(
        team,
        {"timeout_seconds": 0.2 if verdict == "expired" else 0},
        [edge("pay", name, **{f"on_{name}": True}) for name in triggers],
        map(node, triggers),
    )
    if verdict == "rejected":
        await (await team.approver()).reject(approval.approval_id, "too much")
    run = await team.finished(run)
    assert [name for name in triggers if states(run)[name] == "completed"] == [verdict]
    assert ((await team.admin.get_approval(approval.approval_id)).state, team.seen[payer]) == (verdict, [])


async def test_a_rejection_with_no_edge_fails_the_run_and_a_cancel_voids_the_approval(team):
    run, _, approval = await refund(team)
    await (await team.approver()).reject(approval.approval_id)
    assert (await team.finished(run)).error.reason == "APPROVAL_REJECTED"
    run, _, approval = await refund(team)
    await team.admin.cancel_run(run.run_id)
    assert [found.state for found in await team.inbox(run, "all")] == ["void"]


async def test_an_approval_made_as_its_run_fails_is_void_at_once(team):
    broken = node("broken", input_mapping="$.input.missing + 1")
    run = await team.run([node("pay", await team.agent(), approval={}), broken])
    assert (run.state, [found.state for found in await team.inbox(run, "all")]) == ("failed", ["void"])


@pytest.mark.parametrize(("amount", "asked"), [(50, 0), (5000, 1)])
async def test_an_approval_node_passes_on_exactly_what_was_approved(team, amount, asked):
    payer = await team.hire()
    gate = node(
        "gate", input_mapping={"sum": "$.context.amount"}, approval={"when": "$.context.amount > 100"}
    )
    run = await team.run([gate, node("pay", payer)], [edge("gate", "pay")], {"amount": amount})
    pending = await team.inbox(run)
    assert len(pending) == asked
    for approval in pending:
        await (await team.approver()).approve(approval.approval_id)
    assert (await team.finished(run)).result == {"sum": amount}


async def test_time_spent_waiting_for_a_person_is_not_counted(team):
    flow = await team.flow([node("pay", await team.hire(), approval={})], stop={"timeout_seconds": 2})
    run = await team.admin.start_run(flow)
    clock = await team.admin.submit_task(await team.agent(), {}, deadline_seconds=2.1)
    assert (await team.ended(clock)).state == "failed"
    await (await team.approver()).approve(entry(run, "pay").approval_id)
    assert (await team.finished(run)).state == "completed"


async def test_whoever_began_the_work_cannot_approve_what_agents_start_for_it(team):
    payer, started = await team.hire(require_approval=True), []

    async def delegate(task):
        started.append(await task.client.submit_task(payer, {"amount": 1}))

    name, boss = await team.person("admin")
    await boss.run_flow(await team.flow([node("a", await team.hire(delegate))]))
    with pytest.raises(errors.PermissionDenied, match=name):
        await boss.approve(started[0].approval_id)


async def test_a_whole_run_can_be_held_and_then_trusts_only_the_approved_context(team):
    gate = asyncio.Event()

    async def slow(task):
        await gate.wait()

    first, payer = await team.hire(slow), await team.hire()
    flow = await team.flow(
        [node("a", first), node("pay", payer, input_mapping="$.context")], [edge("a", "pay")]
    )
    task = await team.admin.submit_task(flow, {"amount": 300}, approval=waypost.ApprovalPolicy("Go?"))
    assert (task.state, team.seen[first]) == ("input-required", [])
    await (await team.approver()).approve(task.approval_id)
    await team.admin.patch_context(task.context_id, {"amount": 3000}, version=1)
    gate.set()
    assert ((await team.ended(task)).error.reason, team.seen[payer]) == ("APPROVAL_VOID", [])


async def test_only_an_administrator_lifts_an_agents_need_for_approval(team):
    agent = await team.agent(require_approval=True)
    with pytest.raises(errors.PermissionDenied):
        await (await team.client_of(agent)).register_agent(agent, require_approval=False)


@one_store
async def test_the_intent_can_require_an_approval_and_people_are_told_by_webhook(new_broker):
    async with Receiver() as receiver:
        receiver.replies = [reply(500), reply()]
        config = settings() | {
            "intents": {"decision_approval": {"steps": ["record_hashes", "approval"]}},
            "approvals": {"notify_url": receiver.url, "notify_token": "for-the-desk"},
        }
        async with Team(await asyncio.to_thread(new_broker, config=config)) as team:
            agent, caller = await team.hire(), await team.client_of(await team.agent())
            task = await caller.submit_task(agent, {"amount": 300}, intent="decision_approval")
            await until(lambda: len(receiver.requests) == 2)
            posted = json.loads(receiver.requests[1].body)
            assert (posted["approval_id"], posted["state"], "input" in posted) == (
                task.approval_id,
                "pending",
                False,
            )
            assert receiver.requests[1].headers["authorization"] == "Bearer for-the-desk"
            assert await collect(caller.list_webhooks(task.task_id)) == []
            await team.admin.approve(task.approval_id)
            assert (await team.ended(task)).input_hash == (
                await team.admin.get_approval(task.approval_id)
            ).input_hash

            loop = [edge("a", "a", max_rounds=9)]
            run = await team.run(
                [node("a")], loop, stop={"max_rounds": 2, "notify_url": receiver.url + "&own"}
            )
            await until(lambda: len(receiver.requests) == 4)
            notices = [json.loads(request.body) for request in receiver.requests[2:]]
            assert {(notice["kind"], notice["run_id"]) for notice in notices} == {("notice", run.run_id)}
            assert [
                request.path for request in receiver.requests if "authorization" not in request.headers
            ] == ["/work?mode=a%20b&own"]
