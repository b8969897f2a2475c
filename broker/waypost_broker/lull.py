"""Tells when the event loop has run out of work, which is the time to send what it has gathered."""

import asyncio
import time
from collections.abc import Callable
from typing import NamedTuple

ENOUGH = 16
"""More in one batch would leave the database or the client idle for longer than it saves."""
_LONGEST_WAIT_SECONDS = 0.008
_EMPTY_TURN_SECONDS = 40e-6


class _Waiter(NamedTuple):
    over: asyncio.Future[None]
    gathered: Callable[[], int]
    until: float


class Lull:
    """A commit or a frame costs far more than an item in it. An idle node waits one turn, on no timer."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._waiters: list[_Waiter] = []
        self._turn_began = 0.0

    async def wait(self, gathered: Callable[[], int]) -> None:
        """Until the loop has nothing else to do, or enough has been gathered."""
        if gathered() >= ENOUGH:
            return
        now, over = time.perf_counter(), self._loop.create_future()
        if not self._waiters:
            self._turn_began = now
            self._loop.call_soon(self._look)
        self._waiters.append(_Waiter(over, gathered, now + _LONGEST_WAIT_SECONDS))
        await over

    def _look(self) -> None:
        """One callback for all waiters, or each would take the others' looking for work."""
        now = time.perf_counter()
        was_busy = now - self._turn_began > _EMPTY_TURN_SECONDS
        waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            if was_busy and now < waiter.until and waiter.gathered() < ENOUGH:
                self._waiters.append(waiter)
            elif not waiter.over.done():
                waiter.over.set_result(None)
        if self._waiters:
            self._loop.call_soon(self._look)
            self._turn_began = time.perf_counter()
