"""The results as tables."""

from collections.abc import Iterator
from typing import Any

from rich.console import Console
from rich.table import Table

Rows = dict[str, dict[str, float]]

_LATENCY = {"p50 ms": "p50_ms", "p99 ms": "p99_ms"}


def show(results: dict[str, Any]) -> None:
    ratios = (f"{name} = {ratio:.2f}" for name, ratio in results["ratios"].items())
    Console().print(*_tables(results), *ratios, sep="\n")


def _tables(results: dict[str, Any]) -> Iterator[Table]:
    if rows := results.get("writes"):
        cpu = {"Server CPU µs": "server_cpu_us", "Client CPU µs": "client_cpu_us"}
        yield _rates("Writes", rows, _LATENCY | cpu)
    if rows := results.get("gate"):
        yield _gate(rows)
    if rows := results.get("gateway"):
        alone = {"Alone p50 ms": "alone_p50_ms", "Alone p99 ms": "alone_p99_ms", "Added ms": "added_ms"}
        yield _rates("Tool calls", rows, alone | {"Broker CPU µs": "engine_cpu_us"})
    if rows := results.get("flows"):
        yield _rates("Flows", rows, _LATENCY)
        yield _run_cpu(rows)
    if rows := results.get("nodes"):
        cpu = {"Broker CPU µs": "broker_cpu_us", "Database CPU µs": "database_cpu_us"}
        yield _rates("Nodes", rows, {"Wall µs": "wall_us"} | cpu)
    if rows := results.get("idle"):
        yield _idle(rows)


def _rates(title: str, rows: Rows, columns: dict[str, str]) -> Table:
    table = Table(title, "Per second", "Range", *columns)
    for name, row in rows.items():
        figures = (f"{row[key]:.1f}" for key in columns.values())
        table.add_row(
            name, f"{row['per_second']:.0f}", f"{row['slowest']:.0f}-{row['fastest']:.0f}", *figures
        )
    return table


def _gate(rows: Rows) -> Table:
    table = Table("Gate", "p50 µs", "p99 µs", "Bare verify µs", "p50 / verify")
    for edge, row in rows.items():
        table.add_row(
            edge, *(f"{figure:.0f}" for figure in row.values()), f"{row['p50_us'] / row['verify_us']:.2f}"
        )
    return table


def _run_cpu(rows: Rows) -> Table:
    table = Table("CPU µs a run", "Broker or DBOS", "Database", "Worker", "Client")
    for name, row in rows.items():
        parts = ("engine", "database", "worker", "client")
        table.add_row(name, *(f"{row[f'{part}_cpu_us']:.0f}" for part in parts))
    return table


def _idle(rows: Rows) -> Table:
    table = Table("Idle", "Broker, of a core", "Database, of a core", "Broker MB")
    for name, row in rows.items():
        shares = (f"{row[key]:.2%}" for key in ("broker_core_share", "database_core_share"))
        table.add_row(name, *shares, f"{row['broker_memory_mb']:.0f}")
    return table
