"""The records of tasks."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, Self, TypeAlias

from waypost._content import Artifact, ArtifactChunk, Message
from waypost.errors import TaskFailed, WaypostError

TaskState: TypeAlias = Literal[
    "submitted", "working", "input-required", "auth-required", "completed", "failed", "canceled", "rejected"
]


@dataclass(frozen=True, slots=True, kw_only=True)
class TaskInfo:
    """A task as it stands. `get_task` and `wait_task` fill in its input, output, messages and artifacts."""

    task_id: str
    state: TaskState
    agent_type: str
    submitted_by: str
    context_id: str
    context_version: int
    input: Any
    output: Any
    error: WaypostError | None
    messages: tuple[Message, ...]
    artifacts: tuple[Artifact, ...]
    status_message: Message | None
    attempt: int
    max_attempts: int
    intent: str
    metadata: dict[str, Any] | None
    last_event: int
    created_at: datetime
    updated_at: datetime
    deadline: datetime
    output_version: int
    input_hash: str
    output_hash: str
    erased: bool
    conversation_id: str
    skill: str
    schema_id: str
    parent_task_id: str
    node_id: str
    approval_id: str
    reported_tokens: int
    token_budget: int
    waits_for: str
    end_user: str
    scopes: tuple[str, ...]

    def raise_for_state(self) -> Self:
        """The task itself if it has completed. Otherwise raises TaskFailed, with the cause."""
        if self.state == "completed":
            return self
        cause = f": {self.error}" if self.error else "."
        raise TaskFailed(
            f"The task {self.task_id} of {self.agent_type} is {self.state}{cause}",
            task_id=self.task_id,
            state=self.state,
        ) from self.error


@dataclass(frozen=True, slots=True, kw_only=True)
class CustomEvent:
    """Something that an agent noticed while it worked."""

    name: str
    data: Any


@dataclass(frozen=True, slots=True, kw_only=True)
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


@dataclass(frozen=True, slots=True, kw_only=True)
class TaskEvent:
    """One step in a task's life. Only an event from `watch_tasks` has a `cursor`."""

    task_id: str
    number: int
    kind: Literal["state", "progress", "artifact", "checkpoint", "custom", "node"]
    state: TaskState
    attempt: int
    actor: str
    created_at: datetime
    message: Message | None
    chunk: ArtifactChunk | None
    input: Any
    output: Any
    error: WaypostError | None
    context_version: int
    retry_at: datetime | None
    erased: bool
    custom: CustomEvent | None
    node: NodeTrace | None
    cursor: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Execution:
    """An agent's result for a context."""

    output: Any
    task_id: str
    context_version: int
    cached: bool
    output_version: int
