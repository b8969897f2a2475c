"""What one operation costs the broker and PostgreSQL, for docs/capacity.md.

python -m perf.capacity
"""

import argparse
import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from typing import Any

import uvloop

from perf.flow_broker import FlowBroker, chain, running_flow_broker
from perf.load import closed_loop
from perf.usage import cpu_seconds
from perf.workload import SCHEMA_NAME, STEPS, document
from scripts.postgres import Postgres
from waypost.keys import generate_key

Operation = Callable[[int], Awaitable[None]]

_CONTEXTS = 5000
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


async def _deletion(system: FlowBroker, runs: int) -> dict[str, int]:
    """Of erasing and then deleting one run."""
    system.broker.config = {"audit": {"retention_seconds": 1, "delete_after_seconds": 1}}
    await asyncio.to_thread(system.broker.restart)
    system.pids["engine"] = [system.broker.pid]
    before, started = await _used(system), time.perf_counter()
    while await system.query("SELECT 1 FROM tasks UNION ALL SELECT 1 FROM contexts LIMIT 1"):
        await asyncio.sleep(1)
    seconds = time.perf_counter() - started
    await system.query("VACUUM")
    await system.query("CHECKPOINT")
    return _each(before, await _used(system), runs) | {"per_second": round(runs / seconds)}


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
                    report["deleting_a_run"] = await _deletion(system, count + count // 10)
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
