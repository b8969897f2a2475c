"""Has a busy node start plain gRPC calls in groups.

grpc.aio accepts calls one at a time. Each would run on cold CPU caches, and have a commit almost to itself.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any

import grpc

from waypost_broker import lull

_BUSY_SHARE = 0.7
"""Of the time, on the CPU. A node that is less busy holds no call back."""
_SAMPLE_SECONDS = 0.1
_TICK_SECONDS = 0.003
_MOST_TICKS = 4

_Group = list[asyncio.Future[None]]


class Convoy(grpc.aio.ServerInterceptor):
    """A group starts when it is full, or when a tick has brought no new call."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._group: _Group = []
        self._is_busy = False
        self._sampled_at, self._cpu_seconds = time.monotonic(), time.thread_time()

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]],
        handler_call_details: grpc.HandlerCallDetails,
    ) -> Any:
        if (now := time.monotonic()) - self._sampled_at > _SAMPLE_SECONDS:
            cpu_seconds = time.thread_time()
            self._is_busy = cpu_seconds - self._cpu_seconds > _BUSY_SHARE * (now - self._sampled_at)
            self._sampled_at, self._cpu_seconds = now, cpu_seconds
        if self._is_busy:
            group = self._group
            group.append(start := self._loop.create_future())
            if len(group) >= lull.ENOUGH:
                self._start(group)
            elif len(group) == 1:
                self._loop.call_later(_TICK_SECONDS, self._tick, group, 1, 1)
            await start
        return await continuation(handler_call_details)

    def _tick(self, group: _Group, last_size: int, ticks: int) -> None:
        if group is self._group and len(group) > last_size and ticks < _MOST_TICKS:
            self._loop.call_later(_TICK_SECONDS, self._tick, group, len(group), ticks + 1)
        else:
            self._start(group)

    def _start(self, group: _Group) -> None:
        if group is self._group:
            self._group = []
            for start in group:
                if not start.cancelled():
                    start.set_result(None)
