"""Measures writes beside etcd, the gate, the MCP gateway, and flows beside DBOS, on loopback only."""

import argparse
import json
import os
from collections.abc import AsyncIterator, Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import uvloop

from perf.broker import running_waypost
from perf.flows import measure_flows
from perf.gate import measure_gate
from perf.gateway import measure_gateway
from perf.idle import measure_idle
from perf.nodes import measure_nodes
from perf.report import show
from perf.writes import measure_writes

_ON_FLOWS = {"flows": measure_flows, "nodes": measure_nodes, "idle": measure_idle}
_BENCHMARKS = ["writes", "gate", "gateway", *_ON_FLOWS]


async def measure(options: argparse.Namespace) -> dict[str, Any]:
    results, ratios = {"options": {**vars(options), "output": None, "cores": os.cpu_count()}}, {}
    async for part in _parts(options):
        ratios |= part.pop("ratios", {})
        results |= part
    return {**results, "ratios": ratios}


async def _parts(options: argparse.Namespace) -> AsyncIterator[dict[str, Any]]:
    if {"writes", "gate"} & set(options.only):
        async with running_waypost(options.store) as waypost:
            if "writes" in options.only:
                yield await measure_writes(waypost, options)
            if "gate" in options.only:
                gate = await measure_gate(waypost, options.gate_requests)
                yield {
                    "gate": {edge: asdict(time) for edge, time in gate.items()},
                    "ratios": {
                        "gate_vs_verify": gate["grpc, 64 in flight"].ratio,
                        "idle_gate_vs_verify": gate["grpc, 1 in flight"].ratio,
                    },
                }
    if "gateway" in options.only:
        yield await measure_gateway(options)
    for name, benchmark in _ON_FLOWS.items():
        if name in options.only:
            yield await benchmark(options)


def _at_least(least: int) -> Callable[[str], int]:
    def count(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return count


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m perf", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=_BENCHMARKS, default=_BENCHMARKS, help="the benchmarks to run")
    add("--in-flight", type=_at_least(2), default=64)
    add("--rounds", type=_at_least(1), default=5)
    add("--output", type=Path, default=Path(__file__).parent / "results/latest.json")
    add = parser.add_argument_group("writes, gate and gateway").add_argument
    add("--store", choices=["postgres", "sqlite"], default="postgres")
    add("--contexts", type=int, default=20_000)
    add("--writes", type=int, default=30_000, help="in each round")
    add("--gate-requests", type=int, default=3000, help="on each edge")
    add("--tool-calls", type=_at_least(20), default=1000, help="in each round of each way to the tool")
    add = parser.add_argument_group("flows, nodes and idle, which are always on PostgreSQL").add_argument
    add("--runs", type=_at_least(2), default=2000, help="in each round of flows")
    add("--dbos-workflows", choices=["sync", "async"], default="sync")
    add("--dbos-pool", type=_at_least(4), default=40, help="connections, of all its processes together")
    add("--nodes", type=_at_least(200), default=6400, help="in each round of each shape")
    add("--waiting-runs", type=_at_least(2), default=10_000)
    add("--idle-seconds", type=float, default=20, help="of each of the two measurements")
    options = parser.parse_args()
    results = uvloop.run(measure(options))
    options.output.parent.mkdir(parents=True, exist_ok=True)
    options.output.write_text(json.dumps(results, indent=2))
    show(results)


if __name__ == "__main__":
    main()
