"""Finds the rate that a broker sustains, then offers a multiple of it whatever the broker answers.

python -m perf.overload --work task
"""

import argparse
import asyncio
import contextlib
import json
import resource
import statistics
import time
from collections.abc import Sequence
from typing import Any

import uvloop

from perf.child import running_child
from perf.flood import (
    DEADLINE_SECONDS,
    WORKER,
    Generator,
    GrpcGenerator,
    RestGenerator,
    SessionGenerator,
    Tally,
    Work,
)
from perf.usage import cpu_seconds, resident_megabytes
from perf.workload import SCHEMA, SCHEMA_NAME, document
from scripts.postgres import Postgres
from waypost.testing import Broker

_GENERATORS = {"session": SessionGenerator, "grpc": GrpcGenerator, "rest": RestGenerator}
_CONNECTIONS = 8
_IN_FLIGHT = (64, 256, 1024)
_TICK_SECONDS = 0.02
_QUIET_PER_SECOND = 20
_MEMORY_SAMPLES = 10
# Full-size caches would take minutes to fill, and that would look like growth.
_CONFIG = {"limits": {"cache_bytes": 2**22, "context_calls_per_second": 1e9}}


def _new_tally(generators: Sequence[Generator]) -> Tally:
    tally = Tally()
    for generator in generators:
        generator.tally = tally
    return tally


async def _drain(generators: Sequence[Generator]) -> None:
    async with asyncio.timeout(120):
        while any(generator.unanswered for generator in generators):
            await asyncio.sleep(0.05)


async def _closed_loop(
    generators: Sequence[Generator], in_flight: int, seconds: float, pid: int
) -> tuple[float, float]:
    """The rate, and the broker's CPU seconds for each call."""
    for generator in generators:
        generator.on_reply = generator.offer
        for _ in range(in_flight // len(generators)):
            generator.offer()
    await asyncio.sleep(seconds / 4)
    tally, started, cpu = _new_tally(generators), time.perf_counter(), cpu_seconds([pid])
    await asyncio.sleep(seconds)
    done = tally.outcomes["OK"]
    result = done / (time.perf_counter() - started), (cpu_seconds([pid]) - cpu) / max(1, done)
    for generator in generators:
        generator.on_reply = None
    await _drain(generators)
    return result


async def _open_loop(generator: Generator, per_second: float, seconds: float) -> None:
    started, sent = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - started) < seconds:
        while sent < elapsed * per_second:
            generator.offer(started + sent / per_second)
            sent += 1
        await asyncio.sleep(_TICK_SECONDS)


def _milliseconds(seconds: list[float]) -> dict[str, float]:
    if len(seconds) < 2:
        return {}
    percentiles = statistics.quantiles(seconds, n=100, method="inclusive")
    return {"p50": round(percentiles[49] * 1e3, 1), "p99": round(percentiles[98] * 1e3, 1)}


async def _tenant(stack: contextlib.AsyncExitStack, broker: Broker, name: str, work: str) -> Work:
    async with broker.client() as operator:
        await operator.create_tenant(name)
        token = (await operator.create_tenant_token(name, "user:boss")).token
    async with broker.client(token=token) as admin:
        await admin.register_schema(SCHEMA)
        await admin.register_agent(WORKER)
        context = await admin.create_context(SCHEMA_NAME, document(0, 0))
        own = (await admin.create_token("agent-token", WORKER)).token
    if work == "write":
        return Work.write(token)
    settings = {"agent_type": WORKER, "address": broker.address, "token": own, "concurrency": 2048}
    await stack.enter_async_context(running_child("perf.worker", **settings))
    return Work.task(token, context.context_id)


async def measure(options: argparse.Namespace) -> dict[str, Any]:
    async with contextlib.AsyncExitStack() as stack:
        url = stack.enter_context(Postgres()).new_database() if options.store == "postgres" else None
        broker = stack.enter_context(Broker(config=_CONFIG, database_url=url))
        busy_work, quiet_work = [
            await _tenant(stack, broker, name, options.work) for name in ("busy", "quiet")
        ]
        quiet, *busy = [
            await stack.enter_async_context(_GENERATORS[options.edge](broker, work))
            for work in (quiet_work, *[busy_work] * _CONNECTIONS)
        ]
        rates = {
            count: await _closed_loop(busy, count, options.seconds / 4, broker.pid) for count in _IN_FLIGHT
        }
        (peak, peak_cpu), settling = max(rates.values()), options.seconds / 4
        lasting = settling + options.seconds
        offering = asyncio.gather(
            _open_loop(quiet, _QUIET_PER_SECOND, lasting),
            *(_open_loop(each, options.factor * peak / _CONNECTIONS, lasting) for each in busy),
        )
        await asyncio.sleep(settling)
        tally, started, cpu, memory = _new_tally(busy), time.perf_counter(), cpu_seconds([broker.pid]), []
        for _ in range(_MEMORY_SAMPLES):
            memory.append(round(resident_megabytes(broker.pid)))
            await asyncio.sleep(options.seconds / _MEMORY_SAMPLES)
        seconds, cpu = time.perf_counter() - started, cpu_seconds([broker.pid]) - cpu
        _new_tally(busy)
        await offering
        await _drain([quiet, *busy])
        return {
            "settings": vars(options) | {"deadline_seconds": DEADLINE_SECONDS},
            "sustained_per_second": {count: round(rate) for count, (rate, _) in rates.items()},
            "offered_per_second": round(tally.offered / seconds),
            "useful_per_second": round(tally.outcomes["OK"] / seconds),
            "useful_share_of_peak": round(tally.outcomes["OK"] / seconds / peak, 3),
            "outcomes": tally.outcomes,
            "useful_ms": _milliseconds(tally.useful_seconds),
            "refusal_ms": _milliseconds(tally.refusal_seconds),
            "broker_cores": round(cpu / seconds, 2),
            "broker_cpu_us_per_useful_call": {
                "peak": round(peak_cpu * 1e6),
                "overloaded": round(cpu / max(1, tally.outcomes["OK"]) * 1e6),
            },
            "broker_megabytes": memory,
            "quiet_success": round(quiet.tally.outcomes["OK"] / quiet.tally.offered, 4),
            "quiet_outcomes": quiet.tally.outcomes,
            "quiet_ms": _milliseconds(quiet.tally.useful_seconds),
        }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m perf.overload", description=__doc__)
    parser.add_argument("--work", choices=("task", "write"), default="task")
    parser.add_argument("--edge", choices=_GENERATORS, default="session")
    parser.add_argument("--store", choices=("postgres", "sqlite"), default="postgres")
    parser.add_argument("--seconds", type=float, default=30, help="How long the overload is measured.")
    parser.add_argument("--factor", type=float, default=2, help="The offered rate, over the sustained one.")
    # REST takes a connection for each call in flight, in this process and in the broker.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    print(json.dumps(uvloop.run(measure(parser.parse_args())), indent=1))


if __name__ == "__main__":
    main()
