"""The cost of one node in flows of 10 nodes and of 100."""

from typing import Any

from perf.flow_broker import chain, fan_out, running_flow_broker
from perf.load import Pace
from perf.options import Options
from perf.rounds import per_unit, ratio, take_turns
from scripts.postgres import Postgres


async def measure_nodes(options: Options) -> dict[str, Any]:
    # Commits are shared by the nodes in flight, so both sizes of a shape keep as many in flight.
    wide = max(options.in_flight // 10, 1)
    shapes = [
        (chain(10), 10, options.in_flight),
        (chain(100), 100, options.in_flight),
        (fan_out(10), 10, wide * 10),
        (fan_out(100), 100, wide),
    ]
    with Postgres() as postgres:
        async with running_flow_broker(postgres) as waypost:
            cases = {
                shape.flow_id: ((await waypost.publish(shape)).side, Pace(options.seconds / 2, in_flight))
                for shape, _, in_flight in shapes
            }
            runs = await take_turns(cases, options)
            await waypost.check_stored(max(options.read_back // 10, 1))
    rows = {shape.flow_id: per_unit(runs[shape.flow_id], size) for shape, size, _ in shapes}
    ratios = {}
    for shape in ("chain", "fan_out"):
        ratios[f"{shape}_cpu_100_vs_10"] = ratio(rows, f"{shape}_100", f"{shape}_10", "engine_cpu_us")
        ratios[f"{shape}_wall_100_vs_10"] = ratio(rows, f"{shape}_10", f"{shape}_100")
    return {"nodes": rows, "ratios": ratios}
