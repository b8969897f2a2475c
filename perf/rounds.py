"""Timing a round of runs, and summing rounds up."""

import asyncio
import statistics
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Protocol

from perf.usage import cpu_seconds

LONGEST_ROUND_SECONDS = 600


class Engine(Protocol):
    pids: dict[str, list[int]]
    """The processes of the "engine", the "database" and the "worker"."""

    async def run(self, count: int, in_flight: int) -> list[float]:
        """Each run's seconds. A wrong result raises."""


@dataclass(frozen=True)
class RunRound:
    """CPU is for one run."""

    per_second: float
    p50_ms: float
    p99_ms: float
    engine_cpu_us: float
    database_cpu_us: float
    worker_cpu_us: float
    client_cpu_us: float


async def time_round(engine: Engine, count: int, in_flight: int) -> RunRound:
    before = {part: cpu_seconds(pids) for part, pids in engine.pids.items()}
    client_cpu, started = time.process_time(), time.perf_counter()
    async with asyncio.timeout(LONGEST_ROUND_SECONDS):
        latencies = await engine.run(count, in_flight)
    seconds, client_cpu = time.perf_counter() - started, time.process_time() - client_cpu
    used = {part: cpu_seconds(pids) - before[part] for part, pids in engine.pids.items()}
    percentiles = statistics.quantiles(latencies, n=100, method="inclusive")
    return RunRound(
        per_second=count / seconds,
        p50_ms=percentiles[49] * 1e3,
        p99_ms=percentiles[98] * 1e3,
        client_cpu_us=client_cpu / count * 1e6,
        **{f"{part}_cpu_us": cpu / count * 1e6 for part, cpu in used.items()},
    )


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


def summary(rounds: Sequence[Any]) -> dict[str, float]:
    """The median of each field, and the range of `per_second`."""
    medians = {
        field.name: statistics.median(getattr(r, field.name) for r in rounds) for field in fields(rounds[0])
    }
    rates = [result.per_second for result in rounds]
    return {**medians, "slowest": min(rates), "fastest": max(rates)}
