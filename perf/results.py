"""The file of results, and the targets that they are held against."""

import fcntl
import json
from pathlib import Path
from typing import Any, NamedTuple

LATEST = Path(__file__).parent / "results/latest.json"

Results = dict[str, Any]
"""Tables of rows by name, and the `_SHARED` sections, to which each benchmark adds."""

_SHARED = ("ratios", "figures", "measured")


class Target(NamedTuple):
    bound: float
    at_least: bool

    def is_met(self, value: float) -> bool:
        return value >= self.bound if self.at_least else value <= self.bound

    def __str__(self) -> str:
        return f"{self.bound:g} or {'more' if self.at_least else 'less'}"


MAIN_TARGETS = {
    "writes_vs_etcd": Target(2, at_least=True),
    "write_cpu_vs_etcd": Target(0.6, at_least=False),
    "tasks_vs_a2a_sdk": Target(40, at_least=True),
    "a2a_vs_a2a_sdk": Target(10, at_least=True),
    "flows_vs_dbos": Target(6, at_least=True),
    "gate_vs_verify": Target(2, at_least=False),
    "unary_vs_echo": Target(0.6, at_least=True),
}
TARGETS = MAIN_TARGETS | {
    "gate_p99_ms": Target(1, at_least=False),
    "steady_write_p99_ms": Target(8, at_least=False),
    "recent_writes_large_vs_small": Target(0.8, at_least=True),
    "scattered_writes_large_vs_small": Target(0.8, at_least=True),
    "tasks_large_vs_small": Target(0.8, at_least=True),
    "ready_vs_imports": Target(1.5, at_least=False),
    "idle_mb": Target(100, at_least=False),
}


def merged(results: Results, part: Results) -> Results:
    return results | part | {name: results.get(name, {}) | part.get(name, {}) for name in _SHARED}


def load(path: Path) -> Results:
    """Nothing, if the file is missing or does not say how it was measured."""
    results = json.loads(path.read_text() or "{}") if path.exists() else {}
    return results if "measured" in results else {}


def add_to(path: Path, part: Results) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        # Two runs may share the file.
        fcntl.flock(file, fcntl.LOCK_EX)
        path.write_text(json.dumps(merged(load(path), part), indent=2))
