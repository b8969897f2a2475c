"""The same writes and tasks on a large store and on one a tenth its size, in turns."""

import contextlib
import random
from collections.abc import AsyncIterator
from typing import Any

from perf.broker import Waypost, running_waypost
from perf.copies import Copies, copy
from perf.documents import Documents
from perf.options import Options
from perf.rounds import Side, rates, ratio, spread
from perf.task_clients import AUTHOR, SdkTasks, check_copies, check_read_back
from perf.workload import SCHEMA_NAME, document
from scripts.postgres import Postgres

_WORK = {
    "recent_writes": "Writes to the newest contexts",
    "scattered_writes": "Writes to old contexts, at random",
    "tasks": "Tasks",
}
# The check reads every event and every task, which would take many minutes on a large store.
_LARGEST_VERIFIED = 1000


async def measure_growth(options: Options) -> dict[str, Any]:
    small, large = sizes = options.stored // 10, options.stored
    async with contextlib.AsyncExitStack() as stack:
        stores = {size: await stack.enter_async_context(_filled(size, options)) for size in sizes}
        cases = {_name(work, size): stores[size][0][work] for work in _WORK for size in sizes}
        rows = await rates(cases, options, 0.625)
    for work in _WORK:
        for size in sizes:
            rows[_name(work, size)]["database_mb"] = stores[size][1]
    ratios = {f"{work}_large_vs_small": ratio(rows, _name(work, large), _name(work, small)) for work in _WORK}
    return {"growth": rows, "ratios": ratios}


def _name(work: str, size: int) -> str:
    return f"{_WORK[work]}, {size:,} stored"


@contextlib.asynccontextmanager
async def _filled(size: int, options: Options) -> AsyncIterator[tuple[dict[str, Side], float]]:
    """The work on a store with this many contexts and as many tasks, and the database's megabytes."""
    # A server for each, so that neither store pushes the other out of the shared buffers.
    with Postgres() as postgres:
        async with (
            running_waypost(postgres) as system,
            system.worker(AUTHOR, supported_schemas=[SCHEMA_NAME]),
        ):
            tasks = SdkTasks(system.client)
            copies = await _fill(system, tasks, size - 1)
            [(stored_bytes,)] = await system.query("SELECT pg_database_size(current_database())")
            # Both stores get as many contexts of each kind.
            newest = min(options.contexts, options.stored // 20)
            recent = Documents(copies.context_ids[-newest:])
            old = random.Random(0).sample(copies.context_ids[:-newest], options.stored // 10 - newest - 1)
            scattered = Documents(old)
            operations = (recent.writer(system.replace), scattered.writer(system.replace), tasks.run_one)
            sides = [Side.of(system.pids, operation) for operation in operations]
            yield dict(zip(_WORK, sides, strict=True)), stored_bytes / 1e6

            await system.check_completed(len(copies.task_ids) + len(tasks.ids))
            for documents in (recent, scattered):
                await system.check_documents(documents, options.read_back)
            await check_read_back(system.client, tasks.ids, options.read_back)
            await check_copies(system.client, spread(copies.task_ids, options.read_back))
            if size <= _LARGEST_VERIFIED:
                async with system.broker.client() as admin:
                    if problems := (await admin.verify_log()).problems:
                        raise RuntimeError(f"the copies broke the log: {problems[:3]}")


async def _fill(system: Waypost, tasks: SdkTasks, count: int) -> Copies:
    assert system.broker.database_url
    context = await system.client.create_context(SCHEMA_NAME, document(0, 0))
    await tasks.run_one()
    system.broker.stop()
    copies = await copy(system.broker.database_url, context.context_id, tasks.ids[0], count)
    system.start_again()
    # In a store that grew with use, all of this would have been done along the way.
    async with system.broker.client() as admin:
        await admin.checkpoint_log()
    await system.query("VACUUM ANALYZE")
    await system.query("CHECKPOINT")
    return copies
