"""Load in a closed loop, for rates, and on a fixed schedule, for latency."""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass, field

Operation = Callable[[], Awaitable[object]]
"""One piece of work. A wrong result raises."""

_MOST_OPEN = 256
# uvloop rounds a shorter sleep down to none, and the loop would spin.
_TICK_SECONDS = 0.001


@dataclass(frozen=True)
class Pace:
    """With a `rate`, operations start on schedule whether or not the earlier ones have ended."""

    seconds: float
    in_flight: int = 0
    rate: float = 0


@dataclass
class Timings:
    latencies: list[float] = field(default_factory=list)
    delays: list[float] = field(default_factory=list)
    """How long after its scheduled time the generator came to each operation. Its latency includes that."""


async def drive(operation: Operation, pace: Pace) -> Timings:
    if pace.rate:
        return await _open_loop(operation, pace)
    return Timings(await closed_loop(lambda _: operation(), turns(pace), pace.in_flight))


def turns(pace: Pace) -> Iterator[int]:
    """Numbers until the time is up, and at least one for each lane. Threads may share it."""
    end = time.perf_counter() + pace.seconds
    return itertools.takewhile(lambda n: n < pace.in_flight or time.perf_counter() < end, itertools.count())


async def closed_loop(
    work: Callable[[int], Awaitable[object]], numbers: Iterable[int], in_flight: int
) -> list[float]:
    """The seconds that the work took on each number."""
    left, latencies = iter(numbers), []

    async def lane() -> None:
        for number in left:
            sent = time.perf_counter()
            await work(number)
            latencies.append(time.perf_counter() - sent)

    async with asyncio.TaskGroup() as lanes:
        for _ in range(in_flight):
            lanes.create_task(lane())
    return latencies


async def _open_loop(operation: Operation, pace: Pace) -> Timings:
    timings, room, started = Timings(), asyncio.Semaphore(_MOST_OPEN), time.perf_counter()

    async def send(due: float) -> None:
        timings.delays.append(time.perf_counter() - due)
        async with room:
            await operation()
        timings.latencies.append(time.perf_counter() - due)

    async with asyncio.TaskGroup() as sent:
        for number in range(max(round(pace.seconds * pace.rate), 1)):
            due = started + number / pace.rate
            while (early := due - time.perf_counter()) > 0:
                await asyncio.sleep(max(early, _TICK_SECONDS))
            sent.create_task(send(due))
        await asyncio.sleep(started + pace.seconds - time.perf_counter())
    return timings
