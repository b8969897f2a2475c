"""DBOS as the peer for flows: processes of one application, which share the load and a database."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

import asyncpg

from perf.child import Child, running_child
from perf.workload import STEPS
from scripts.postgres import Postgres


class Dbos:
    def __init__(self, postgres: Postgres, url: str, apps: list[Child]) -> None:
        self.pids = {"engine": [app.pid for app in apps], "database": [postgres.pid], "worker": []}
        self._url = url
        self._apps = apps
        self._done = 0

    async def run(self, count: int, in_flight: int) -> list[float]:
        numbers, lanes, shares = range(self._done, self._done + count), range(in_flight), len(self._apps)
        answers = await asyncio.gather(
            *(
                app.ask(numbers=list(numbers[place::shares]), in_flight=len(lanes[place::shares]))
                for place, app in enumerate(self._apps)
            )
        )
        self._done += count
        return [seconds for latencies in answers for seconds in latencies]

    async def check_stored(self) -> None:
        connection = await asyncpg.connect(self._url)
        try:
            steps = await connection.fetchval("SELECT count(output) FROM dbos.operation_outputs")
        finally:
            await connection.close()
        numbers = await self._apps[0].ask(stored=True)
        if (sorted(numbers), steps) != (list(range(self._done)), STEPS * self._done):
            raise RuntimeError(f"DBOS holds {len(numbers)} results and {steps} steps of {self._done} runs")


@contextlib.asynccontextmanager
async def running_dbos(postgres: Postgres, workflows: str, processes: int, pool: int) -> AsyncIterator[Dbos]:
    """`pool` is the connections of all the processes together."""
    url = postgres.new_database()
    settings = {"url": url, "workflows": workflows, "pool": max(pool // processes, 2)}
    async with contextlib.AsyncExitStack() as stack:
        apps = [
            await stack.enter_async_context(running_child("perf.dbos_app", executor_id=f"e{n}", **settings))
            for n in range(processes)
        ]
        yield Dbos(postgres, url, apps)
