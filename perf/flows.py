"""Short chains on Waypost and on DBOS, in turns, on one PostgreSQL server."""

import argparse
from typing import Any

from perf.dbos_peer import running_dbos
from perf.flow_broker import chain, running_flow_broker
from perf.rounds import Engine, RunRound, summary, time_round
from perf.workload import STEPS
from scripts.postgres import Postgres


async def measure_flows(options: argparse.Namespace) -> dict[str, Any]:
    with Postgres() as postgres:
        async with (
            running_flow_broker(postgres) as waypost,
            running_dbos(postgres, options.dbos_workflows, 1, options.dbos_pool) as dbos,
            running_dbos(postgres, options.dbos_workflows, 2, options.dbos_pool) as pair,
        ):
            engines: dict[str, Engine] = {"waypost": await waypost.publish(chain(STEPS)), "dbos": dbos}
            engines["dbos, 2 processes"] = pair
            rounds: dict[str, list[RunRound]] = {name: [] for name in engines}
            for engine in engines.values():
                await time_round(engine, options.runs, options.in_flight)
            for _ in range(options.rounds):
                for name, engine in engines.items():
                    rounds[name].append(await time_round(engine, options.runs, options.in_flight))
            await waypost.check_stored()
            await dbos.check_stored()
            await pair.check_stored()
    flows = {name: summary(results) for name, results in rounds.items()}
    ours, one, two = (row["per_second"] for row in flows.values())
    return {"flows": flows, "ratios": {"flows_vs_dbos": ours / one, "flows_vs_two_dbos": ours / two}}
