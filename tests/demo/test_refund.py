"""The demo's refund is paid exactly once, whatever goes wrong, and never without the supervisor."""

import asyncio

import pytest

from tests.tasks.support import collect, until
from waypost_broker.demo.refund import ask_for_refund, outcome
from waypost_broker.demo.refund.company import after_sales, govern_refunds
from waypost_broker.demo.story import person

TWICE, REJECTED, SLOW, KILLED = "20240001", "20240002", "20240003", "20240004"


def paid(desk, order):
    return desk.company.refunds.count((order, 2999))


async def delivered_twice(desk):
    tasks = [task_id for task_id, _ in await asyncio.gather(*(ask_for_refund(desk, TWICE) for _ in range(2)))]
    approval_id = await desk.company.reviews.get()
    for task_id in tasks:
        assert (await desk.customer.wait_task(task_id)).waits_for
    assert paid(desk, TWICE) == 0
    await asyncio.gather(*(desk.decide(approval_id, approve=True) for _ in range(2)))
    assert [(await outcome(desk.customer, task_id)).output["refund_id"] for task_id in tasks] == [
        f"RF-{TWICE}"
    ] * 2
    assert (paid(desk, TWICE), desk.company.pickups, desk.company.reviews.empty()) == (1, [TWICE], True)


async def not_approved(desk):
    task_id, _ = await ask_for_refund(desk, REJECTED)
    await desk.decide(await desk.company.reviews.get(), approve=False)
    ended = await outcome(desk.customer, task_id)
    assert (ended.state, "user:wang rejected" in ended.error.message, paid(desk, REJECTED)) == (
        "rejected",
        True,
        0,
    )


async def paid_without_an_answer(desk, clerk, order, mishap):
    desk.company.erp_answers.clear()
    task_id, _ = await ask_for_refund(desk, order)
    await desk.decide(await desk.company.reviews.get(), approve=True)
    await until(lambda: paid(desk, order))
    await mishap()
    await until(lambda: collect(clerk.list_effects(state="unknown")))
    desk.company.erp_answers.set()
    [effect] = await collect(clerk.list_effects(state="unknown"))
    assert (effect.business_key, (await desk.customer.wait_task(task_id)).state) == (order, "input-required")
    await clerk.resolve_tool_call(effect.call_id, "done", output={"refund_id": "found"})
    assert (await outcome(desk.customer, task_id)).output["refund_id"] == "found"
    assert paid(desk, order) == 1


@pytest.mark.timeout(180)
async def test_one_refund_when_asked_twice_timed_out_or_killed_and_none_without_approval(new_broker):
    broker = new_broker(config={"server": {"node_lease_seconds": 1}, "tasks": {"retry_delay_seconds": 0.02}})

    async def crash():
        broker.kill()
        await asyncio.to_thread(broker.start)

    async with after_sales(broker) as desk, await person(broker, "clerk", "approver") as clerk:
        await delivered_twice(desk)
        await not_approved(desk)
        await paid_without_an_answer(desk, clerk, KILLED, crash)
        await govern_refunds(desk.admin, timeout_seconds=1)
        await paid_without_an_answer(desk, clerk, SLOW, lambda: asyncio.sleep(0))
        assert (await desk.admin.verify_log()).problems == ()
