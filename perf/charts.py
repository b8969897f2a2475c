"""Draws the stored results as SVG charts: python -m perf.charts [FILE] [--into FOLDER]."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from perf.report import figure
from perf.results import LATEST, Results, load
from perf.rounds import Row, Rows

_DOCS = Path(__file__).parent.parent / "docs/charts"
_OURS, _PEER = "#2563eb", "#9ca3af"
_PEERS = ("etcd", "a2a-sdk", "DBOS", "Empty handler", "Importing", "direct")
_WIDTH_INCHES = 7
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    # Text stays text, and the same results give the same file.
    "svg.fonttype": "none",
    "svg.hashsalt": "waypost",
}


class Bars(NamedTuple):
    key: str
    label: str


_BARS = {
    "writes": Bars("per_second", "Writes a second"),
    "tasks": Bars("per_second", "Tasks a second"),
    "flows": Bars("per_second", "Runs a second"),
    "gate": Bars("vs_verify", "Median time in the gate, in bare P-256 verifies"),
    "unary": Bars("per_second", "Calls a second"),
    "latency": Bars("p99_ms", "p99 of a write at a steady rate, ms"),
    "gateway": Bars("per_second", "Tool calls a second"),
    "fanout": Bars("p99_ms", "p99 of a delivery, ms"),
    "growth": Bars("per_second", "Operations a second"),
    "documents": Bars("cpu_us_per_kb", "Server CPU for each KB written, µs"),
    "streams": Bars("server_cpu_us", "Server CPU for each event, µs"),
    "footprint": Bars("seconds", "Seconds until ready"),
}


def _charts(results: Results) -> Iterator[tuple[str, Figure]]:
    for name, bars in _BARS.items():
        if rows := results.get(name):
            chart = Figure((_WIDTH_INCHES, 0.6 + 0.28 * len(rows)), layout="constrained")
            _draw_bars(chart.subplots(), rows, bars)
            yield name, chart
    if samples := results.get("soak_samples"):
        chart = Figure((_WIDTH_INCHES, 2), layout="constrained")
        _draw_memory(chart.subplots(), samples)
        yield "soak", chart


def _draw_bars(axes: Axes, rows: Rows, bars: Bars) -> None:
    """A bar is the median, and its whisker runs from the least round to the greatest."""
    for place, (name, row) in enumerate(rows.items()):
        median = row[bars.key]
        least, most = row["range"][bars.key]
        axes.barh(place, median, 0.65, color=_PEER if name.startswith(_PEERS) else _OURS)
        axes.hlines(place, least, most, color="black", linewidth=1)
        axes.annotate(figure(median), (most, place), (4, 0), textcoords="offset points", va="center")
    axes.set_yticks(range(len(rows)), list(rows))
    axes.invert_yaxis()
    axes.margins(x=0.15)
    axes.set_xlabel(bars.label)


def _draw_memory(axes: Axes, samples: list[Row]) -> None:
    minutes, memory = ([sample[key] for sample in samples] for key in ("minutes", "resident_mb"))
    axes.plot(minutes, memory, color=_OURS)
    axes.set(
        xlabel="Minutes of mixed load", ylabel="Broker's memory, MB", xlim=0, ylim=(0, max(memory) * 1.15)
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m perf.charts", description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, default=LATEST)
    parser.add_argument("--into", type=Path, default=_DOCS, help="docs/charts")
    arguments = parser.parse_args()
    if not (results := load(arguments.file)):
        parser.error(f"{arguments.file} holds no results: `make bench` measures them")
    arguments.into.mkdir(parents=True, exist_ok=True)
    with matplotlib.rc_context(_STYLE):
        for name, chart in _charts(results):
            chart.savefig(path := arguments.into / f"{name}.svg", metadata={"Date": None, "Creator": None})
            print(path)


if __name__ == "__main__":
    main()
