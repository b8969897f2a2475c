"""Prints the stored results as tables: python -m perf.report [--markdown] [FILE]."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from perf.results import LATEST, TARGETS, Results, load
from perf.rounds import Row, Rows

Cells = list[list[str]]
"""The first line is the heading."""

_RATE = {"Per second": "per_second", "Range": "range.per_second"}
_SERVER = {"Server CPU µs": "server_cpu_us", "Database's part": "database_cpu_us"}
_RATES = _RATE | _SERVER | {"Client CPU µs": "client_cpu_us"}
_WITH_WORKER = _RATES | {"Worker CPU µs": "worker_cpu_us"}
_STEADY = {
    "Offered a second": "offered_per_second",
    "p50 ms": "p50_ms",
    "p99 ms": "p99_ms",
    "Range of p99": "range.p99_ms",
    "Server CPU µs": "server_cpu_us",
}
_COST = {
    "Server CPU µs": "server_cpu_us",
    "Range": "range.server_cpu_us",
    "Database's part": "database_cpu_us",
}
_TABLES = {
    "writes": ("Writes", _RATES),
    "writes_steady": ("Writes, steady", _STEADY),
    "tasks": ("Tasks", _WITH_WORKER),
    "tasks_steady": ("Tasks, steady", _STEADY),
    "flows": ("Runs", _WITH_WORKER),
    "flows_steady": ("Runs, steady", _STEADY),
    "gate": (
        "Gate",
        {
            "p50 µs": "p50_us",
            "p99 µs": "p99_us",
            "Bare verify µs": "verify_us",
            "p50 / verify": "vs_verify",
            "Range": "range.vs_verify",
        },
    ),
    "unary": ("Writes by edge", _RATES),
    "unary_steady": ("Unary calls, steady", _STEADY),
    "latency": ("Write latency", _STEADY),
    "fanout": ("Deliveries to watchers", _STEADY | {"Broker KB a watch": "kb_per_watch"}),
    "growth": ("Growth", _RATE | _SERVER | {"Database MB": "database_mb"}),
    "documents": ("Document size", {"Writes a second": "per_second"} | _COST | {"µs a KB": "cpu_us_per_kb"}),
    "streams": ("One event of a stream", {"Events a second": "per_second"} | _COST),
    "footprint": ("Start", {"Seconds": "seconds", "Range": "range.seconds", "Idle MB": "resident_mb"}),
    "gateway": (
        "Tool calls",
        _RATE
        | {
            "Alone p50 ms": "alone_p50_ms",
            "Alone p99 ms": "alone_p99_ms",
            "Added ms": "added_ms",
            "Broker CPU µs": "engine_cpu_us",
        },
    ),
    "nodes": ("Nodes", _RATE | {"Broker CPU µs": "engine_cpu_us", "Database CPU µs": "database_cpu_us"}),
    "idle": (
        "Idle",
        {
            "Broker, of a core": "broker_core_share",
            "Database, of a core": "database_core_share",
            "Broker MB": "broker_memory_mb",
        },
    ),
    "soak": (
        "Soak",
        {
            "Broker MB": "resident_mb",
            "Range": "range.resident_mb",
            "Operations a second": "per_second",
            "Write p99 ms": "write_p99_ms",
            "Task p99 ms": "task_p99_ms",
        },
    ),
}


def show(results: Results, markdown: bool) -> None:
    console = Console()
    if not console.is_terminal:
        console.width = 200
    for heading, *lines in _tables(results):
        if markdown:
            rule = "|---" * len(heading) + "|"
            print(_markdown(heading), rule, *map(_markdown, lines), "", sep="\n")
            continue
        table = Table(*heading, box=box.SIMPLE_HEAD)
        for line in lines:
            table.add_row(*line)
        console.print(table)


def figure(value: float) -> str:
    """Three digits or so."""
    return f"{value:,.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2}f}"


def _markdown(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _tables(results: Results) -> Iterator[Cells]:
    for name, (title, columns) in _TABLES.items():
        if rows := results.get(name):
            yield _table(title, columns, rows)
    values = results["ratios"] | results["figures"]
    names = [*(name for name in TARGETS if name in values), *(name for name in values if name not in TARGETS)]
    if names:
        yield [["Name", "Measured", "Target", "Met"], *(_verdict(name, values[name]) for name in names)]
    runs = [
        [
            name,
            str(run["rounds"]),
            figure(run["took_seconds"]),
            figure(run["load_before"]),
            figure(run["stolen_cores"]) if "stolen_cores" in run else "",
            run.get("machine", ""),
        ]
        for name, run in results["measured"].items()
    ]
    yield [
        ["Benchmark", "Rounds", "Took, s", "Load average before", "Cores that the host took", "Machine"],
        *runs,
    ]


def _table(title: str, columns: dict[str, str], rows: Rows) -> Cells:
    cells = [[title, *columns, "Limit"]]
    cells += [
        [name, *(_cell(row, key) for key in columns.values()), _limit(row)] for name, row in rows.items()
    ]
    return cells if any(line[-1] for line in cells[1:]) else [line[:-1] for line in cells]


def _cell(row: Row, key: str) -> str:
    if key.startswith("range."):
        return "–".join(map(figure, row["range"][key.removeprefix("range.")]))
    if key.endswith("_share"):
        return f"{row[key]:.2%}"
    if key == "offered_per_second":
        return f"{row[key]:,g}"
    return figure(row[key]) if row[key] else ""


def _limit(row: Row) -> str:
    notes = [f"The generator {row['generator_limit']}"] if row.get("generator_limit") else []
    if not row.get("held", True):
        notes.append(f"Only {figure(row['per_second'])} a second were done")
    return ". ".join(notes)


def _verdict(name: str, value: float) -> list[str]:
    if target := TARGETS.get(name):
        return [name, figure(value), str(target), "yes" if target.is_met(value) else "no"]
    return [name, figure(value), "", ""]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m perf.report", description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, default=LATEST)
    parser.add_argument("--markdown", action="store_true")
    arguments = parser.parse_args()
    if not (results := load(arguments.file)):
        parser.error(f"{arguments.file} holds no results: `make bench` measures them")
    show(results, arguments.markdown)


if __name__ == "__main__":
    main()
