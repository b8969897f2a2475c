"""Durable, Ordered, Final and Bounded, for tasks."""

import asyncio
import collections
import itertools

import grpc
import pytest

from scripts.postgres import Postgres
from tests.conftest import running_broker
from tests.tasks.support import Stage, collect, done, failure, piece, say, take, until
from waypost import errors
from waypost.v1 import tasks_pb2 as pb
from waypost.v1.tasks_pb2_grpc import TaskServiceStub


@pytest.fixture
async def stage(broker):
    async with Stage(broker) as entered:
        yield entered


def numbers(events):
    return [event.number for event in events]


async def test_durable_tasks_all_finish_once_after_kill_9_under_load(new_broker):
    broker = new_broker(config={"server": {"node_lease_seconds": 1}, "tasks": {"retry_delay_seconds": 0.02}})
    accepted, acknowledged, inputs = {}, [], itertools.count()
    last_life = asyncio.Event()

    async def double(task):
        await task.progress(f"attempt {task.attempt}")
        acknowledged.append((task.task_id, f"attempt {task.attempt}"))
        if task.input % 50 == 0:
            # So that each kill is sure to find some tasks under way.
            await last_life.wait()
        return task.input * 2

    async def submit():
        while not last_life.is_set():
            number = next(inputs)
            accepted[(await stage.admin.submit_task(agent, number, max_attempts=100)).task_id] = number

    async with Stage(broker) as stage:
        agent = await stage.agent()
        for _ in range(2):
            await stage.serve(agent, double, concurrency=32)
        submitters = asyncio.gather(*(submit() for _ in range(8)))
        for _ in range(2):
            goal = len(acknowledged) + 100
            await until(lambda goal=goal: len(acknowledged) >= goal)
            broker.kill()
            await asyncio.to_thread(broker.start)
        last_life.set()
        await submitters

        logs = await asyncio.gather(*(collect(stage.admin.watch_task(task_id)) for task_id in accepted))
        stored = await collect(stage.admin.list_tasks(agent_type=agent))
        assert (await stage.admin.verify_log()).intact

    assert {task.task_id for task in stored} == accepted.keys()
    for number, events in zip(accepted.values(), logs, strict=True):
        assert (events[-1].state, events[-1].output) == ("completed", number * 2)
        assert numbers(events) == list(range(1, len(events) + 1))
    # A watch ends at the first outcome, so a second one would show as a longer log.
    assert {task.task_id: task.last_event for task in stored} == {log[0].task_id: len(log) for log in logs}
    assert set(acknowledged) <= {(e.task_id, e.message.text) for log in logs for e in log if e.message}
    assert any(event.error and event.error.reason == "RELEASED" for log in logs for event in log)


@pytest.mark.usefixtures("postgres")
async def test_durable_tasks_all_finish_when_postgres_crashes_under_a_running_broker():
    accepted, handled, inputs, over = {}, [], itertools.count(), asyncio.Event()

    async def double(task):
        handled.append(task.task_id)
        return task.input * 2

    async def submit():
        while not over.is_set():
            number = next(inputs)
            accepted[(await stage.admin.submit_task(agent, number)).task_id] = number

    with Postgres() as server, running_broker(database_url=server.new_database()) as broker:
        async with Stage(broker) as stage:
            agent = await stage.agent()
            await stage.serve(agent, double, concurrency=64)
            submitters = asyncio.gather(*(submit() for _ in range(16)))
            for _ in range(2):
                goal = len(handled) + 100
                await until(lambda goal=goal: len(handled) >= goal)
                refused = broker.log_path.read_text().count("UNAVAILABLE")
                await asyncio.to_thread(server.crash)
                # Down until the broker has given up on learning what became of its last commit.
                await until(lambda seen=refused: broker.log_path.read_text().count("UNAVAILABLE") > seen)
                await asyncio.to_thread(server.start)
            over.set()
            await submitters
            ended = await asyncio.gather(*map(stage.admin.wait_task, accepted))
            stored = await collect(stage.admin.list_tasks(agent_type=agent))
            assert (await stage.admin.verify_log()).intact

    assert [task.output for task in ended] == [number * 2 for number in accepted.values()]
    assert {task.task_id for task in stored} == accepted.keys()


async def test_ordered_events_are_the_same_for_watchers_that_join_at_any_time(stage):
    worker, delivery = await stage.working()
    watchers = []
    for burst in range(6):
        watchers.append(asyncio.create_task(collect(stage.client().watch_task(delivery.task_id))))
        await asyncio.gather(*(worker.report(delivery, progress=say(f"{burst}.{n}")) for n in range(10)))
    await worker.report(delivery, complete=done())

    history = await stage.events(delivery)
    assert numbers(history) == list(range(1, 64))
    assert [e.message.text for e in history[2:-1]] == [
        f"{burst}.{n}" for burst in range(6) for n in range(10)
    ]
    assert await asyncio.gather(*watchers) == [history] * 6


async def test_ordered_events_resume_from_any_number(stage):
    worker, delivery = await stage.working()
    for n in range(5):
        await worker.report(delivery, progress=say(str(n)))

    def resumed(count):
        watches = (stage.admin.watch_task(delivery.task_id, after=after) for after in range(count))
        return asyncio.gather(*map(collect, watches))

    while_working = resumed(8)
    await worker.report(delivery, progress=say("last"))
    await worker.report(delivery, complete=done())
    history = await stage.events(delivery)
    assert await while_working == [history[after:] for after in range(8)]
    assert await resumed(10) == [history[after:] for after in range(10)]
    with pytest.raises(errors.InvalidRequest, match="after"):
        await collect(stage.admin.watch_task(delivery.task_id, after=10))


async def test_ordered_events_of_many_tasks_resume_from_any_cursor(stage):
    async def chatter(task):
        await task.progress("one")
        await task.progress("two")

    agent, start = await stage.agent(), await stage.admin.get_task_cursor()
    await stage.serve(agent, chatter)
    live = asyncio.create_task(take(stage.admin.watch_tasks(agent_type=agent, cursor=start), 20))
    await asyncio.gather(*(stage.admin.submit_task(agent, n) for n in range(4)))
    feed = await live

    by_task = collections.defaultdict(list)
    for event in feed:
        by_task[event.task_id].append(event.number)
    assert list(by_task.values()) == [[1, 2, 3, 4, 5]] * 4
    for seen, event in enumerate(feed[:-1], 1):
        assert (
            await take(stage.admin.watch_tasks(agent_type=agent, cursor=event.cursor), 20 - seen)
            == feed[seen:]
        )


async def test_final_state_is_the_first_of_racing_endings(stage):
    agent = await stage.agent()
    worker = await stage.worker(agent, 12)
    for turn in range(12):
        await stage.admin.submit_task(agent, turn)
        delivery = await worker.delivery()
        racers = collections.deque(
            [
                ("completed", worker.report(delivery, complete=done())),
                ("canceled", stage.admin.cancel_task(delivery.task_id)),
                ("failed", worker.report(delivery, fail=failure(permanent=True))),
                ("rejected", worker.report(delivery, reject="no")),
            ]
        )
        racers.rotate(turn)
        results = await asyncio.gather(*(racer for _, racer in racers), return_exceptions=True)
        [winner] = [
            state
            for (state, _), result in zip(racers, results, strict=True)
            if not isinstance(result, errors.InvalidTransition)
        ]
        task = await stage.ended(delivery)
        assert (task.state, task.last_event) == (winner, 3)


async def test_final_outcome_cannot_be_written_by_a_worker_that_lost_its_lease(stage):
    context = await stage.context({"by": "nobody"})
    lost, first = await stage.working(context_id=context, write_output="replace")
    await lost.drop()
    heir = await stage.worker(first.agent_type)
    second = await heir.delivery()

    zombie = await stage.session(await stage.token(first.agent_type))
    for report in (
        {"progress": say("still here")},
        {"chunk": piece("a", "stale", last=True)},
        {"checkpoint": b"1"},
        {"complete": done({"by": "zombie"})},
        {"fail": failure(permanent=True)},
        {"reject": "no"},
        {"input_required": say("?")},
        {"auth_required": say("?")},
        {"release": True},
    ):
        with pytest.raises(errors.LeaseLost):
            await zombie.report(first, **report)

    await heir.report(second, complete=done({"by": "heir"}))
    events = await stage.events(first)
    assert [event.state for event in events] == ["submitted", "working", "submitted", "working", "completed"]
    written = await stage.admin.get_context(context)
    assert (written.version, written.data) == (2, {"by": "heir"})


async def test_bounded_readers_that_stop_do_not_hold_up_the_writer_and_catch_up(stage):
    worker, delivery = await stage.working()
    request = pb.WatchTaskRequest(task_id=delivery.task_id)
    # With no window growth, the transport takes in only a small part of the 12 MB below.
    channel = grpc.aio.insecure_channel(stage.broker.address, [("grpc.http2.bdp_probe", 0)])
    stub = TaskServiceStub(await stage.enter_async_context(channel))
    plain = stub.WatchTask(request, metadata=[("authorization", f"Bearer {stage.broker.admin_token}")])
    assert (await plain.read()).number == 1
    session = await stage.session()
    watch = await session.start("WatchTask", request)
    assert (await session.reply(watch, pb.TaskEvent)).number == 1
    session.reading.clear()

    chunk = {"artifact": {"artifact_id": "a", "parts": [{"raw": bytes(200_000)}]}}
    for _ in range(60):
        await worker.report(delivery, chunk=chunk)
    await worker.report(delivery, complete=done())
    assert (await stage.events(delivery))[-1].state == "completed"

    session.reading.set()
    assert [(await session.reply(watch, pb.TaskEvent)).number for _ in range(62)] == list(range(2, 64))
    assert await session.reply(watch, pb.TaskEvent) is None
    assert [(await plain.read()).number for _ in range(62)] == list(range(2, 64))
    assert await plain.read() is grpc.aio.EOF
