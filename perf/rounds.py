"""Sides take turns on the same work, and each one's rounds are summed up in a row."""

import asyncio
import gc
import math
import statistics
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, TypeVar

from perf.load import Operation, Pace, Timings, drive
from perf.options import Options
from perf.usage import cpu_seconds

T = TypeVar("T")
Row = dict[str, Any]
Rows = dict[str, Row]
Pids = dict[str, list[int]]
"""The processes of the "engine", and of any "database" and "worker". Their children count too."""

LONGEST_ROUND_SECONDS = 600

_PARTS = ("engine", "database", "worker")
_BUSY_CORE = 0.85
_QUIET_CORE = 0.2
# Timers are a millisecond apart, so a generator that keeps up can be this late.
_PUNCTUAL_MS = 2
_HELD_SHARE = 0.95


@dataclass(frozen=True)
class Side:
    pids: Pids
    run: Callable[[Pace], Awaitable[Timings]]

    @classmethod
    def of(cls, pids: Pids, operation: Operation) -> Self:
        return cls(pids, partial(drive, operation))


async def rates(sides: Mapping[str, Side], options: Options, length: float = 1) -> Rows:
    """In a closed loop. `length` scales a turn."""
    pace = Pace(options.seconds * length, options.in_flight)
    return await take_turns({name: (side, pace) for name, side in sides.items()}, options)


async def latencies(sides: Mapping[str, Side], rate: float, options: Options, length: float = 0.75) -> Rows:
    """At a fixed rate."""
    pace = Pace(options.seconds * length, rate=rate)
    return await take_turns({name: (side, pace) for name, side in sides.items()}, options)


async def take_turns(cases: Mapping[str, tuple[Side, Pace]], options: Options) -> Rows:
    rounds: dict[str, list[Row]] = {name: [] for name in cases}
    if not options.quick:
        for side, pace in cases.values():
            await time_round(side, replace(pace, seconds=pace.seconds / 4))
    for _ in range(options.rounds):
        for name, (side, pace) in cases.items():
            rounds[name].append(await time_round(side, pace))
    return {name: _judged(summary(rounds[name]), pace) for name, (_, pace) in cases.items()}


async def time_round(side: Side, pace: Pace, settle: bool = True) -> Row:
    """CPU is for one operation. The server's is the engine's and the database's."""
    # Or the generator would pause to look through all that it has gathered so far.
    gc.freeze()
    pids = {part: side.pids.get(part, []) for part in _PARTS}
    before = {part: cpu_seconds(pids[part]) for part in _PARTS}
    client_cpu, started = time.process_time(), time.perf_counter()
    async with asyncio.timeout(LONGEST_ROUND_SECONDS):
        timings = await side.run(pace)
    seconds, client_cpu = time.perf_counter() - started, time.process_time() - client_cpu
    if settle:
        await _settle(pids["engine"] + pids["database"], pace.seconds / 2)
    count = len(timings.latencies)
    used = {f"{part}_cpu_us": (cpu_seconds(pids[part]) - before[part]) / count * 1e6 for part in _PARTS}
    return {
        "operations": count,
        "per_second": count / seconds,
        "p50_ms": quantile(timings.latencies, 0.5) * 1e3,
        "p99_ms": quantile(timings.latencies, 0.99) * 1e3,
        "server_cpu_us": used["engine_cpu_us"] + used["database_cpu_us"],
        **used,
        "client_cpu_us": client_cpu / count * 1e6,
        "client_core_share": client_cpu / seconds,
        **({"send_delay_p99_ms": quantile(timings.delays, 0.99) * 1e3} if timings.delays else {}),
    }


def summary(rounds: Sequence[Row]) -> Row:
    """The median of each figure, and under "range" its least and greatest."""
    figures = {key: [result[key] for result in rounds] for key in rounds[0]}
    medians = {key: statistics.median(values) for key, values in figures.items()}
    return {**medians, "range": {key: [min(values), max(values)] for key, values in figures.items()}}


def per_unit(row: Row, units: float) -> Row:
    """The rate and CPU of one of an operation's nodes, events or kilobytes."""
    factors = {key: 1 / units for key in row if key.endswith("_cpu_us")} | {"per_second": units}
    ranges = {key: [end * factor for end in row["range"][key]] for key, factor in factors.items()}
    return (
        row | {key: row[key] * factor for key, factor in factors.items()} | {"range": row["range"] | ranges}
    )


def ratio(rows: Rows, name: str, other: str, figure: str = "per_second") -> float:
    return float(rows[name][figure] / rows[other][figure])


def quantile(values: Sequence[float], fraction: float) -> float:
    return sorted(values)[math.ceil(fraction * len(values)) - 1]


def spread(items: Sequence[T], count: int) -> Sequence[T]:
    """At most `count` of the items, evenly apart."""
    return items[:: max(math.ceil(len(items) / count), 1)]


async def _settle(pids: list[int], longest: float) -> None:
    """What a side leaves running, such as a vacuum, is its own cost and must not slow the next side."""
    window, used = longest / 20, cpu_seconds(pids)
    for _ in range(20):
        await asyncio.sleep(window)
        before, used = used, cpu_seconds(pids)
        if used - before < _QUIET_CORE * window:
            return


def _judged(row: Row, pace: Pace) -> Row:
    limit = None
    if row["client_core_share"] > _BUSY_CORE:
        limit = f"used {row['client_core_share']:.0%} of a core"
    elif pace.rate and row["send_delay_p99_ms"] > max(_PUNCTUAL_MS, row["p99_ms"] / 2):
        limit = f"fell {row['send_delay_p99_ms']:.1f} ms behind at p99"
    if pace.rate:
        load = {"offered_per_second": pace.rate, "held": row["per_second"] > _HELD_SHARE * pace.rate}
    else:
        load = {"in_flight": pace.in_flight}
    return {**row, **load, "generator_limit": limit}
