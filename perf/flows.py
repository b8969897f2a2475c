"""Short chains on Waypost and on DBOS, in turns, on one PostgreSQL server."""

import argparse
from typing import Any

from perf.dbos_peer import running_dbos
from perf.flow_broker import chain, running_flow_broker
from perf.rounds import Engine, RunRound, summary, time_round
from perf.workload import STEPS
from scripts.postgres import Postgres


async def measure_flows(options: argparse.Namespace) -> dict[str, Any]:
    processes = min(options.dbos_processes, options.in_flight)
    with Postgres() as postgres:
        async with (
            running_flow_broker(postgres) as waypost,
            running_dbos(postgres, options.dbos_workflows, processes, options.dbos_pool) as dbos,
        ):
            engines: dict[str, Engine] = {"waypost": await waypost.publish(chain(STEPS)), "dbos": dbos}
            rounds: dict[str, list[RunRound]] = {name: [] for name in engines}
            for engine in engines.values():
                await time_round(engine, options.runs, options.in_flight)
            for _ in range(options.rounds):
                for name, engine in engines.items():
                    rounds[name].append(await time_round(engine, options.runs, options.in_flight))
            await waypost.check_stored()
            await dbos.check_stored()
    flows = {name: summary(results) for name, results in rounds.items()}
    return {
        "flows": flows,
        "ratios": {"flows_vs_dbos": flows["waypost"]["per_second"] / flows["dbos"]["per_second"]},
    }
