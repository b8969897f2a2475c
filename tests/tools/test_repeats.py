"""Calls that share a business key, when the first one does not simply succeed."""

import asyncio

import pytest

import waypost
from tests.flows.support import edge, entry, node
from tests.mcp.support import Upstream
from tests.outbound.support import one_store
from tests.tasks.support import until
from tests.tools.support import ASK, Desk, erp
from waypost import errors

pytestmark = one_store


async def paying_flow(desk, *others, edges=(), **terms):
    flow = await desk.flow(
        [node("pay", tool=desk.refund, input_mapping=desk.arguments, **terms), *others], edges
    )
    await desk.admin.update_grants(flow, add=[desk.grant])
    return flow


async def test_every_task_that_waited_is_told_of_one_rejection(desk):
    await desk.policy(approval=ASK)

    async def pay(task):
        try:
            return await task.call_tool(desk.refund, desk.arguments)
        except errors.WaypostError as refusal:
            return refusal.reason

    payer = await desk.hire(pay, grants=[desk.grant])
    tasks = [await desk.ended(await desk.admin.submit_task(payer, {})) for _ in range(3)]
    poller = await desk.caller()
    [polled] = {(await poller.call_tool(desk.refund, desk.arguments)).call_id for _ in range(3)}
    await (await desk.approver()).reject((await desk.admin.get_tool_call(polled)).approval_id)
    for task in tasks:
        await desk.task_becomes(task.task_id, "completed")
        assert (await desk.ended(task)).output == "APPROVAL_REJECTED"
    with pytest.raises(errors.WaypostError, match="rejected it"):
        await poller.call_tool(desk.refund, desk.arguments)


async def test_a_second_run_takes_over_from_a_cancelled_one_and_cannot_skip_a_rejection(desk):
    await desk.policy(approval=ASK)
    flow = await paying_flow(desk)
    first, second, third = [await desk.admin.run_flow(flow) for _ in range(3)]
    await desk.admin.cancel_run(first.run_id)
    asked = entry(first, "pay").approval_id
    second, third = [
        await desk.run_when(run, lambda now: entry(now, "pay").approval_id not in ("", asked))
        for run in (second, third)
    ]
    await (await desk.approver()).reject(entry(second, "pay").approval_id)
    for run in (second, third):
        assert (await desk.finished(run)).error.reason == "APPROVAL_REJECTED"
        with pytest.raises(errors.PermissionDenied):
            await desk.admin.skip_node(run.run_id, "pay", output={"paid": 300})


async def test_a_node_s_approval_is_not_met_by_a_call_that_had_none(desk):
    await desk.policy()
    await desk.admin.call_tool(desk.refund, desk.arguments)
    shipper = await desk.hire()
    flow = await paying_flow(desk, node("ship", shipper), edges=[edge("pay", "ship")], approval={})
    assert "without one" in (await desk.admin.run_flow(flow)).error.message
    assert desk.seen[shipper] == []


async def test_an_operator_s_retry_asks_anew_or_waits_for_the_call_under_way(desk):
    await desk.policy(approval=ASK)
    run = await desk.admin.run_flow(await paying_flow(desk))
    retried = entry(await desk.admin.retry_node(run.run_id, "pay"), "pay")
    assert retried.approval_id not in ("", entry(run, "pay").approval_id)
    desk.stall()
    await (await desk.approver()).approve(retried.approval_id)
    await until(lambda: desk.payments)
    await desk.admin.retry_node(run.run_id, "pay")
    desk.answer()
    assert ((await desk.finished(run)).result["paid"], desk.payments) == (300, 1)


async def test_a_protocol_error_does_not_free_the_key(desk):
    await desk.admin.set_tool_policy(desk.tool("complain"), business_key="$.arguments.text")
    call = await desk.admin.call_tool(desk.tool("complain"), {"text": desk.order, "as_protocol_error": True})
    assert (call.state, call.error.reason) == ("input-required", "OUTCOME_UNKNOWN")


@pytest.mark.parametrize("change", ["approvers", "business_key"])
async def test_a_policy_that_has_tightened_stops_a_call_that_was_held(desk, change):
    await desk.policy(approval=ASK, business_key="")
    call = await desk.admin.call_tool(desk.refund, desk.arguments)
    if change == "approvers":
        await desk.policy(approval=waypost.ApprovalPolicy(approvers=["user:boss"]), business_key="")
    else:
        await desk.policy(approval=ASK)
    await (await desk.approver()).approve(call.approval_id)
    assert ((await desk.outcome(call)).error.reason, desk.payments) == ("APPROVAL_VOID", 0)


async def test_a_call_that_is_cancelled_during_the_handshake_is_never_sent(new_broker):
    class Hesitant(Upstream):
        is_hesitating = has_hesitated = False

        async def _serve(self, scope, receive, send):
            while self.is_hesitating:
                self.has_hesitated = True
                await asyncio.sleep(0.005)
            await super()._serve(scope, receive, send)

    broker = new_broker()
    with Hesitant(erp) as upstream:
        async with Desk(broker, upstream) as desk:
            await desk.register()
            await desk.policy()
            # A new process has yet to find out which revision the server speaks.
            await asyncio.to_thread(broker.restart)
            upstream.is_hesitating = True
            calling = asyncio.create_task(desk.admin.call_tool(desk.refund, desk.arguments))
            await until(lambda: upstream.has_hesitated)
            await desk.admin.cancel_task((await desk.effect("open")).call_id)
            await asyncio.gather(calling, return_exceptions=True)
            upstream.is_hesitating = False
            await desk.effect("not-done")
            assert upstream.received("tools/call") == []
