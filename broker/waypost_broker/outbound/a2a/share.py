"""Keeps the reading of one server's replies to a share of the node's time, however much it sends."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

_SHARE = 0.25
_BURST_SECONDS = 0.2

# Large replies are read off the loop, and must not fill the threads that the rest of the broker shares.
_threads = ThreadPoolExecutor(2, "a2a-parse")


class Share:
    """Threads alone would not do: while one computes in Python, the loop keeps waiting for the GIL."""

    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._rested_at = 0.0

    async def run(self, read: Callable[[], T], *, is_long: bool = False) -> T:
        async with self._turn:
            if (rest := self._rested_at - time.perf_counter() - _BURST_SECONDS) > 0:
                await asyncio.sleep(rest)
            if is_long:
                return await asyncio.wrap_future(_threads.submit(self._charged, read))
            return self._charged(read)

    def _charged(self, read: Callable[[], T]) -> T:
        start = time.perf_counter()
        try:
            return read()
        finally:
            self._rested_at = max(self._rested_at, start) + (time.perf_counter() - start) / _SHARE
