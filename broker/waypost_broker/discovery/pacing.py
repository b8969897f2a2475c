"""Long loops that leave room for other requests.

A thread would not: while one computes in Python, the loop waits for the GIL after every SQLite row.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

T = TypeVar("T")

_SLICE_SECONDS = 0.002


class Pacer:
    def __init__(self) -> None:
        self._turn = asyncio.Lock()

    async def each(self, items: Iterable[T]) -> AsyncIterator[T]:
        pause_at = time.perf_counter() + _SLICE_SECONDS
        for item in items:
            yield item
            if time.perf_counter() > pause_at:
                await self.pause()
                pause_at = time.perf_counter() + _SLICE_SECONDS

    async def pause(self) -> None:
        """However many loops are under way, one of them goes on in each round of the event loop."""
        async with self._turn:
            await asyncio.sleep(0)
