"""What calls about flows, runs and approvals return. Each field is the proto field of the same name."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import datetime
from typing import Any, Literal, TypeAlias

from waypost._content import Message
from waypost._records import TaskState
from waypost.errors import WaypostError

ApprovalState: TypeAlias = Literal[
    "pending", "approved", "rejected", "expired", "void", "acknowledged", "resolved"
]
StopCondition: TypeAlias = Literal["rounds", "tokens", "time", "approval"]


@dataclass(frozen=True, slots=True)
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


@dataclass(frozen=True, slots=True)
class FlowProblem:
    """One thing that is wrong with a definition. `location` is a JSON pointer into it."""

    code: str
    message: str
    location: str
    node_id: str
    column: int


@dataclass(frozen=True, slots=True)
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


@dataclass(frozen=True, slots=True)
class NodeTrace:
    """One round of one node. In an event it holds only what is new."""

    node_id: str
    round: int
    state: Literal["pending", "running", "retrying", "waiting", "completed", "failed", "skipped", "canceled"]
    input: Any
    output: Any
    error: WaypostError | None
    task_id: str
    agent_type: str
    fired_edges: tuple[int, ...]
    events: dict[str, Any] | None
    note: str
    failed_nodes: tuple[str, ...]
    approval_id: str
    operator: str
    sampled: bool
    question: Message | None


@dataclass(frozen=True, slots=True)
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


@dataclass(frozen=True, slots=True)
class Wait:
    """What one node waits for."""

    node_id: str
    reason: Literal["nodes", "no-worker", "queue", "agent", "retry", "approval", "answer", "outcome"]
    message: str
    task_id: str
    approval_id: str
    since: datetime | None
    until: datetime | None


@dataclass(frozen=True, slots=True)
class RunExplanation:
    """Why a run is where it is."""

    run_id: str
    state: TaskState
    summary: str
    waits: tuple[Wait, ...]


@dataclass(frozen=True, slots=True)
class Simulation:
    """How a run would go."""

    simulation_id: str
    state: TaskState
    result: Any
    error: WaypostError | None
    stopped_by: StopCondition | None
    node_trace: tuple[NodeTrace, ...]
    context: Any


@dataclass(frozen=True, slots=True)
class RunOutcome:
    """A run in brief. A result over 2 KB is left out."""

    state: TaskState
    path: tuple[str, ...]
    result: Any
    error: WaypostError | None


@dataclass(frozen=True, slots=True)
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


@dataclass(frozen=True, slots=True)
class Replay:
    """What a definition would have changed."""

    replayed: int
    left_out: int
    erased: int
    changed_runs: tuple[ChangedRun, ...]


@dataclass(frozen=True, slots=True)
class ApprovalPolicy:
    """How a task is to be approved. With no `approvers`, any approver or administrator may decide."""

    description: str = ""
    _: KW_ONLY
    approvers: Sequence[str] = ()
    timeout_seconds: float = 0
    when: str = ""
    """In a tool's policy, an expression over $.arguments. If it is false, no approval is needed."""


@dataclass(frozen=True, slots=True)
class Approval:
    """One exact action that waits for a person, or the notice of a stopped run."""

    approval_id: str
    kind: Literal["action", "notice", "outcome"]
    state: ApprovalState
    task_id: str
    agent_type: str
    skill: str
    run_id: str
    node_id: str
    description: str
    input: Any
    input_hash: str
    message: Message | None
    metadata: dict[str, Any] | None
    context_id: str
    context_fields: tuple[str, ...]
    requested_by: tuple[str, ...]
    approvers: tuple[str, ...]
    created_at: datetime
    expires_at: datetime | None
    decided_by: str
    decided_at: datetime | None
    comment: str
    delivered_by: str
    erased: bool
