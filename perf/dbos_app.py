"""A DBOS application with a 3-step workflow. It runs as a child, and calls its workflows itself."""

import asyncio
import itertools
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import uvloop
from dbos import DBOS

from perf.child import answer, next_request
from perf.load import Pace, Timings, drive, turns
from perf.workload import STEPS, document, step

Document = dict[str, Any]

_STEADY_THREADS = 64


@DBOS.step()
def sync_step(given: Document) -> Document:
    return step(given)


@DBOS.workflow()
def sync_workflow(given: Document) -> Document:
    for _ in range(STEPS):
        given = sync_step(given)
    return given


@DBOS.step()
async def async_step(given: Document) -> Document:
    return step(given)


@DBOS.workflow()
async def async_workflow(given: Document) -> Document:
    for _ in range(STEPS):
        given = await async_step(given)
    return given


def _check(number: int, result: Document) -> None:
    if result != document(number, STEPS):
        raise RuntimeError(f"DBOS gave {result!r} for document {number}")


def _run_sync(number: int) -> None:
    _check(number, sync_workflow(document(number, 0)))


async def _run_async(number: int) -> None:
    _check(number, await async_workflow(document(number, 0)))


async def _drive_tasks(numbers: Iterator[int], pace: Pace) -> Timings:
    return await drive(lambda: _run_async(next(numbers)), pace)


async def _drive_threads(numbers: Iterator[int], pace: Pace) -> Timings:
    loop, left, latencies = asyncio.get_running_loop(), turns(pace), []

    def lane() -> None:
        for _ in left:
            sent = time.perf_counter()
            _run_sync(next(numbers))
            latencies.append(time.perf_counter() - sent)

    with ThreadPoolExecutor(pace.in_flight or _STEADY_THREADS) as threads:
        if pace.rate:
            return await drive(lambda: loop.run_in_executor(threads, _run_sync, next(numbers)), pace)
        # A thread goes straight on to its next run, without waiting for the event loop to get the GIL.
        await asyncio.gather(*(loop.run_in_executor(threads, lane) for _ in range(pace.in_flight)))
    return Timings(latencies)


def _stored_numbers() -> list[int]:
    numbers = []
    for workflow in DBOS.list_workflows(status="SUCCESS", load_input=False):
        result: Any = workflow.output
        numbers.append(int(result["applicant_id"][1:]))
        _check(numbers[-1], result)
    return numbers


def serve(url: str, executor_id: str, workflows: str, pool: int) -> None:
    # It has no admin server, and without a Conductor key it connects to nothing but the database.
    DBOS(
        config={
            "name": "bench",
            "system_database_url": url,
            "executor_id": executor_id,
            "sys_db_pool_size": pool,
            # Saves a round trip on every use of a connection.
            "db_engine_kwargs": {"pool_pre_ping": False},
            "enable_otlp": False,
            "log_level": "WARNING",
        }
    )
    DBOS.launch()
    answer("ready")
    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        while request := next_request():
            if "stored" in request:
                answer(_stored_numbers())
                continue
            numbers, pace = itertools.count(request["first"], request["step"]), Pace(**request["pace"])
            if workflows == "async":
                answer(vars(runner.run(_drive_tasks(numbers, pace))))
            else:
                answer(vars(runner.run(_drive_threads(numbers, pace))))
    DBOS.destroy()


if __name__ == "__main__":
    serve(**next_request())
