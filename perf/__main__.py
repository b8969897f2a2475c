"""Measures Waypost beside its peers, on loopback only, and adds the results to those in the output file."""

import argparse
import os
import platform
import re
import resource
import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path

import uvloop

from perf.fanout import measure_fanout
from perf.flows import measure_flows
from perf.footprint import measure_footprint
from perf.gate import measure_gate
from perf.gateway import measure_gateway
from perf.growth import measure_growth
from perf.idle import measure_idle
from perf.nodes import measure_nodes
from perf.options import QUICK, Options
from perf.report import show
from perf.results import LATEST, Results, add_to, merged
from perf.sizes import measure_documents, measure_streams
from perf.soak import measure_soak
from perf.tasks import measure_tasks
from perf.unary import measure_unary
from perf.usage import stolen_seconds
from perf.writes import measure_latency, measure_writes

_TARGETS = {
    "writes": measure_writes,
    "tasks": measure_tasks,
    "flows": measure_flows,
    "gate": measure_gate,
    "unary": measure_unary,
}
_SPEED = _TARGETS | {"latency": measure_latency, "gateway": measure_gateway, "nodes": measure_nodes}
# The last two leave the disk busy for a while.
_SCALE = {
    "footprint": measure_footprint,
    "idle": measure_idle,
    "fanout": measure_fanout,
    "streams": measure_streams,
    "documents": measure_documents,
    "growth": measure_growth,
}
_BENCHMARKS = _SPEED | _SCALE | {"soak": measure_soak}
_GROUPS = {"targets": _TARGETS, "speed": _SPEED, "scale": _SCALE, "all": _BENCHMARKS}
_OVERRIDES = ("rounds", "seconds", "in_flight", "stored", "soak_seconds", "dbos_workflows")


async def measure(names: list[str], options: Options, output: Path) -> tuple[Results, list[str]]:
    """The results, and the benchmarks that failed. A failure does not stop the others."""
    results: Results = {}
    failed = []
    for name in names:
        started, load_average, stolen = time.perf_counter(), os.getloadavg()[0], stolen_seconds()
        try:
            part = await _BENCHMARKS[name](options)
        except Exception:
            traceback.print_exc()
            failed.append(name)
            continue
        took = time.perf_counter() - started
        machine = {"machine": _machine(), "load_before": load_average}
        machine["stolen_cores"] = (stolen_seconds() - stolen) / took
        part["measured"] = {name: {**asdict(options), **machine, "took_seconds": took}}
        add_to(output, part)
        results = merged(results, part)
        print(f"{name} took {took:.0f} s", file=sys.stderr)
    return results, failed


def _machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = model[1] if model else platform.machine()
    return f"{processor}, {os.cpu_count()} cores, Python {platform.python_version()}"


def _between(least: float, most: float, kind: type[float] = int) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= (value := kind(text)) <= most:
            raise argparse.ArgumentTypeError(f"must be from {least:,} to {most:,}")
        return value

    return number


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m perf", description=__doc__)
    add = parser.add_argument
    add(
        "--only",
        nargs="+",
        choices=[*_BENCHMARKS, *_GROUPS],
        default=["speed", "scale"],
        metavar="NAME",
        help=f"of {', '.join(_BENCHMARKS)}; or `targets` (to unary), `speed` (to nodes), `scale` (the rest"
        " but soak) or `all`. The default is speed and scale",
    )
    add("--quick", action="store_true", help="tiny sizes, which only show that the benchmarks work")
    add("--markdown", action="store_true", help="print the tables as Markdown")
    add("--output", type=Path, help="perf/results/latest.json, or quick.json beside it")
    add("--rounds", type=_between(1, 100), help=f"turns of each side ({Options.rounds})")
    add("--seconds", type=_between(0.05, 120, float), help=f"of a turn ({Options.seconds})")
    add("--in-flight", type=_between(2, 256), help=f"in a closed loop ({Options.in_flight})")
    add("--stored", type=_between(QUICK.stored, 10**7), help=f"in growth's large store ({Options.stored:,})")
    add("--soak-seconds", type=_between(0.1, 86_400, float), help=f"({Options.soak_seconds})")
    add("--dbos-workflows", choices=["sync", "async"], help=f"({Options.dbos_workflows})")
    arguments = parser.parse_args()
    given = {name: value for name in _OVERRIDES if (value := getattr(arguments, name)) is not None}
    options = replace(QUICK if arguments.quick else Options(), **given)
    names = list(dict.fromkeys(name for chosen in arguments.only for name in _GROUPS.get(chosen, [chosen])))
    output = arguments.output or (LATEST.with_name("quick.json") if options.quick else LATEST)
    # For the watchers' connections. The brokers inherit it.
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    results, failed = uvloop.run(measure(names, options, output))
    if results:
        show(results, arguments.markdown)
    if failed:
        sys.exit(f"These failed, and {output} keeps any earlier results of theirs: {', '.join(failed)}")


if __name__ == "__main__":
    main()
