"""A side effect happens once for its business key, and never again on a guess."""

import asyncio

import pytest

from tests.conftest import running_broker
from tests.mcp.support import Upstream
from tests.tasks.support import collect, until
from tests.tools.support import Desk, erp, unknown
from waypost import errors


async def test_calls_with_one_key_from_many_callers_take_effect_once(desk):
    await desk.policy()
    clients = [await desk.caller() for _ in range(4)]
    calls = await asyncio.gather(*(client.call_tool(desk.refund, desk.arguments) for client in clients * 3))
    calls.append(await (await desk.caller()).call_tool(desk.refund, desk.arguments))
    assert [call.output for call in calls] == [{"order_id": desk.order, "paid": 300}] * 13
    [first] = [call for call in calls if not call.repeat_of]
    assert (desk.payments, (await desk.effect("done")).call_id) == (1, first.call_id)
    with pytest.raises(errors.IdempotencyKeyReused):
        await clients[0].call_tool(desk.refund, desk.arguments | {"amount": 3000})
    with pytest.raises(errors.InvalidRequest, match="made from the arguments"):
        await clients[0].call_tool(desk.refund, desk.arguments, business_key="another")


async def test_a_caller_s_own_key_can_be_required(desk):
    await desk.policy(business_key="", require_business_key=True)
    with pytest.raises(errors.InvalidRequest, match="business_key"):
        await desk.admin.call_tool(desk.refund, desk.arguments)
    for key in ("a", "a", "b"):
        await desk.admin.call_tool(desk.refund, desk.arguments, business_key=key)
    assert desk.payments == 2


@pytest.mark.parametrize(
    ("resolution", "output", "payments"),
    [("done", {"paid": 299}, 1), ("not-done", None, 1), ("retry", None, 2)],
)
async def test_an_unknown_outcome_waits_for_a_person(desk, resolution, output, payments):
    client, call = await unknown(desk)
    repeats = [
        await caller.call_tool(desk.refund, desk.arguments) for caller in (client, await desk.caller())
    ]
    assert [(again.state, again.approval_id) for again in repeats] == [
        ("input-required", call.approval_id)
    ] * 2
    approver = await desk.approver()
    entry = await approver.get_approval(call.approval_id)
    assert (entry.kind, entry.input, desk.payments) == ("outcome", desk.arguments, 1)
    for refused in (approver.approve(entry.approval_id), client.resume_task(call.call_id, {"go": True})):
        with pytest.raises(errors.InvalidTransition):
            await refused
    with pytest.raises(errors.PermissionDenied):
        await client.resolve_tool_call(call.call_id, "retry")
    await approver.resolve_tool_call(call.call_id, resolution, output=output, comment="looked in the ERP")
    expected = {"done": output, "not-done": None, "retry": {"order_id": desk.order, "paid": 300}}[resolution]
    assert [(await desk.outcome(each)).output for each in (call, repeats[1])] == [expected] * 2
    assert (desk.payments, (await approver.get_approval(entry.approval_id)).state) == (payments, "resolved")
    await desk.effect("not-done" if resolution == "not-done" else "done")
    with pytest.raises(errors.InvalidTransition):
        await approver.resolve_tool_call(call.call_id, "retry")


async def test_cancelling_an_unknown_call_does_not_free_its_key(desk):
    client, call = await unknown(desk)
    await client.cancel_task(call.call_id)
    with pytest.raises(errors.OutcomeUnknown):
        await client.call_tool(desk.refund, desk.arguments)
    repeat = await client.call_tool(desk.refund, desk.arguments)
    assert (repeat.state, repeat.error.reason) == ("input-required", "OUTCOME_UNKNOWN")
    await (await desk.approver()).resolve_tool_call(call.call_id, "done", output={"paid": 300})
    assert (await desk.outcome(repeat)).output == {"paid": 300}
    for caller in (client, await desk.caller()):
        assert (await caller.call_tool(desk.refund, desk.arguments)).output == {"paid": 300}
    assert desk.payments == 1


async def test_an_answer_that_comes_after_a_cancel_settles_the_doubt(desk):
    await desk.policy()
    desk.stall()
    calling = asyncio.create_task(desk.admin.call_tool(desk.refund, desk.arguments))
    await until(lambda: desk.payments)
    await desk.admin.cancel_task((await desk.effect("open")).call_id)
    with pytest.raises(errors.OutcomeUnknown):
        await calling
    with pytest.raises(errors.TooEarly):
        await (await desk.approver()).resolve_tool_call((await desk.effect("unknown")).call_id, "not-done")
    desk.answer()
    effect = await desk.effect("done")
    assert (await desk.admin.get_approval(effect.approval_id)).state == "resolved"
    assert (await desk.admin.call_tool(desk.refund, desk.arguments)).output["paid"] == 300
    assert desk.payments == 1


async def test_a_tool_s_error_is_the_key_s_result_until_a_person_frees_it(desk):
    await desk.policy()
    for caller in (await desk.caller(), await desk.caller()):
        with pytest.raises(errors.ToolFailed, match="negative"):
            await caller.call_tool(desk.refund, desk.arguments | {"amount": -1})
    assert desk.payments == 1
    await (await desk.approver()).resolve_tool_call((await desk.effect("done")).call_id, "not-done")
    assert (await caller.call_tool(desk.refund, desk.arguments)).output["paid"] == 300


async def test_a_call_that_never_reached_its_server_leaves_its_key_free(broker):
    with Upstream(erp) as upstream:
        async with Desk(broker, upstream) as desk:
            await desk.register()
            await desk.policy()
            upstream.stop()
            with pytest.raises(errors.ToolUnavailable):
                await desk.admin.call_tool(desk.refund, desk.arguments)
            upstream.start()
            assert (await desk.admin.call_tool(desk.refund, desk.arguments)).repeat_of == ""
            assert desk.payments == 1


async def test_after_a_crash_only_a_call_that_is_safe_to_repeat_is_sent_again(new_broker, upstream):
    broker = new_broker(config={"server": {"node_lease_seconds": 1}})
    async with (
        Desk(broker, upstream) as keyed,
        Desk(broker, upstream) as plain,
        Desk(broker, upstream) as safe,
    ):
        calls = []
        for desk, name in ((keyed, "refund"), (plain, "refund"), (safe, "look")):
            await desk.register()
            await keyed.policy()
            desk.stall()
            calls.append(asyncio.create_task(desk.admin.call_tool(desk.tool(name), desk.arguments)))
            await until(lambda desk=desk: desk.payments)
        broker.kill()
        for desk in (keyed, plain, safe):
            desk.answer()
        await asyncio.to_thread(broker.start)
        held, lost, repeated = await asyncio.gather(*calls, return_exceptions=True)
        assert (held.error.reason, type(lost), repeated.state) == (
            "OUTCOME_UNKNOWN",
            errors.OutcomeUnknown,
            "completed",
        )
        assert [desk.payments for desk in (keyed, plain, safe)] == [1, 1, 2]
        assert [entry.task_id for entry in await collect(keyed.admin.list_approvals())] == [held.call_id]


async def test_two_nodes_share_one_ledger_and_one_freeze(postgres, upstream):
    url = postgres.new_database()
    with (
        running_broker(database_url=url) as one,
        running_broker(data_dir=one.data_dir, database_url=url) as two,
    ):
        async with Desk(one, upstream) as desk, Desk(two, upstream) as other:
            await desk.register()
            await desk.policy()
            agents = [await desk.agent(grants=[desk.grant]) for _ in range(6)]
            clients = [
                await side.client_of(agent) for side, agent in zip([desk, other] * 3, agents, strict=True)
            ]
            calls = await asyncio.gather(
                *(client.call_tool(desk.refund, desk.arguments) for client in clients)
            )
            assert ({call.output["paid"] for call in calls}, desk.payments) == ({300}, 1)
            await desk.admin.freeze(desk.grant)
            with pytest.raises(errors.Frozen):
                await clients[1].call_tool(desk.refund, {"order_id": other.order})
            assert other.payments == 0
