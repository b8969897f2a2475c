"""A busy node gathers work into batches, and never holds any of it for good."""

import asyncio

import pytest

from waypost_broker import lull
from waypost_broker.edges.grpc import convoy


@pytest.fixture
def clock(monkeypatch):
    """Stands still unless the test moves it."""

    class Clock:
        now = cpu = 0.0
        perf_counter = monotonic = staticmethod(lambda: Clock.now)
        thread_time = staticmethod(lambda: Clock.cpu)

    monkeypatch.setattr(lull, "time", Clock)
    monkeypatch.setattr(convoy, "time", Clock)
    return Clock


@pytest.mark.parametrize(
    ("turn_seconds", "items_a_turn", "turns"),
    [(0, 0, 1), (0.0001, 2, lull.ENOUGH // 2), (0.003, 0, 3)],
    ids=["an empty turn", "enough items", "the longest wait"],
)
async def test_a_lull_comes_with(clock, turn_seconds, items_a_turn, turns):
    loop, passed = asyncio.get_running_loop(), []

    def work():
        clock.now += turn_seconds
        passed.append(loop.call_soon(work))

    loop.call_soon(work)
    seen = []
    await lull.Lull().wait(lambda: seen.append(len(passed)) or len(passed) * items_a_turn)
    passed[-1].cancel()
    assert max(*seen, 1) in (turns - 1, turns)
    assert len(passed) <= turns + 2


async def started_after_a_turn(clock, busy_share, calls):
    interceptor, started = convoy.Convoy(), []
    clock.now, clock.cpu = 1, busy_share

    async def start(number):
        started.append(number)

    tasks = [asyncio.create_task(interceptor.intercept_service(start, number)) for number in range(calls)]
    await asyncio.sleep(0)
    at_once = len(started)
    await asyncio.gather(*tasks)
    assert sorted(started) == list(range(calls))
    return at_once


async def test_only_a_busy_node_holds_plain_calls_and_a_group_that_never_fills_still_starts(clock):
    assert await started_after_a_turn(clock, 0.3, 3) == 3
    clock.now = clock.cpu = 0
    assert await started_after_a_turn(clock, 0.9, 3) == 0
