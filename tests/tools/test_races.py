"""A person's decision falls between the broker's look at a call and the start of a wait for it."""

import asyncio
import sys
from functools import partial

import pytest

from tests.forking import ForkedBroker
from tests.tasks.support import collect, until
from tests.tools.support import ASK, Desk, unknown
from waypost import errors
from waypost_broker.store.store import Store


def delay_reads(folder):
    """In the broker: a function that has a file in the folder gets its next row once that file is gone."""
    get = Store.get

    async def delayed(*arguments):
        latch = folder / sys._getframe(1).f_code.co_name
        row = await get(*arguments)
        if latch.exists() and not latch.read_text():
            latch.write_text("has read")
            await until(lambda: not latch.exists())
        return row

    Store.get = delayed


@pytest.fixture
async def desk(new_broker, upstream, tmp_path, monkeypatch):
    monkeypatch.setattr(ForkedBroker, "prepare", staticmethod(partial(delay_reads, tmp_path)))
    async with Desk(new_broker(), upstream) as entered:
        await entered.register()
        yield entered


async def test_a_task_does_not_wait_for_a_call_that_was_just_rejected(desk, tmp_path):
    async def pay(task):
        try:
            return await task.call_tool(desk.refund, desk.arguments)
        except errors.WaypostError as refusal:
            return {"refused": refusal.reason}

    await desk.policy(approval=ASK)
    (latch := tmp_path / "wait_for_child").touch()
    task = await desk.admin.submit_task(await desk.hire(pay, grants=[desk.grant]), {})
    await until(latch.read_text)
    [approval] = await collect(desk.admin.list_approvals())
    await (await desk.approver()).reject(approval.approval_id)
    latch.unlink()

    await collect(desk.admin.watch_task(task.task_id))
    assert (await desk.admin.get_task(task.task_id)).output == {"refused": "APPROVAL_REJECTED"}
    assert desk.payments == 0


async def test_a_repeat_does_not_wait_for_a_doubt_that_was_just_resolved(desk, tmp_path):
    _, call = await unknown(desk)
    (latch := tmp_path / "effect_of").touch()
    repeating = asyncio.create_task(desk.admin.call_tool(desk.refund, desk.arguments))
    await until(latch.read_text)
    await (await desk.approver()).resolve_tool_call(call.call_id, "done", output={"paid": 300})
    latch.unlink()

    repeat = await repeating
    assert (repeat.state, repeat.output, desk.payments) == ("completed", {"paid": 300}, 1)
