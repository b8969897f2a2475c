"""The turnstile alone, with a clock and a database backlog that the test sets."""

import asyncio
from types import SimpleNamespace

import pytest

from tests.tasks.support import until
from waypost.errors import Overloaded
from waypost.v1.tasks_pb2 import SubmitTaskRequest
from waypost_broker.api import METHODS
from waypost_broker.config import Limits
from waypost_broker.gate import turnstile
from waypost_broker.gate.call import Caller, arrive

PATIENCE, SHORTEST_FULL_LINE = 0.5, 256
BY_NAME = {method.name: method for method in METHODS.values()}


class Hall:
    """Its database starts out held up."""

    def __init__(self, clock, **limits):
        self.clock, self.backlog = clock, 10**6
        self.started, self.refused, self.calls = [], [], []
        self._turnstile = turnstile.Turnstile(lambda: self.backlog, Limits(queue_seconds=PATIENCE, **limits))

    async def come(self, *labels, tenant="a", method="SubmitTask", size=0, arrival=None):
        async def call(label):
            caller, request = Caller(tenant, "user:ada", frozenset()), SubmitTaskRequest(input=bytes(size))
            try:
                if turn := self._turnstile.enter(caller, BY_NAME[method], request, arrival or arrive("grpc")):
                    await turn
                self.started.append(label)
            except Overloaded:
                self.refused.append(label)

        self.calls += (asyncio.create_task(call(label)) for label in labels)
        await asyncio.sleep(0)

    async def drain(self):
        self.backlog = 0
        await until(lambda: all(call.done() for call in self.calls))


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1000.0)
    clock.monotonic = lambda: clock.now
    monkeypatch.setattr(turnstile, "time", clock)
    return clock


async def test_tenants_take_turns_and_urgent_calls_go_before_their_own_tenants_new_ones(clock):
    hall = Hall(clock)
    await hall.come("a1", "a2", "a3")
    await hall.come("b1", "b2", tenant="b")
    await hall.come("report1", "report2", method="ReportTask")
    assert not hall.started
    await hall.drain()
    assert hall.started == ["report1", "b1", "report2", "b2", "a1", "a2", "a3"]


async def test_a_flood_of_cancels_leaves_its_tenants_new_calls_both_room_and_turns(clock):
    hall = Hall(clock, queued_calls=100)
    await hall.come(*range(100), method="CancelTask")
    await hall.come("new1", "new2")
    await hall.come(*range(100, 200), method="CancelTask")
    await hall.drain()
    assert hall.started == [*range(7), "new1", *range(7, 14), "new2", *range(14, 98)]


async def test_a_call_never_starts_before_one_that_came_earlier(clock):
    hall = Hall(clock)
    await hall.come(*range(200))
    hall.backlog = 0
    # One in every turn of the loop, so some come between a waiter being let in and its waking.
    number = 200
    while len(hall.started) < 300:
        await hall.come(number)
        number += 1
    await hall.drain()
    assert hall.started == list(range(number))


async def test_a_full_room_loses_the_newest_calls_of_the_longest_line(clock):
    hall = Hall(clock, queued_calls=10)
    await hall.come(*range(12))
    await hall.come("large", tenant="b", size=40_000)
    await hall.come("cancel", method="CancelTask")
    await hall.drain()
    assert hall.refused == [10, 11, 9, 8, 7, 6]
    assert hall.started == ["cancel", "large", *range(6)]


async def test_a_late_line_closes_and_is_then_kept_short_for_a_while(clock):
    hall = Hall(clock)
    await hall.come("first")
    clock.now += 1.1 * PATIENCE
    await hall.come("late")
    await hall.come("report", method="ReportTask")
    await hall.come("other", tenant="b")
    await hall.drain()
    assert hall.refused == ["late"]

    async def accepted_of_a_burst():
        hall.backlog, hall.started = 10**6, []
        await hall.come(*range(1000))
        await hall.drain()
        return hall.started

    # None of these is old, so only the line's length can refuse them.
    assert await accepted_of_a_burst() == list(range(SHORTEST_FULL_LINE))
    clock.now += 2.1
    assert await accepted_of_a_burst() == list(range(1000))


async def test_a_full_line_holds_what_the_node_lately_started_within_its_patience(clock):
    hall = Hall(clock)
    await hall.come("sets the start of the count")
    await hall.drain()
    await hall.come(*range(900))
    await hall.drain()
    hall.backlog = 10**6
    await hall.come("first")
    clock.now += 1.5 * PATIENCE
    await hall.come("late")
    await hall.drain()

    hall.backlog, hall.started = 10**6, []
    await hall.come(*range(1000))
    await hall.drain()
    # Up to a turn's share of the 900 started at once, and those are not counted.
    assert (900 - 64) // 1.5 <= len(hall.started) <= 901 / 1.5


async def test_no_call_waits_for_ever_and_one_that_gave_up_holds_up_nobody(clock):
    hall = Hall(clock)
    await hall.come("gives up", "waits")
    await hall.come("report", method="ReportTask")
    hall.calls[0].cancel()
    clock.now += 10.1
    await until(lambda: len(hall.refused) == 2)
    await hall.come("next")
    await hall.drain()
    assert (sorted(hall.refused), hall.started) == (["report", "waits"], ["next"])


async def test_a_request_of_several_calls_waits_only_for_its_first(clock):
    hall, request = Hall(clock), arrive("mcp")
    await hall.come("first", arrival=request)
    assert not hall.started
    await hall.drain()
    hall.backlog = 10**6
    await hall.come("another request", arrival=arrive("mcp"))
    await hall.come("second", arrival=request)
    assert hall.started == ["first", "second"]
    await hall.drain()
