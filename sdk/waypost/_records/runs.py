"""The records of runs."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, TypeAlias

from waypost._records.tasks import NodeTrace, TaskState
from waypost.errors import WaypostError

StopCondition: TypeAlias = Literal["rounds", "tokens", "time", "approval"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Run:
    """A run as it stands. In a list it has no input, result or trace."""

    run_id: str
    flow_id: str
    flow_version: int
    state: TaskState
    input: Any
    result: Any
    error: WaypostError | None
    stopped_by: StopCondition | None
    node_trace: tuple[NodeTrace, ...]
    context_id: str
    submitted_by: str
    reported_tokens: int
    token_budget: int
    last_event: int
    created_at: datetime
    updated_at: datetime
    deadline: datetime | None
    continued_by: str
    erased: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Wait:
    """What one node waits for."""

    node_id: str
    reason: Literal["nodes", "no-worker", "queue", "agent", "retry", "approval", "answer", "outcome"]
    message: str
    task_id: str
    approval_id: str
    since: datetime | None
    until: datetime | None


@dataclass(frozen=True, slots=True, kw_only=True)
class RunExplanation:
    """Why a run is where it is."""

    run_id: str
    state: TaskState
    summary: str
    waits: tuple[Wait, ...]
