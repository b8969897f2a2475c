"""Delivery to many watchers of one task, and among many open watches, with the memory that they hold."""

import asyncio
import contextlib
import itertools
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine
from dataclasses import replace
from typing import Any

import waypost
from perf.broker import Waypost, running_waypost
from perf.documents import Document
from perf.load import Pace, Timings, closed_loop, drive
from perf.options import Options
from perf.rounds import LONGEST_ROUND_SECONDS, Row, Side, latencies
from perf.usage import resident_megabytes
from scripts.postgres import Postgres

_SESSIONS = 10
_WRITES_A_SECOND = 500
_SHARED_EVENTS_A_SECOND = 5
# A delivery on a connection of its own shares no frame, and costs both ends several times as much.
_APART_EVENTS_A_SECOND = 2
_AT_ONCE = 64
_SPEAKER = "speaker"


class _Deliveries:
    """When each watcher of one subject got each of its items."""

    def __init__(self, watchers: int) -> None:
        self._watchers = watchers
        self._awaited: dict[int, tuple[list[float], asyncio.Event]] = {}

    async def times_of(self, number: int, sending: Awaitable[object]) -> list[float]:
        times, everyone = self._awaited[number] = [], asyncio.Event()
        await sending
        await everyone.wait()
        del self._awaited[number]
        return times

    def note(self, number: int) -> None:
        times, everyone = self._awaited[number]
        times.append(time.perf_counter())
        if len(times) == self._watchers:
            everyone.set()

    async def follow(self, watch: AsyncGenerator[int, None], last: int) -> None:
        async with contextlib.aclosing(watch):
            async for number in watch:
                if number != (last := last + 1):
                    raise RuntimeError(f"a watcher got item {number} in place of {last}")
                self.note(number)
        raise RuntimeError(f"a watch ended after item {last}")


class _Watches:
    """They stay open to the end, or a later case would reuse their memory and seem to need none."""

    def __init__(self, system: Waypost, stack: contextlib.AsyncExitStack, group: asyncio.TaskGroup) -> None:
        self._system = system
        self._stack = stack
        self._group = group
        self._following: list[asyncio.Task[None]] = []

    def clients(self, count: int) -> list[waypost.Client]:
        """Each connects at its first watch."""
        clients = [self._system.broker.client(key=self._system.key) for _ in range(count)]
        self._stack.push_async_callback(closed_loop, lambda n: clients[n].close(), range(count), _AT_ONCE)
        return clients

    async def open(self, count: int, open_one: Callable[[int], Awaitable[None]]) -> Row:
        before = resident_megabytes(self._system.broker.pid)
        async with asyncio.timeout(LONGEST_ROUND_SECONDS):
            await closed_loop(open_one, range(count), _AT_ONCE)
        return {"kb_per_watch": (resident_megabytes(self._system.broker.pid) - before) * 1e3 / count}

    def keep(self, following: Coroutine[Any, Any, None]) -> None:
        self._following.append(self._group.create_task(following))

    def close(self) -> None:
        for following in self._following:
            following.cancel()


async def measure_fanout(options: Options) -> dict[str, Any]:
    many, crowd = f"{options.watches:,} contexts, a watch each", f"One task, {options.watchers:,} watchers"
    shared, apart = f"{crowd} on {_SESSIONS} connections", f"{crowd} on a connection each"
    with Postgres() as postgres:
        async with running_waypost(postgres) as system, contextlib.AsyncExitStack() as stack:
            speaker = await stack.enter_async_context(_speaker(system))
            async with asyncio.TaskGroup() as group:
                watches = _Watches(system, stack, group)
                rows = {many: await _on_contexts(system, watches, options)}
                for name, connections, rate in (
                    (shared, _SESSIONS, _SHARED_EVENTS_A_SECOND),
                    (apart, options.watchers, _APART_EVENTS_A_SECOND),
                ):
                    await system.client.submit_task(_SPEAKER, message="Speak.")
                    rows[name] = await _on_task(
                        system, watches, await speaker.get(), connections, rate, options
                    )
                watches.close()
    figures = {"fanout_p99_ms": rows[shared]["p99_ms"], "kb_per_watch": rows[many]["kb_per_watch"]}
    return {"fanout": rows, "figures": figures}


@contextlib.asynccontextmanager
async def _speaker(system: Waypost) -> AsyncGenerator[asyncio.Queue[waypost.Task], None]:
    """An agent that hands over its tasks, and keeps them working."""
    tasks: asyncio.Queue[waypost.Task] = asyncio.Queue()
    agent, finished = system.broker.agent(_SPEAKER, concurrency=2), asyncio.Event()

    @agent.handler
    async def hold(task: waypost.Task) -> None:
        tasks.put_nowait(task)
        await finished.wait()

    async with agent:
        try:
            yield tasks
        finally:
            finished.set()


async def _on_contexts(system: Waypost, watches: _Watches, options: Options) -> Row:
    documents, clients = await system.create_documents(options.watches), watches.clients(_SESSIONS)
    names = list(documents.versions)
    deliveries = {name: _Deliveries(1) for name in names}

    async def open_one(place: int) -> None:
        watch = _numbers(clients[place % _SESSIONS].watch_context(names[place]), "version")
        watches.keep(deliveries[names[place]].follow(watch, await anext(watch)))

    async def write(name: str, version: int, data: Document) -> None:
        await deliveries[name].times_of(version + 1, system.replace(name, version, data))

    memory = await watches.open(len(names), open_one)
    rows = await latencies({"": Side.of(system.pids, documents.writer(write))}, _WRITES_A_SECOND, options)
    await system.check_documents(documents, options.read_back)
    return rows[""] | memory


async def _on_task(
    system: Waypost, watches: _Watches, task: waypost.Task, connections: int, rate: float, options: Options
) -> Row:
    """An operation is one event reaching one watcher, timed from when the event was due to be sent."""
    clients, deliveries = watches.clients(connections), _Deliveries(options.watchers)
    working, numbers = 2, itertools.count(3)

    async def open_one(place: int) -> None:
        watch = _numbers(clients[place % connections].watch_task(task.task_id, after=working - 1), "number")
        watches.keep(deliveries.follow(watch, await anext(watch)))

    async def run(pace: Pace) -> Timings:
        waits: list[list[float]] = []

        async def report() -> None:
            own: list[float] = []
            waits.append(own)
            sent, number = time.perf_counter(), next(numbers)
            own += (at - sent for at in await deliveries.times_of(number, task.progress(f"step {number}")))

        delays = (await drive(report, replace(pace, rate=rate))).delays
        return Timings(
            [delay + wait for delay, own in zip(delays, waits, strict=True) for wait in own], delays
        )

    memory = await watches.open(options.watchers, open_one)
    rows = await latencies({"": Side(system.pids, run)}, rate * options.watchers, options, 1)
    row = rows[""] | memory
    # An event's deliveries come all at once, so the slower end sets their latency even if it is mostly idle.
    if row["client_cpu_us"] > row["server_cpu_us"] and not row["generator_limit"]:
        row["generator_limit"] = f"took more CPU than the server, {row['client_cpu_us']:.0f} µs a delivery"
    return row


async def _numbers(watch: AsyncGenerator[Any, None], field: str) -> AsyncGenerator[int, None]:
    async with contextlib.aclosing(watch):
        async for item in watch:
            yield getattr(item, field)
