"""What one operation costs the broker and PostgreSQL, for docs/capacity.md.

python -m perf.capacity
"""

import argparse
import asyncio
import json
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import msgspec
import uvloop

from perf.flow_broker import FlowBroker, chain, running_flow_broker
from perf.load import closed_loop
from perf.usage import cpu_seconds
from perf.workload import SCHEMA_NAME, STEPS, document
from scripts.postgres import Postgres
from waypost.keys import generate_key, load_key
from waypost_broker.audit.deletion import Deletion
from waypost_broker.audit.notary import Notary
from waypost_broker.audit.retention import Retention
from waypost_broker.audit.verification import Verification
from waypost_broker.audit.witness import Witness
from waypost_broker.backup.copies import Storage
from waypost_broker.backup.folder import Folder
from waypost_broker.config import Config
from waypost_broker.contexts.settings import ContextSettings
from waypost_broker.store.postgres import Postgres as PostgresBackend
from waypost_broker.store.sqlite import Sqlite
from waypost_broker.store.store import Store

Operation = Callable[[int], Awaitable[None]]

_CONTEXTS = 5000
_AT_ONCE = 1e-6
"""A time to keep things for, in seconds."""
_LEFT = """
SELECT 1 FROM tasks UNION ALL SELECT 1 FROM contexts
UNION ALL SELECT 1 FROM events WHERE subject LIKE 'task%' OR subject LIKE 'context%' LIMIT 1
"""
_COSTS = ("broker_cpu_us", "postgres_cpu_us", "wal_bytes", "stored_bytes", "receipt_bytes")
_WAL = "SELECT pg_current_wal_insert_lsn() - '0/0'"
# Receipts are counted apart, because they last a day and the rest lasts as long as retention says.
_SIZES = """
SELECT sum(pg_total_relation_size(oid)) FILTER (WHERE relname <> 'receipts'),
    pg_total_relation_size('receipts')
FROM pg_class WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace
"""


async def _writes(system: FlowBroker, count: int) -> Operation:
    ids: dict[int, str] = {}

    async def create(number: int) -> None:
        ids[number] = (await system.client.create_context(SCHEMA_NAME, document(number, 0))).context_id

    async def write(number: int) -> None:
        version, place = divmod(number, len(ids))
        await system.client.replace_context(ids[place], document(place, version + 1), version=version + 1)

    await closed_loop(create, range(min(count, _CONTEXTS)), 64)
    return write


async def _tasks(system: FlowBroker, _: int) -> Operation:
    async def task(number: int) -> None:
        submitted = await system.client.submit_task("clerk", document(number, 0))
        if (await system.client.wait_task(submitted.task_id)).output != document(number, 1):
            raise RuntimeError(f"{submitted.task_id} has the wrong output")

    return task


async def _runs(system: FlowBroker, _: int) -> Operation:
    await system.publish(shape := chain(STEPS))

    async def run(number: int) -> None:
        ended = await system.client.run_flow(shape.flow_id, document(number, 0))
        if ended.result != document(number, STEPS):
            raise RuntimeError(f"{ended.run_id} has the wrong result")

    return run


async def _stored(system: FlowBroker) -> list[int]:
    """With dead rows cleared away, so that the sizes are those of the data alone."""
    await system.query("VACUUM FULL")
    return [int(size) for size in (await system.query(_SIZES))[0]]


async def _used(system: FlowBroker) -> list[float]:
    [(wal,)] = await system.query(_WAL)
    return [cpu_seconds(system.pids["engine"]) * 1e6, cpu_seconds(system.pids["database"]) * 1e6, int(wal)]


async def _costs(system: FlowBroker, operation: Operation, count: int, in_flight: int) -> dict[str, int]:
    warm_up = count // 10
    await closed_loop(operation, range(warm_up), in_flight)
    stored = await _stored(system)
    await system.query("ANALYZE")
    await system.query("CHECKPOINT")
    before, started = await _used(system), time.perf_counter()
    await closed_loop(operation, range(warm_up, warm_up + count), in_flight)
    seconds = time.perf_counter() - started
    # Autovacuum and the checkpointer would do this later, and it is part of the cost.
    await system.query("VACUUM")
    await system.query("CHECKPOINT")
    after = [*await _used(system), *await _stored(system)]
    return _each([*before, *stored], after, count) | {"per_second": round(count / seconds)}


async def _removal(config: Config, runs: int, database_pids: list[int]) -> dict[str, dict[str, int]]:
    """Erasing and then deleting every run. The chores run in this process, so that no wait is timed."""
    url, data_dir = config.storage.database_url, Path(config.storage.data_dir)
    backend = await PostgresBackend.open(url) if url else Sqlite(data_dir / "waypost.db")
    store = Store(backend, config.limits, config.server.node_lease_seconds)
    notary = Notary(store, Witness(store, data_dir), load_key(data_dir / "broker.key"), _AT_ONCE)
    await store.start()

    async def erase() -> None:
        await Retention(store, _AT_ONCE).erase_due()
        await ContextSettings(store, config.limits).erase_expired()
        await notary.sign_due()

    async def used() -> list[float]:
        wal = [int((await backend.fetch(_WAL, ()))[0][0])] if url else []
        return [time.process_time() * 1e6, *([cpu_seconds(database_pids) * 1e6] if url else []), *wal]

    async def tidy() -> None:
        if url:
            for statement in ("VACUUM ANALYZE", "CHECKPOINT"):
                await backend.fetch(statement, ())

    report = {}
    try:
        for name, chore in (
            ("erasing", erase),
            ("deleting", Deletion(store, notary, config, _AT_ONCE).delete_due),
        ):
            await tidy()
            before, started = await used(), time.perf_counter()
            await chore()
            seconds = time.perf_counter() - started
            await tidy()
            report[name] = _each(before, await used(), runs) | {"per_second": round(runs / seconds)}
        if await backend.fetch(_LEFT, ()):
            raise RuntimeError("some runs were not deleted")
        verified = await Verification(store, keys=await notary.known_keys(), keep_seconds=_AT_ONCE).run()
        if not verified.intact:
            raise RuntimeError(f"the log does not verify after the deletion: {verified.problems}")
    finally:
        await store.close()
    return report


async def _removals(system: FlowBroker, runs: int) -> dict[str, Any]:
    """On PostgreSQL, and on a copy of the same data in SQLite."""
    await asyncio.to_thread(system.broker.stop)
    with tempfile.TemporaryDirectory(prefix="waypost-") as scratch:
        original = _config(data_dir=str(system.broker.data_dir), database_url=system.broker.database_url)
        copy, folder = _config(data_dir=f"{scratch}/data"), Folder(Path(scratch, "backup"))
        await Storage(original).back_up(folder, keys=True, artifacts=True)
        await Storage(copy).restore(folder)
        return {
            "postgres": await _removal(original, runs, system.pids["database"]),
            "sqlite": await _removal(copy, runs, []),
        }


def _config(**storage: Any) -> Config:
    return msgspec.convert({"storage": storage}, Config)


def _each(before: list[float], after: list[float], count: int) -> dict[str, int]:
    return {name: round((new - old) / count) for name, old, new in zip(_COSTS, before, after, strict=False)}


def _verify_us() -> int:
    """The CPU time of a fixed piece of work, which shows how fast the machine is at the moment."""
    key = generate_key()
    signature, public_key, started = key.sign(b"yardstick"), key.public_key, time.process_time()
    for _ in range(1000):
        public_key.verify(signature, b"yardstick")
    return round((time.process_time() - started) * 1e3)


async def measure(options: argparse.Namespace) -> dict[str, Any]:
    report: dict[str, Any] = {"settings": vars(options)}
    for name, prepare, count in (
        ("context_write", _writes, 10 * options.runs),
        ("task", _tasks, 3 * options.runs),
        ("three_node_run", _runs, options.runs),
    ):
        # A server of its own, so that no vacuum of the last one's tables is charged to it.
        with Postgres() as postgres:
            async with running_flow_broker(postgres) as system, asyncio.timeout(900):
                report[name] = await _costs(system, await prepare(system, count), count, options.in_flight)
                report[name]["p256_verify_us"] = _verify_us()
                if prepare is _runs:
                    report["removing_a_run"] = await _removals(system, count + count // 10)
    return report


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m perf.capacity", description=__doc__)
    parser.add_argument(
        "--runs", type=int, default=2000, help="With 3 times the tasks and 10 times the writes."
    )
    parser.add_argument("--in-flight", type=int, default=64)
    print(json.dumps(uvloop.run(measure(parser.parse_args())), indent=1))


if __name__ == "__main__":
    main()
