"""How large and how long the benchmarks are."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    quick: bool = False
    rounds: int = 3
    seconds: float = 4
    """Of one side's turn. Every other duration but the soak's is a multiple of it."""
    in_flight: int = 64
    contexts: int = 20_000
    read_back: int = 500
    """How many of the results are read in full afterwards. All of them are counted."""
    gate_requests: int = 3000
    waiting_runs: int = 10_000
    watchers: int = 1000
    watches: int = 10_000
    stored: int = 1_000_000
    """Contexts in the large store, which has as many tasks."""
    stream_events: int = 5000
    soak_seconds: float = 1200
    dbos_workflows: str = "sync"
    """Or "async", which is slower."""


QUICK = Options(
    quick=True,
    rounds=1,
    seconds=0.08,
    in_flight=4,
    contexts=400,
    read_back=5,
    gate_requests=50,
    waiting_runs=20,
    watchers=20,
    watches=100,
    stored=4000,
    stream_events=100,
    soak_seconds=0.4,
)
