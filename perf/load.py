"""Closed-loop load on a store of versioned documents, the same for Waypost and its peer."""

import asyncio
import statistics
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol

from perf.usage import cpu_seconds


class Target(Protocol):
    name: str
    pids: list[int]
    """The servers' processes. Their children count too."""

    async def write(self, number: int, version: int) -> None:
        """Store the version after `version`, or raise. Version 0 creates the document."""

    async def stored_versions(self) -> list[int]:
        """Each document's version, as read back from the server."""


@dataclass(frozen=True)
class Round:
    per_second: float
    p50_ms: float
    p99_ms: float
    server_cpu_us: float
    client_cpu_us: float


class Load:
    def __init__(self, target: Target, documents: int, in_flight: int) -> None:
        self.target = target
        self._versions = [0] * documents
        self._in_flight = in_flight
        self._next = 0

    async def run(self, writes: int) -> Round:
        """Documents are written in turn, so no two writes in flight are on the same one."""
        end, latencies = self._next + writes, []

        async def lane() -> None:
            while self._next < end:
                number = self._next % len(self._versions)
                self._next += 1
                sent = time.perf_counter()
                await self.target.write(number, self._versions[number])
                latencies.append(time.perf_counter() - sent)
                self._versions[number] += 1

        server_cpu, client_cpu, started = self._server_cpu(), time.process_time(), time.perf_counter()
        await _together(lane, self._in_flight)
        seconds = time.perf_counter() - started
        percentiles = statistics.quantiles(latencies, n=100)
        return Round(
            per_second=writes / seconds,
            p50_ms=percentiles[49] * 1e3,
            p99_ms=percentiles[98] * 1e3,
            server_cpu_us=(self._server_cpu() - server_cpu) / writes * 1e6,
            client_cpu_us=(time.process_time() - client_cpu) / writes * 1e6,
        )

    async def check_stored(self) -> None:
        if await self.target.stored_versions() != self._versions:
            raise RuntimeError(f"{self.target.name} does not hold the writes that it acknowledged")

    def _server_cpu(self) -> float:
        return cpu_seconds(self.target.pids)


async def _together(work: Callable[[], Awaitable[None]], count: int) -> None:
    await asyncio.gather(*(work() for _ in range(count)))
