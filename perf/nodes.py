"""The cost of one node in flows of 10 nodes and of 100, over the same number of nodes."""

import argparse
from dataclasses import dataclass
from typing import Any

from perf.flow_broker import chain, fan_out, running_flow_broker
from perf.rounds import summary, time_round
from scripts.postgres import Postgres


@dataclass(frozen=True)
class NodeRound:
    """All for one node that has an agent."""

    per_second: float
    wall_us: float
    broker_cpu_us: float
    database_cpu_us: float


async def measure_nodes(options: argparse.Namespace) -> dict[str, Any]:
    # Commits are shared by the nodes in flight, so both sizes of a shape keep as many in flight.
    longest = options.nodes // 100
    chains, wide = min(options.in_flight, longest), min(max(options.in_flight // 10, 1), longest)
    cases = [
        (chain(10), 10, chains),
        (chain(100), 100, chains),
        (fan_out(10), 10, wide * 10),
        (fan_out(100), 100, wide),
    ]
    rounds: dict[str, list[NodeRound]] = {shape.flow_id: [] for shape, _, _ in cases}
    with Postgres() as postgres:
        async with running_flow_broker(postgres) as waypost:
            flows = [(await waypost.publish(shape), size, in_flight) for shape, size, in_flight in cases]
            for runs, _, in_flight in flows:
                await time_round(runs, max(in_flight, 2), in_flight)
            for _ in range(options.rounds):
                for runs, size, in_flight in flows:
                    took = await time_round(runs, longest * 100 // size, in_flight)
                    rounds[runs.shape.flow_id].append(
                        NodeRound(
                            per_second=took.per_second * size,
                            wall_us=1e6 / took.per_second / size,
                            broker_cpu_us=took.engine_cpu_us / size,
                            database_cpu_us=took.database_cpu_us / size,
                        )
                    )
            await waypost.check_stored()
    nodes = {name: summary(results) for name, results in rounds.items()}
    ratios = {
        f"{shape}_{cost}_100_vs_10": nodes[f"{shape}_100"][key] / nodes[f"{shape}_10"][key]
        for shape in ("chain", "fan_out")
        for cost, key in (("cpu", "broker_cpu_us"), ("wall", "wall_us"))
    }
    return {"nodes": nodes, "ratios": ratios}
