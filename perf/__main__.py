"""Runs Waypost and etcd in turns on the same writes, then times the gate. Load goes to loopback only."""

import argparse
import json
import os
import statistics
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import uvloop
from rich.console import Console
from rich.table import Table

from perf.broker import running_waypost
from perf.etcd import running_etcd
from perf.gate import measure_gate
from perf.load import Load, Round


async def measure(options: argparse.Namespace) -> dict[str, Any]:
    async with running_waypost(options.store) as waypost, running_etcd() as etcd:
        loads = [Load(target, options.contexts, options.in_flight) for target in (waypost, etcd)]
        rounds: dict[str, list[Round]] = {load.target.name: [] for load in loads}
        for load in loads:
            await load.run(options.contexts)
        for _ in range(options.rounds):
            for load in loads:
                rounds[load.target.name].append(await load.run(options.writes))
        for load in loads:
            await load.check_stored()
        gate = await measure_gate(waypost, options.gate_requests)
    writes = {name: _summary(results) for name, results in rounds.items()}
    return {
        "options": {**vars(options), "output": None, "cores": os.cpu_count()},
        "writes": writes,
        "gate": {edge: asdict(time) for edge, time in gate.items()},
        "ratios": {
            "writes_vs_etcd": writes["waypost"]["per_second"] / writes["etcd"]["per_second"],
            "write_cpu_vs_etcd": writes["waypost"]["server_cpu_us"] / writes["etcd"]["server_cpu_us"],
            "gate_vs_verify": gate["grpc, 64 in flight"].ratio,
            "idle_gate_vs_verify": gate["grpc, 1 in flight"].ratio,
        },
    }


def _summary(rounds: list[Round]) -> dict[str, float]:
    medians = {
        field.name: statistics.median(getattr(r, field.name) for r in rounds) for field in fields(Round)
    }
    rates = [result.per_second for result in rounds]
    return {**medians, "slowest": min(rates), "fastest": max(rates)}


def show(results: dict[str, Any]) -> None:
    writes = Table("Writes", "Per second", "Range", "p50 ms", "p99 ms", "Server CPU µs", "Client CPU µs")
    for name, row in results["writes"].items():
        figures = (f"{row[key]:.1f}" for key in ("p50_ms", "p99_ms", "server_cpu_us", "client_cpu_us"))
        writes.add_row(
            name, f"{row['per_second']:.0f}", f"{row['slowest']:.0f}-{row['fastest']:.0f}", *figures
        )
    gate = Table("Gate", "p50 µs", "p99 µs", "Bare verify µs", "p50 / verify")
    for edge, row in results["gate"].items():
        gate.add_row(
            edge, *(f"{figure:.0f}" for figure in row.values()), f"{row['p50_us'] / row['verify_us']:.2f}"
        )
    Console().print(
        writes, gate, *(f"{name} = {ratio:.2f}" for name, ratio in results["ratios"].items()), sep="\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m perf", description=__doc__)
    parser.add_argument("--store", choices=["postgres", "sqlite"], default="postgres")
    parser.add_argument("--contexts", type=int, default=20_000)
    parser.add_argument("--in-flight", type=int, default=64)
    parser.add_argument("--writes", type=int, default=30_000, help="in each round")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--gate-requests", type=int, default=3000, help="on each edge")
    parser.add_argument("--output", type=Path, default=Path(__file__).parent / "results/latest.json")
    options = parser.parse_args()
    results = uvloop.run(measure(options))
    options.output.parent.mkdir(parents=True, exist_ok=True)
    options.output.write_text(json.dumps(results, indent=2))
    show(results)


if __name__ == "__main__":
    main()
