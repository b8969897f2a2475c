"""The cost of a write by the size of its document, and of an event by the length of its task's stream."""

from typing import Any

import waypost
from perf.broker import running_waypost
from perf.load import Pace
from perf.options import Options
from perf.rounds import Side, per_unit, rates, ratio, take_turns
from perf.workload import sized_documents
from scripts.postgres import Postgres

_KILOBYTES = (1, 10, 100)
_NARRATOR = "narrator"
# Submitted, working and completed.
_OTHER_EVENTS = 3


async def measure_documents(options: Options) -> dict[str, Any]:
    with Postgres() as postgres:
        async with running_waypost(postgres) as system:
            documents = await system.create_documents(options.contexts)
            sides = {
                f"{size} KB": Side.of(
                    system.pids, documents.writer(system.replace, sized_documents(size * 1000))
                )
                for size in _KILOBYTES
            }
            rows = await rates(sides, options, 0.5)
            await system.check_documents(documents, options.read_back)
    for size, row in zip(_KILOBYTES, rows.values(), strict=True):
        row["cpu_us_per_kb"] = row["server_cpu_us"] / size
        row["range"]["cpu_us_per_kb"] = [end / size for end in row["range"]["server_cpu_us"]]
    ratios = {"cpu_per_kb_100_vs_10": ratio(rows, "100 KB", "10 KB", "cpu_us_per_kb")}
    return {"documents": rows, "ratios": ratios}


async def measure_streams(options: Options) -> dict[str, Any]:
    lengths = {f"{length:,} chunks": length for length in (options.stream_events // n for n in (100, 10, 1))}
    told: dict[str, int] = {}
    with Postgres() as postgres:
        async with running_waypost(postgres) as system, system.worker(_NARRATOR):

            def side(chunks: int) -> Side:
                async def stream() -> None:
                    task = await system.client.submit_task(_NARRATOR, {"chunks": chunks})
                    await _follow(system.client, task.task_id, chunks)
                    told[task.task_id] = chunks

                return Side.of(system.pids, stream)

            alone = Pace(options.seconds / 2, in_flight=1)
            tasks = await take_turns(
                {name: (side(length), alone) for name, length in lengths.items()}, options
            )
            await system.check_completed(len(told))
            # A watch of a task that has ended is read from the database.
            for chunks, task_id in {chunks: task_id for task_id, chunks in told.items()}.items():
                await _follow(system.client, task_id, chunks)
    rows = {name: per_unit(tasks[name], length + _OTHER_EVENTS) for name, length in lengths.items()}
    _, short, long = rows
    return {"streams": rows, "ratios": {"event_cpu_long_vs_short": ratio(rows, long, short, "server_cpu_us")}}


async def _follow(client: waypost.Client, task_id: str, chunks: int) -> None:
    words = [event.chunk.artifact.text async for event in client.watch_task(task_id) if event.chunk]
    if words != [f"word {number} " for number in range(chunks)]:
        raise RuntimeError(f"{task_id} streamed {len(words)} chunks, which are not its {chunks} in order")
