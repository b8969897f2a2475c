"""Tasks on two brokers that share a PostgreSQL database."""

import asyncio
import collections
import os
import signal

import pytest

from tests.conftest import running_broker
from tests.tasks.support import Stage, done, failure, say, states, take
from waypost import errors


async def test_execute_on_one_node_reaches_a_worker_on_the_other(nodes):
    a, b = nodes
    agent = await a.agent()
    worker = await b.worker(agent)
    await a.status_becomes(agent, "active")
    execution = asyncio.create_task(a.admin.execute(agent, await a.context({})))
    await worker.report(await worker.delivery(), complete=done("across"))
    assert (await execution).output == "across"
    await worker.drop()
    await a.status_becomes(agent, "inactive")


async def test_workers_on_both_nodes_never_get_the_same_task(nodes):
    async def note(task):
        handled.append(task.input)

    handled, agent = [], await nodes[0].agent()
    tasks = await asyncio.gather(*(nodes[0].admin.submit_task(agent, n) for n in range(100)))
    await asyncio.gather(*(node.serve(agent, note, concurrency=4) for node in nodes))
    ended = await asyncio.gather(*map(nodes[1].ended, tasks))
    assert {(task.state, task.attempt) for task in ended} == {("completed", 1)}
    assert sorted(handled) == list(range(100))


async def test_a_cancel_on_one_node_recalls_a_worker_on_the_other(nodes):
    worker, delivery = await nodes[0].working()
    await nodes[1].admin.cancel_task(delivery.task_id)
    assert await worker.recall() == (delivery.task_id, 1)


async def test_a_retry_goes_to_the_node_that_has_a_worker(nodes):
    worker, first = await nodes[0].working()
    heir = await nodes[1].worker(first.agent_type)
    await worker.report(first, fail=failure())
    assert (await heir.delivery()).attempt == 2


async def test_a_context_is_free_on_every_node_once_its_producer_has_ended(nodes):
    a, b = nodes
    context = await a.context({})
    task = await a.admin.submit_task(await a.agent(), context_id=context, write_output="merge")
    with pytest.raises(errors.TooEarly):
        await b.admin.get_context(context)
    await a.admin.cancel_task(task.task_id)
    assert (await b.admin.patch_context(context, {"free": True}, version=1)).version == 2


async def test_a_watch_keeps_each_tasks_order_when_the_nodes_write_by_turns(nodes):
    a, b = nodes
    agent, start = await a.agent(), await a.admin.get_task_cursor()
    worker = await a.worker(agent, 3)
    reporters = [await node.session(await a.token(agent)) for node in nodes]
    live = asyncio.create_task(take(b.admin.watch_tasks(agent_type=agent, cursor=start), 21))
    for n in range(3):
        await nodes[n % 2].admin.submit_task(agent, n)
        delivery = await worker.delivery()
        for turn in range(4):
            await reporters[turn % 2].report(delivery, progress=say("on"))
        await reporters[n % 2].report(delivery, complete=done())

    # Each event is fetched from the other node, with the cursor of the one before.
    stepped, cursor = [], start
    for n in range(21):
        stepped += await take(nodes[n % 2].admin.watch_tasks(agent_type=agent, cursor=cursor), 1)
        cursor = stepped[-1].cursor
    for feed in (await live, stepped):
        by_task = collections.defaultdict(list)
        for event in feed:
            by_task[event.task_id].append(event.number)
        assert list(by_task.values()) == [list(range(1, 8))] * 3


async def test_a_frozen_node_loses_its_tasks_and_recalls_them_when_it_wakes(nodes):
    steady = nodes[0]
    options = {"config": {"server": {"node_lease_seconds": 1}}, "database_url": steady.broker.database_url}
    with running_broker(**options) as broker:
        async with Stage(broker) as frozen:
            worker, first = await frozen.working()
            heir = await steady.worker(first.agent_type)
            os.kill(broker.pid, signal.SIGSTOP)
            try:
                second = await heir.delivery()
            finally:
                os.kill(broker.pid, signal.SIGCONT)

            with pytest.raises(errors.LeaseLost):
                await worker.report(first, complete=done("stale"))
            assert await worker.recall() == (first.task_id, 1)
            await heir.report(second, complete=done("fresh"))
            events = await frozen.events(first)
    assert states(events) == ["submitted", "working", "submitted", "working", "completed"]
    assert (events[2].error.reason, events[-1].output) == ("RELEASED", "fresh")
