"""The broker's memory under a long, mixed load. It runs flat out, so that bounded caches fill early."""

import contextlib
import itertools
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from typing import Any

from perf.broker import Waypost
from perf.documents import Documents
from perf.edges import open_edges
from perf.flow_broker import chain, running_flow_broker
from perf.load import Operation, Pace
from perf.options import Options
from perf.rounds import Row, Side, quantile, summary, time_round
from perf.task_clients import AUTHOR, SdkTasks, check_read_back
from perf.usage import resident_megabytes
from perf.workload import SCHEMA_NAME, STEPS
from scripts.postgres import Postgres

_MIX = {"session": 50, "grpc": 10, "rest": 10, "read": 10, "task": 10, "watch": 5, "run": 4, "connect": 1}
_QUARTERS = ("First", "Second", "Third", "Last")
_SAMPLE_SECONDS = 10


async def measure_soak(options: Options) -> dict[str, Any]:
    per_quarter = max(round(options.soak_seconds / _SAMPLE_SECONDS / len(_QUARTERS)), 1)
    count, samples = per_quarter * len(_QUARTERS), []
    async with _mixed_load(options) as (system, operations):
        started = time.perf_counter()
        for _ in range(count):
            sample = await _sample(system, operations, Pace(options.soak_seconds / count, options.in_flight))
            samples.append(sample | {"minutes": (time.perf_counter() - started) / 60})
            if len(samples) % per_quarter == 0:
                print(
                    f"soak: {sample['resident_mb']:.0f} MB after {len(samples) / count:.0%}", file=sys.stderr
                )
    rows = {
        f"{name} quarter": summary(samples[place * per_quarter : (place + 1) * per_quarter])
        for place, name in enumerate(_QUARTERS)
    }
    return {"soak": rows, "soak_samples": samples, "figures": _slopes(samples[count // 2 :])}


def _slopes(warm: list[Row]) -> dict[str, float]:
    memory, minutes = ([sample[key] for sample in warm] for key in ("resident_mb", "minutes"))
    done = list(itertools.accumulate(sample["operations"] for sample in warm))
    return {
        "soak_mb_per_minute": statistics.linear_regression(minutes, memory).slope,
        "soak_bytes_per_operation": statistics.linear_regression(done, memory).slope * 1e6,
    }


async def _sample(system: Waypost, operations: dict[str, Operation], pace: Pace) -> Row:
    # Each kind is spread evenly through the cycle.
    places = sorted((turn / share, kind) for kind, share in _MIX.items() for turn in range(share))
    kinds, seconds = itertools.cycle(kind for _, kind in places), defaultdict(list)

    async def operate() -> None:
        kind, sent = next(kinds), time.perf_counter()
        await operations[kind]()
        seconds[kind].append(time.perf_counter() - sent)

    # However short the sample, it has one of each kind.
    row = await time_round(
        Side.of(system.pids, operate), Pace(pace.seconds, max(pace.in_flight, len(_MIX))), settle=False
    )
    return row | {
        "resident_mb": resident_megabytes(system.broker.pid),
        "write_p99_ms": quantile(seconds["session"], 0.99) * 1e3,
        "task_p99_ms": quantile(seconds["task"], 0.99) * 1e3,
    }


@contextlib.asynccontextmanager
async def _mixed_load(options: Options) -> AsyncIterator[tuple[Waypost, dict[str, Operation]]]:
    with Postgres() as postgres:
        async with (
            running_flow_broker(postgres) as flows,
            flows.system.worker(AUTHOR, supported_schemas=[SCHEMA_NAME]),
            open_edges(system := flows.system) as edges,
        ):
            documents, tasks = await system.create_documents(options.contexts), SdkTasks(system.client)
            operations = {edge: documents.writer(replace) for edge, replace in edges.items()}
            operations |= {"task": tasks.run_one, "run": (await flows.publish(chain(STEPS))).run_one}
            yield system, operations | _readers(system, documents)
            await system.check_documents(documents, options.read_back)
            await check_read_back(system.client, tasks.ids, options.read_back)
            await flows.check_stored(options.read_back, len(tasks.ids))


def _readers(system: Waypost, documents: Documents) -> dict[str, Operation]:
    names = itertools.cycle(documents.versions)

    def check(name: str, version: int, acknowledged: int) -> None:
        if version < acknowledged:
            raise RuntimeError(f"{name} was read at version {version} after {acknowledged} was written")

    async def read(client: Any = system.client) -> None:
        acknowledged = documents.versions[name := next(names)]
        check(name, (await client.get_context(name)).version, acknowledged)

    async def watch() -> None:
        acknowledged = documents.versions[name := next(names)]
        async with contextlib.aclosing(system.client.watch_context(name, after=acknowledged - 1)) as versions:
            check(name, (await anext(versions)).version, acknowledged)

    async def connect() -> None:
        async with system.broker.client(key=system.key) as client:
            await read(client)

    return {"read": read, "watch": watch, "connect": connect}
