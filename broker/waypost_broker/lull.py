"""Tells when the event loop has run out of work, which is the time to send what it has gathered."""

import asyncio
import time
from collections.abc import Callable

_EMPTY_TURN_SECONDS = 40e-6
_QUIET_SECONDS = 0.0
_LONGEST_WAIT_SECONDS = 0.008
_ENOUGH = 22


class Lull:
    """A commit or a frame costs far more than an item in it. An idle node waits for no timer."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._waiters: list[tuple[asyncio.Future[None], Callable[[], int], float]] = []
        self._turn_began = self._busy_until = 0.0

    async def wait(self, gathered: Callable[[], int]) -> None:
        """Until the loop has a turn with nothing to do, or enough has been gathered."""
        if gathered() >= _ENOUGH:
            return
        now = time.perf_counter()
        if not self._waiters:
            self._turn_began = self._busy_until = now
            self._loop.call_soon(self._look)
        self._waiters.append((over := self._loop.create_future(), gathered, now + _LONGEST_WAIT_SECONDS))
        await over

    def _look(self) -> None:
        now = time.perf_counter()
        if now - self._turn_began > _EMPTY_TURN_SECONDS:
            self._busy_until = now
        is_idle = now - self._busy_until > _QUIET_SECONDS
        waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            over, gathered, until = waiter
            if not (is_idle or now > until or gathered() >= _ENOUGH):
                self._waiters.append(waiter)
            elif not over.done():
                over.set_result(None)
        if self._waiters:
            self._loop.call_soon(self._look)
            self._turn_began = time.perf_counter()
