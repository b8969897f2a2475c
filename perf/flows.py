"""Short chains on Waypost and on DBOS, in turns, on one PostgreSQL server."""

from typing import Any

from perf.dbos_peer import running_dbos
from perf.flow_broker import chain, running_flow_broker
from perf.options import Options
from perf.rounds import Side, latencies, rates, ratio
from perf.workload import STEPS
from scripts.postgres import Postgres

_STEADY_RATE = 50
_TWO = "DBOS, 2 processes"


async def measure_flows(options: Options) -> dict[str, Any]:
    with Postgres() as postgres:
        async with (
            running_flow_broker(postgres) as waypost,
            running_dbos(postgres, options.dbos_workflows, 1) as one,
            running_dbos(postgres, options.dbos_workflows, 2) as two,
        ):
            pair = {"Waypost": (await waypost.publish(chain(STEPS))).side, "DBOS": Side(one.pids, one.run)}
            rows = await rates(pair | {_TWO: Side(two.pids, two.run)}, options)
            steady = await latencies(pair, _STEADY_RATE, options)
            await waypost.check_stored(options.read_back)
            await one.check_stored()
            await two.check_stored()
    ratios = {"flows_vs_dbos": ratio(rows, *pair), "flows_vs_two_dbos": ratio(rows, "Waypost", _TWO)}
    return {"flows": rows, "flows_steady": steady, "ratios": ratios}
