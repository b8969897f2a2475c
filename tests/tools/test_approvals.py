"""Calls that a person must approve, and the tasks and runs that wait for them."""

import pytest

import waypost
from tests.flows.support import definition, edge, entry, node
from tests.tasks.support import collect
from tests.tools.support import ASK
from waypost import errors


async def test_an_approval_releases_its_exact_arguments_once(desk):
    await desk.policy(approval=waypost.ApprovalPolicy(when="$.arguments.amount > 100"), business_key="")
    client, approver = await desk.caller(), await desk.approver()
    assert (await client.call_tool(desk.refund, {"order_id": "small", "amount": 5})).state == "completed"
    # With no amount, the condition cannot be evaluated.
    small = await client.call_tool(desk.refund, desk.arguments)
    large = await client.call_tool(desk.refund, desk.arguments | {"amount": 3000})
    assert (await client.call_tool(desk.refund, desk.arguments)).approval_id == small.approval_id
    assert (small.state, large.state, desk.payments) == ("input-required", "input-required", 0)
    assert (await approver.approve(small.approval_id)).input == desk.arguments
    await desk.task_becomes(small.call_id, "completed")
    assert (await client.call_tool(desk.refund, desk.arguments)).output["paid"] == 300
    again = await client.call_tool(desk.refund, desk.arguments)
    assert (again.state, again.approval_id == small.approval_id) == ("input-required", False)
    assert ((await client.get_tool_call(large.call_id)).state, desk.payments) == ("input-required", 1)


async def test_a_rejection_is_told_to_its_caller_and_then_frees_the_key(desk):
    await desk.policy(approval=ASK)
    client = await desk.caller()
    call = await client.call_tool(desk.refund, desk.arguments)
    await (await desk.approver()).reject(call.approval_id, "no receipt")
    with pytest.raises(errors.WaypostError, match="no receipt"):
        await client.call_tool(desk.refund, desk.arguments)
    assert (await client.call_tool(desk.refund, desk.arguments)).approval_id not in ("", call.approval_id)
    assert desk.payments == 0


async def test_a_grant_taken_away_during_the_wait_stops_the_call(desk):
    await desk.policy(approval=ASK)
    agent = await desk.agent(grants=[desk.grant])
    call = await (await desk.client_of(agent)).call_tool(desk.refund, desk.arguments)
    await desk.admin.update_grants(agent, remove=[desk.grant])
    await (await desk.approver()).approve(call.approval_id)
    assert ((await desk.outcome(call)).error.reason, desk.payments) == ("PERMISSION_DENIED", 0)


async def test_another_system_delivers_a_named_person_s_decision(desk):
    await desk.policy(approval=ASK)
    call = await desk.admin.call_tool(desk.refund, desk.arguments)
    system = await desk.agent(grants=["approver:*"])
    relay, stranger, narrow = (
        await desk.client_of(system),
        await desk.caller(),
        await desk.caller("approver:li"),
    )
    auditor, _ = await desk.person("auditor")
    with pytest.raises(errors.PermissionDenied):
        await stranger.get_approval(call.approval_id)
    shown = {"input_hash": (await relay.get_approval(call.approval_id)).input_hash}
    for client, name in ((stranger, "wang"), (narrow, "wang"), (relay, "Admin"), (relay, auditor)):
        with pytest.raises(errors.PermissionDenied):
            await client.deliver_decision(call.approval_id, "approved", approver=name, **shown)
    with pytest.raises(errors.InvalidRequest, match="input_hash"):
        await relay.deliver_decision(call.approval_id, "approved", approver="wang", input_hash="0" * 64)
    assert desk.payments == 0
    for _ in range(2):
        decided = await relay.deliver_decision(call.approval_id, "approved", approver="wang", **shown)
        assert (decided.decided_by, decided.delivered_by) == ("user:wang", system)
    with pytest.raises(errors.InvalidTransition):
        await relay.deliver_decision(call.approval_id, "rejected", approver="wang", **shown)
    assert ((await desk.outcome(call)).state, desk.payments) == ("completed", 1)


@pytest.mark.parametrize("verdict", ["approve", "reject"])
async def test_a_chain_of_agents_pauses_for_the_person_and_then_goes_on(desk, verdict):
    await desk.policy(approval=ASK, business_key="")

    async def pay(task):
        try:
            return await task.call_tool(desk.refund, desk.arguments)
        except errors.WaypostError as refusal:
            return {"refused": refusal.reason}

    async def delegate(task):
        child = await task.client.submit_task(payer, {}, idempotency_key=task.task_id)
        return (await task.wait_for(child.task_id)).output

    payer = await desk.hire(pay, grants=[desk.grant])
    run = await desk.run([node("front", await desk.hire(delegate))])
    front = await desk.admin.get_task(entry(run, "front").task_id)
    approval = await desk.admin.get_approval(entry(run, "front").approval_id)
    assert (run.state, front.state, approval.input) == ("input-required", "input-required", desk.arguments)
    for refused in (desk.admin.resume_task(front.task_id, "yes"), desk.admin.skip_node(run.run_id, "front")):
        with pytest.raises((errors.InvalidTransition, errors.PermissionDenied)):
            await refused
    with pytest.raises(errors.PermissionDenied):
        await desk.admin.approve(approval.approval_id)
    await getattr(await desk.approver(), verdict)(approval.approval_id)
    paid = {"order_id": desk.order, "paid": 300}
    assert (await desk.finished(run)).result == (
        paid if verdict == "approve" else {"refused": "APPROVAL_REJECTED"}
    )
    assert (desk.payments, [task.messages for task in desk.seen[payer]]) == (verdict == "approve", [(), ()])


async def test_cancelling_a_waiting_task_voids_its_call_s_approval(desk):
    await desk.policy(approval=ASK)

    async def pay(task):
        return await task.call_tool(desk.refund, desk.arguments)

    task = await desk.ended(await desk.admin.submit_task(await desk.hire(pay, grants=[desk.grant]), {}))
    call = await desk.admin.get_tool_call(task.waits_for)
    await desk.admin.cancel_task(task.task_id)
    assert (await desk.outcome(call)).state == "canceled"
    assert ((await desk.admin.get_approval(call.approval_id)).state, desk.payments) == ("void", 0)


async def test_a_tool_node_is_checked_simulated_granted_and_held(desk):
    await desk.policy(approval=ASK)
    add = node("add", tool=desk.tool("add"), input_mapping={"a": "$.input.a", "b": "1"})
    pay = node(
        "pay", tool=f"{desk.refund}s", input_mapping={**desk.arguments, "amount": "$.add.output.result"}
    )
    flow = definition([add, pay], [edge("add", "pay")])
    assert {problem.code for problem in await desk.admin.check_flow(flow)} == {
        "unknown-tool",
        "bad-constant",
    }
    add["input_mapping"]["b"], pay["tool"] = 1, desk.refund
    published = await desk.admin.publish_flow(flow)
    assert published.missing_grants == (f"tool:{desk.tool('add')}", f"tool:{desk.refund}")
    assert (await desk.admin.simulate_flow(published.flow_id, {"a": 1}, live=True)).state == "completed"
    assert "lacks the grant" in (await desk.admin.run_flow(published.flow_id, {"a": 299})).error.message
    await desk.admin.update_grants(published.flow_id, add=published.missing_grants)
    runs = [await desk.admin.run_flow(published.flow_id, {"a": 299}) for _ in range(2)]
    [approval] = await desk.inbox(runs[0])
    assert [entry(run, "pay").approval_id for run in runs] == [approval.approval_id] * 2
    assert desk.payments == 0
    await (await desk.approver()).approve(approval.approval_id)
    runs.append(await desk.admin.start_run(published.flow_id, {"a": 299}))
    assert [(await desk.finished(run)).result["paid"] for run in runs] == [300] * 3
    assert ((await desk.admin.run_flow(published.flow_id, {"a": 299})).result["paid"], desk.payments) == (
        300,
        1,
    )


async def test_a_node_s_retry_does_not_send_a_side_effect_again(desk):
    await desk.policy()
    await desk.admin.call_tool(desk.tool("add"), {"a": 0, "b": 0})
    desk.stall()
    terms = {
        "tool": desk.refund,
        "input_mapping": desk.arguments,
        "retry": "retry(3, 1)",
        "timeout_seconds": 1,
    }
    flow = await desk.flow([node("pay", **terms), node("twin", **terms | {"timeout_seconds": 60})])
    await desk.admin.update_grants(flow, add=[desk.grant])
    run = await desk.settled(await desk.admin.start_run(flow))
    reasons = [wait.reason for wait in (await desk.admin.explain_run(run.run_id)).waits]
    assert (run.state, reasons, desk.payments) == ("input-required", ["outcome", "outcome"], 1)
    desk.answer()
    assert {output["paid"] for output in (await desk.finished(run)).result.values()} == {300}
    assert (desk.payments, len(await collect(desk.admin.list_effects(name=desk.refund)))) == (1, 1)
