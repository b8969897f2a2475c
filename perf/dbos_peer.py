"""DBOS as the peer for flows: processes of one application, which share the load and a database."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from perf.broker import query
from perf.child import Child, running_child
from perf.load import Pace, Timings
from perf.workload import STEPS
from scripts.postgres import Postgres

_CONNECTIONS = 40


class Dbos:
    def __init__(self, postgres: Postgres, url: str, apps: list[Child]) -> None:
        self.pids = {"engine": [app.pid for app in apps], "database": [postgres.pid]}
        self._url = url
        self._apps = apps
        self._done: list[int] = []

    async def run(self, pace: Pace) -> Timings:
        first, step, timings = max(self._done, default=-1) + 1, len(self._apps), Timings()
        shares = [
            Pace(pace.seconds, len(range(place, pace.in_flight, step)), pace.rate / step)
            for place in range(step)
        ]
        answers = await asyncio.gather(
            *(
                app.ask(first=first + place, step=step, pace=vars(shares[place]))
                for place, app in enumerate(self._apps)
            )
        )
        for place, share in enumerate(answers):
            self._done += range(first + place, first + step * len(share["latencies"]), step)
            timings.latencies += share["latencies"]
            timings.delays += share["delays"]
        return timings

    async def check_stored(self) -> None:
        [(steps,)] = await query(self._url, "SELECT count(output) FROM dbos.operation_outputs")
        numbers = await self._apps[0].ask(stored=True)
        if (sorted(numbers), steps) != (sorted(self._done), STEPS * len(self._done)):
            raise RuntimeError(
                f"DBOS holds {len(numbers)} results and {steps} steps, not {len(self._done)} runs"
            )


@contextlib.asynccontextmanager
async def running_dbos(postgres: Postgres, workflows: str, processes: int) -> AsyncIterator[Dbos]:
    url = postgres.new_database()
    settings = {"url": url, "workflows": workflows, "pool": _CONNECTIONS // processes}
    async with contextlib.AsyncExitStack() as stack:
        apps = [
            await stack.enter_async_context(running_child("perf.dbos_app", executor_id=f"e{n}", **settings))
            for n in range(processes)
        ]
        yield Dbos(postgres, url, apps)
