"""The records of the audit trail."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from waypost._records.tasks import TaskState


@dataclass(frozen=True, slots=True, kw_only=True)
class LogVerification:
    """What a check of the event log found."""

    intact: bool
    events: int
    problems: tuple[str, ...]
    unsigned_events: int
    unwitnessed_events: int
    tasks: int
    trusted_keys: tuple[str, ...]
    keys_pinned: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class StateChange:
    """A task's entry into a state."""

    state: TaskState
    actor: str
    created_at: datetime
    reason: str


@dataclass(frozen=True, slots=True, kw_only=True)
class AuditRecord:
    """What the log says of one task. `problems` says how its row differs, if that was changed by hand."""

    task_id: str
    caller: str
    receiver: str
    skill: str
    end_user: str
    scopes: tuple[str, ...]
    parent_task_id: str
    node_id: str
    flow_version: int
    context_id: str
    approval_id: str
    state: TaskState
    states: tuple[StateChange, ...]
    created_at: datetime
    updated_at: datetime
    reported_tokens: int
    input_hash: str
    output_hash: str
    erased: bool
    problems: tuple[str, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class AuditEvent:
    """A record of the log, without its payload."""

    subject: str
    number: int
    kind: str
    actor: str
    created_at: datetime
    detail: dict[str, Any] | None
    payload_hash: str
