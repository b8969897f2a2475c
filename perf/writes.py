"""Waypost and etcd in turns on the same writes."""

import argparse
from typing import Any

from perf.broker import Waypost
from perf.etcd import running_etcd
from perf.load import Load, Round
from perf.rounds import summary


async def measure_writes(waypost: Waypost, options: argparse.Namespace) -> dict[str, Any]:
    async with running_etcd() as etcd:
        loads = [Load(target, options.contexts, options.in_flight) for target in (waypost, etcd)]
        rounds: dict[str, list[Round]] = {load.target.name: [] for load in loads}
        for load in loads:
            await load.run(options.contexts)
        for _ in range(options.rounds):
            for load in loads:
                rounds[load.target.name].append(await load.run(options.writes))
        for load in loads:
            await load.check_stored()
    writes = {name: summary(results) for name, results in rounds.items()}
    return {
        "writes": writes,
        "ratios": {
            "writes_vs_etcd": writes["waypost"]["per_second"] / writes["etcd"]["per_second"],
            "write_cpu_vs_etcd": writes["waypost"]["server_cpu_us"] / writes["etcd"]["server_cpu_us"],
        },
    }
