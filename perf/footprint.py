"""The time until a broker is ready and its idle memory, beside a Python that only imports the libraries."""

import asyncio
import subprocess
import sys
import time
from typing import Any

import httpx

from perf.options import Options
from perf.rounds import Row, ratio, summary
from perf.usage import resident_megabytes
from scripts.postgres import Postgres
from waypost.testing import Broker

_CORE_LIBRARIES = (
    "asyncpg",
    "cryptography.hazmat.primitives.asymmetric.ec",
    "google.protobuf.descriptor_pool",
    "grpc.aio",
    "httptools",
    "jsonschema_rs",
    "msgspec",
    "prometheus_client",
    "starlette.applications",
    "structlog",
    "uvicorn",
    "uvloop",
)
_IMPORTS, _RESTART = "Importing the core libraries", "Waypost, PostgreSQL"
_FIRST, _SQLITE = "Waypost, PostgreSQL, first start", "Waypost, SQLite, first start"


async def measure_footprint(options: Options) -> dict[str, Any]:
    rounds: dict[str, list[Row]] = {name: [] for name in (_IMPORTS, _RESTART, _FIRST, _SQLITE)}
    with Postgres() as postgres:
        for _ in range(options.rounds):
            rounds[_IMPORTS].append(_import_libraries())
            on_postgres = Broker(database_url=postgres.new_database())
            for name, broker in ((_FIRST, on_postgres), (_RESTART, on_postgres), (_SQLITE, Broker())):
                rounds[name].append(await _start(broker, options.seconds / 4))
    rows = {name: summary(results) for name, results in rounds.items()}
    ratios = {
        "ready_vs_imports": ratio(rows, _RESTART, _IMPORTS, "seconds"),
        "first_ready_vs_imports": ratio(rows, _FIRST, _IMPORTS, "seconds"),
    }
    idle = max(rows[name]["resident_mb"] for name in (_RESTART, _FIRST, _SQLITE))
    return {"footprint": rows, "ratios": ratios, "figures": {"idle_mb": idle}}


def _import_libraries() -> Row:
    program = f"import {', '.join(_CORE_LIBRARIES)}; print(flush=True); input()"
    started = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as child:
        assert child.stdout
        if not child.stdout.readline():
            raise RuntimeError("the core libraries could not be imported")
        row = {"seconds": time.perf_counter() - started, "resident_mb": resident_megabytes(child.pid)}
        child.kill()
    return row


async def _start(broker: Broker, idle_seconds: float) -> Row:
    started = time.perf_counter()
    broker.start()
    try:
        seconds = time.perf_counter() - started
        async with httpx.AsyncClient(trust_env=False) as http:
            (await http.get(f"{broker.url}/readyz")).raise_for_status()
        await asyncio.sleep(idle_seconds)
        return {"seconds": seconds, "resident_mb": resident_megabytes(broker.pid)}
    finally:
        broker.stop()
