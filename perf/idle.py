"""What a broker and its database use while nothing happens: with no runs, and with many that wait."""

import asyncio
import time
from dataclasses import replace
from typing import Any

from perf.flow_broker import FlowBroker, chain, running_flow_broker
from perf.load import closed_loop
from perf.options import Options
from perf.rounds import LONGEST_ROUND_SECONDS
from perf.usage import cpu_seconds, resident_megabytes
from perf.workload import SCHEMA_NAME, document
from scripts.postgres import Postgres

_ABSENT = "absent"


async def measure_idle(options: Options) -> dict[str, Any]:
    with Postgres() as postgres:
        async with running_flow_broker(postgres) as waypost:
            empty = await _watch(waypost, options.seconds * 2.5)
            async with asyncio.timeout(LONGEST_ROUND_SECONDS):
                await _start_waiting_runs(waypost, options.waiting_runs, options.in_flight)
            waiting = await _watch(waypost, options.seconds * 2.5)
            await _check_waiting(waypost, options.waiting_runs)
    return {"idle": {"no runs": empty, "waiting runs": waiting}}


async def _start_waiting_runs(waypost: FlowBroker, count: int, in_flight: int) -> None:
    waypost.broker.enrol(_ABSENT, supported_schemas=[SCHEMA_NAME], output_schema=SCHEMA_NAME)
    single = chain(1)
    shapes = [
        replace(single, flow_id="for_a_worker", nodes=[single.nodes[0] | {"agent_type": _ABSENT}]),
        replace(single, flow_id="for_approval", nodes=[single.nodes[0] | {"approval": {}}]),
    ]
    for shape in shapes:
        await waypost.publish(shape)

    async def start(number: int) -> None:
        await waypost.client.start_run(shapes[number % 2].flow_id, document(number, 0))

    await closed_loop(start, range(count), in_flight)


async def _check_waiting(waypost: FlowBroker, count: int) -> None:
    [stored] = await waypost.query(
        f"""SELECT
            (SELECT count(*) FROM tasks WHERE flow_version > 0
                AND state NOT IN ('completed', 'failed', 'canceled', 'rejected')),
            (SELECT count(*) FROM approvals WHERE state = 'pending'),
            (SELECT count(*) FROM tasks WHERE state = 'submitted' AND agent_type = '{_ABSENT}')"""
    )
    if stored != (expected := (count, count // 2, count - count // 2)):
        raise RuntimeError(f"the open runs, pending approvals and queued tasks are {stored}, not {expected}")


async def _watch(waypost: FlowBroker, seconds: float) -> dict[str, float]:
    # Autovacuum would do this once, at some point in the window, and it is the cost of the writes before.
    await waypost.query("VACUUM ANALYZE")
    await asyncio.sleep(seconds / 4)
    parts = {"broker": waypost.pids["engine"], "database": waypost.pids["database"]}
    before, started = {part: cpu_seconds(pids) for part, pids in parts.items()}, time.perf_counter()
    await asyncio.sleep(seconds)
    seconds = time.perf_counter() - started
    return {
        **{
            f"{part}_core_share": (cpu_seconds(pids) - before[part]) / seconds for part, pids in parts.items()
        },
        "broker_memory_mb": resident_megabytes(waypost.broker.pid),
    }
