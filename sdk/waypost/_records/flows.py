"""The records of flows and their trials."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from waypost._records.runs import StopCondition
from waypost._records.tasks import NodeTrace, TaskState
from waypost.errors import WaypostError


@dataclass(frozen=True, slots=True, kw_only=True)
class Flow:
    """One version of a flow, and which versions new runs get. In a list, `definition` is None."""

    flow_id: str
    version: int
    description: str
    definition: Any
    published_by: str
    published_at: datetime
    live_version: int
    canary_version: int
    canary_percent: float
    latest_version: int
    last_event: int
    missing_grants: tuple[str, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class FlowProblem:
    """One thing that is wrong with a definition. `location` is a JSON pointer into it."""

    code: str
    message: str
    location: str
    node_id: str
    column: int


@dataclass(frozen=True, slots=True, kw_only=True)
class FlowEvent:
    """A change in what new runs of a flow get."""

    type: Literal["FLOW_UPDATED"]
    flow_id: str
    number: int
    cause: Literal["published", "released", "rolled-back"]
    live_version: int
    canary_version: int
    canary_percent: float
    actor: str
    created_at: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class Simulation:
    """How a run would go."""

    simulation_id: str
    state: TaskState
    result: Any
    error: WaypostError | None
    stopped_by: StopCondition | None
    node_trace: tuple[NodeTrace, ...]
    context: Any


@dataclass(frozen=True, slots=True, kw_only=True)
class RunOutcome:
    """A run in brief. A result over 2 KB is left out."""

    state: TaskState
    path: tuple[str, ...]
    result: Any
    error: WaypostError | None


@dataclass(frozen=True, slots=True, kw_only=True)
class ChangedRun:
    """A past run that would have gone otherwise."""

    run_id: str
    path_changed: bool
    result_changed: bool
    changed_inputs: tuple[str, ...]
    changed_handling: tuple[str, ...]
    sampled_nodes: tuple[str, ...]
    before: RunOutcome
    after: RunOutcome


@dataclass(frozen=True, slots=True, kw_only=True)
class Replay:
    """What a definition would have changed."""

    replayed: int
    left_out: int
    erased: int
    changed_runs: tuple[ChangedRun, ...]
