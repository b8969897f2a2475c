import contextlib
from dataclasses import asdict
from datetime import timedelta

import pytest

from tests.cli.support import QuickShell
from tests.flows.support import crash, edge, hang, node
from waypost import Activity
from waypost._reading import read
from waypost.errors import InvalidRequest
from waypost.v1.activity_pb2 import GetActivityRequest
from waypost_broker import app, clock
from waypost_broker.config import Config, Limits, Storage
from waypost_broker.gate.call import ADMIN, Call, Caller, arrive
from waypost_broker.store.change import Change
from waypost_broker.store.rows import TaskRow
from waypost_broker.store.store import Store
from waypost_broker.tasks import activity
from waypost_broker.tasks.machine import new_id

HOUR = 3600 * clock.SECOND


def figures(counts):
    return {name: number for name, number in asdict(counts).items() if number}


async def spend(task):
    await task.report_tokens(30)
    return {}


async def test_each_task_and_token_counts_once(tenancy, broker):
    admin = tenancy.admin
    assert figures((await admin.get_activity()).total) == {}
    spender, breaker, busy = [await tenancy.hire(work) for work in (spend, crash, hang)]
    absent = await tenancy.agent()
    done = await tenancy.run([node("a", spender), node("b", spender)], [edge("a", "b")])
    held = await tenancy.run([node("a", absent, approval={})])
    await tenancy.ended(await admin.submit_task(breaker, {}, max_attempts=1))
    await tenancy.task_becomes((await admin.submit_task(busy, {})).task_id, "working")
    canceled, oldest, _ = [await admin.submit_task(absent, {}) for _ in range(3)]
    await admin.cancel_task(canceled.task_id)

    found = await admin.get_activity(hours=48)
    assert {agent.agent_type: figures(agent.counts) for agent in found.agents} == {
        spender: {"submitted": 2, "completed": 2, "reported_tokens": 60},
        done.flow_id: {"submitted": 1, "completed": 1},
        held.flow_id: {"submitted": 1, "waiting": 1},
        breaker: {"submitted": 1, "failed": 1},
        busy: {"submitted": 1, "working": 1},
        absent: {"submitted": 4, "canceled": 1, "queued": 2, "waiting": 1},
    }
    assert {agent.agent_type for agent in found.agents if agent.is_flow} == {done.flow_id, held.flow_id}
    queued = {agent.agent_type: agent.oldest_queued_at for agent in found.agents if agent.oldest_queued_at}
    assert queued == {absent: oldest.updated_at}
    assert (found.total.submitted, found.total.reported_tokens, found.pending_approvals) == (10, 60, 1)
    assert [period.start - found.since for period in found.periods] == [
        timedelta(hours=2 * n) for n in range(24)
    ]
    assert (found.periods[-1].counts, found.truncated) == (found.total, False)

    printed = QuickShell(broker)("activity", "--token", tenancy.admin_token).splitlines()
    assert printed[-2].split() == ["(all)", *map(str, asdict(found.total).values())]
    for hours in (-1, 721):
        with pytest.raises(InvalidRequest, match="720"):
            await admin.get_activity(hours)


async def test_old_tasks_slices_and_limits(new_database, tmp_path, monkeypatch):
    now, rows = clock.now(), []

    def task(agent_type, hours_ago, state="completed", **rest):
        at = now - int(hours_ago * HOUR)
        rows.append(
            TaskRow(
                "t",
                new_id("task", at),
                1,
                agent_type,
                "o",
                at,
                now + HOUR,
                1,
                state=state,
                updated_at=at,
                **rest,
            )
        )
        return rows[-1].task_id

    old_parent = task("planner", 30, tokens=105)
    task("helper", 5.5, tokens=5, parent_id=old_parent)
    parent = task("planner", 3.5, tokens=18)
    child = task("helper", 2.5, tokens=8, parent_id=parent)
    task("clerk", 0.5, "rejected", tokens=1, parent_id=child)
    task("clerk", 900, "submitted")
    task("tool:pay", 0.2, "submitted", awaiting=child)

    config = Config(storage=Storage(database_url=new_database() or "", data_dir=str(tmp_path)))
    database, _ = await app._open_database(config)
    store = Store(database, Limits(), 10)
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(store.close)
        await store.start()
        await store.commit(Change(rows))
        call = Call(store, Caller("t", "user:admin", ADMIN), arrive("test"))

        async def count(**limits):
            for name, value in limits.items():
                monkeypatch.setattr(activity, name, value)
            return read(
                Activity, await activity.ActivityService(store).get_activity(call, GetActivityRequest())
            )

        for found in (await count(), await count(_SLICE=2), await count(_SLICE=1)):
            assert {agent.agent_type: figures(agent.counts) for agent in found.agents} == {
                "planner": {"submitted": 1, "completed": 1, "reported_tokens": 10},
                "helper": {"submitted": 2, "completed": 2, "reported_tokens": 12},
                "clerk": {"submitted": 1, "rejected": 1, "queued": 1, "reported_tokens": 1},
                "tool:pay": {"submitted": 1, "waiting": 1},
            }
            tokens = [period.counts.reported_tokens for period in found.periods]
            assert (tokens, found.truncated) == ([0] * 18 + [5, 0, 10, 7, 0, 1], False)
        fewer = await count(_MAX_AGENTS=3)
        assert [agent.agent_type for agent in fewer.agents] == ["clerk", "helper", "tool:pay"]
        assert (fewer.total, fewer.truncated) == (found.total, True)
        newest = await count(_MAX_AGENTS=10, _MAX_TASKS=2)
        assert (newest.total.submitted, newest.total.reported_tokens, newest.truncated) == (2, 1, True)
