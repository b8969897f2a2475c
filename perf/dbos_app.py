"""A DBOS application with a 3-step workflow. It runs as a child, and calls its workflows itself."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import uvloop
from dbos import DBOS

from perf.child import answer, next_request
from perf.rounds import closed_loop
from perf.workload import STEPS, document, step

Document = dict[str, Any]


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


def _run_sync(number: int) -> float:
    sent = time.perf_counter()
    _check(number, sync_workflow(document(number, 0)))
    return time.perf_counter() - sent


async def _run_async(number: int) -> None:
    _check(number, await async_workflow(document(number, 0)))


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
            elif workflows == "async":
                answer(runner.run(closed_loop(_run_async, request["numbers"], request["in_flight"])))
            else:
                with ThreadPoolExecutor(request["in_flight"]) as threads:
                    answer(list(threads.map(_run_sync, request["numbers"])))
    DBOS.destroy()


if __name__ == "__main__":
    serve(**next_request())
