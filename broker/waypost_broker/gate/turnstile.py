"""Lets calls start no faster than the node finishes them: a few in each turn of the event loop.

The rest wait here, where they cost nothing, and where tenants can take turns. No call holds a place once it
has started, so one that waits for an agent or a person keeps nobody out.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from waypost.errors import Overloaded
from waypost_broker import metrics
from waypost_broker.api import Method
from waypost_broker.cache import BoundedCache
from waypost_broker.config import Limits
from waypost_broker.gate.call import Arrival, Caller
from waypost_broker.logs import log

_URGENT = frozenset(
    {
        *("ReportTask", "ResumeTask", "CancelTask", "CancelRun", "CancelNode"),
        *("Approve", "Reject", "DeliverDecision", "ResolveToolCall", "CreateTaskToken", "FetchSecret"),
        *("Freeze", "RevokeCredential", "UpdateTenant"),
    }
)
"""They finish work that was accepted, or are how an operator stops a flood."""
_URGENT_IN_A_ROW = 7
"""Then a new call has a turn. Anyone with a credential can send urgent calls that finish nothing."""
_COMPOUND_EDGES = ("a2a", "mcp")
"""One of their requests makes several calls, and must not be refused after the first has had its effect."""
_REQUESTS_REMEMBERED = 20_000
_FEWEST_IN_A_TURN, _MOST_IN_A_TURN = 16, 64
"""Fewer would make for small commits, and leave too little to share between tenants."""
_LONG_TURN_SECONDS = 0.005
_STORE_BACKLOG = 1024
"""Two full batches. More would not keep the database any busier."""
_STORE_POLL_SECONDS = 0.002
_BYTES_OF_A_PLACE = 2**14
_LONGEST_WAIT_SECONDS = 10
_WARNING_SECONDS = 10
_OVERLOAD_LASTS_SECONDS = 2
_SHORTEST_FULL_LINE = 256


class _Waiter(NamedTuple):
    turn: asyncio.Future[None]
    since: float
    places: int


class _Line:
    """One tenant's waiting calls."""

    def __init__(self) -> None:
        self.urgent: deque[_Waiter] = deque()
        self.new: deque[_Waiter] = deque()
        self.places = 0
        self._urgent_in_a_row = 0

    def pop_next(self) -> _Waiter:
        if self.urgent and not (self.new and self._urgent_in_a_row >= _URGENT_IN_A_ROW):
            self._urgent_in_a_row += 1
            return self.urgent.popleft()
        self._urgent_in_a_row = 0
        return self.new.popleft()

    def pop_last(self) -> _Waiter:
        """The one that would start last."""
        return (self.urgent if len(self.urgent) > _URGENT_IN_A_ROW * len(self.new) else self.new).pop()


class Turnstile:
    def __init__(self, store_backlog: Callable[[], int], limits: Limits) -> None:
        self._store_backlog = store_backlog
        self._max_backlog = min(_STORE_BACKLOG, max(1, limits.pending_changes // 2))
        self._max_places = limits.queued_calls
        self._patience = limits.queue_seconds
        self._loop = asyncio.get_running_loop()
        self._lines: dict[str, _Line] = {}
        """In the order of their next turns."""
        self._places = 0
        self._share = self._left = _MOST_IN_A_TURN
        self._refused = 0
        self._has_let_in = False
        """Those calls have yet to wake, and a later one must not start before them."""
        self._turn_began: float | None = None
        self._under_way: BoundedCache[str, bool] = BoundedCache(_REQUESTS_REMEMBERED)
        self._warned_at = -float(_WARNING_SECONDS)
        self._overloaded_until = self._counted_from = 0.0
        self._let_in_since = 0
        self._full_line = _SHORTEST_FULL_LINE
        """As many calls as were lately let in within `queue_seconds`."""

    def is_closed_to(self, caller: Caller, method: Method) -> bool:
        """Whether the tenant's new calls already wait for too long, or under overload would.

        Age alone would let a burst fill the line before its first call is old, and all of it would be late.
        """
        if not self._lines or method.name in _URGENT:
            return False
        line = self._lines.get(_line_name(caller, method))
        if not (line and line.new):
            return False
        now = time.monotonic()
        is_full = now < self._overloaded_until and len(line.new) >= self._full_line
        if is_closed := is_full or now - line.new[0].since > self._patience:
            self._overloaded_until = now + _OVERLOAD_LASTS_SECONDS
        return is_closed

    def enter(
        self, caller: Caller, method: Method, request: Any, arrival: Arrival
    ) -> asyncio.Future[None] | None:
        """None if the call may start now, or else its turn. Both can raise Overloaded."""
        if arrival.edge.startswith(_COMPOUND_EDGES):
            if self._under_way.get(arrival.trace_id):
                return None
            self._under_way.put(arrival.trace_id, True)
        if self._turn_began is None:
            self._turn_began = time.monotonic()
            self._loop.call_soon(self._next_turn)
        is_first = not (self._lines or self._has_let_in)
        if is_first and self._left and self._store_backlog() < self._max_backlog:
            self._left -= 1
            return None
        if self.is_closed_to(caller, method):
            self._refused += 1
            raise self.refusal()
        name = _line_name(caller, method)
        line = self._lines.get(name) or self._lines.setdefault(name, _Line())
        places = min(self._max_places, 1 + request.ByteSize() // _BYTES_OF_A_PLACE)
        waiter = _Waiter(self._loop.create_future(), time.monotonic(), places)
        (line.urgent if method.name in _URGENT else line.new).append(waiter)
        line.places += places
        self._places += places
        while self._places > self._max_places:
            self._push_out()
        return waiter.turn

    def refusal(self) -> Overloaded:
        if (now := time.monotonic()) - self._warned_at >= _WARNING_SECONDS:
            self._warned_at = now
            busiest = max(self._lines, key=lambda name: self._lines[name].places, default="")
            log.warning("overloaded", queued_calls=self._places, busiest_tenant=busiest)
        return Overloaded(
            "The broker is overloaded, and did not start this call. Try again later.",
            retry_after_seconds=2 * self._patience,
        )

    def _push_out(self) -> None:
        """The newest call of the tenant that has the most waiting, so that it cannot fill the room alone."""
        name, line = max(self._lines.items(), key=lambda entry: entry[1].places)
        self._settle(name, line, line.pop_last(), self.refusal())

    def _next_turn(self) -> None:
        """A long turn keeps the sockets unread, and then calls would queue there, unseen and in no order."""
        now = time.monotonic()
        if now - (self._turn_began or now) > _LONG_TURN_SECONDS:
            self._share = max(_FEWEST_IN_A_TURN, self._share * 3 // 4)
        else:
            self._share = min(_MOST_IN_A_TURN, self._share + 1)
        # Outside a session a refusal is costly, and enough of them would leave no time for any work.
        self._left = allowed = self._share + self._refused // 2
        self._refused, self._turn_began, self._has_let_in = 0, None, False
        if self._lines:
            self._let_in(now)
            metrics.QUEUED_CALLS.set(self._places)
            if self._left < allowed:
                self._turn_began, self._has_let_in = now, True
                self._loop.call_soon(self._next_turn)
            else:
                self._turn_began = now + _STORE_POLL_SECONDS
                self._loop.call_later(_STORE_POLL_SECONDS, self._next_turn)

    def _let_in(self, now: float) -> None:
        for name, line in list(self._lines.items()):
            for waiting in (line.urgent, line.new):
                while waiting and now - waiting[0].since > max(_LONGEST_WAIT_SECONDS, self._patience):
                    self._settle(name, line, waiting.popleft(), self.refusal())
        room = self._max_backlog - self._store_backlog()
        while self._left and self._lines and room > 0:
            name = next(iter(self._lines))
            line = self._lines[name] = self._lines.pop(name)
            self._settle(name, line, line.pop_next())
            self._left, room = self._left - 1, room - 1
            self._let_in_since += 1
        if (elapsed := now - self._counted_from) > self._patience:
            self._full_line = max(_SHORTEST_FULL_LINE, round(self._let_in_since * self._patience / elapsed))
            self._counted_from, self._let_in_since = now, 0

    def _settle(self, name: str, line: _Line, waiter: _Waiter, refusal: Overloaded | None = None) -> None:
        line.places -= waiter.places
        self._places -= waiter.places
        if not line.places:
            del self._lines[name]
        if waiter.turn.cancelled():
            return
        if refusal:
            waiter.turn.set_exception(refusal)
        else:
            waiter.turn.set_result(None)


def _line_name(caller: Caller, method: Method) -> str:
    """Anyone can make a public call, so those must not count against the default tenant."""
    return "" if method.is_public else caller.tenant
