"""The records of approvals."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import datetime
from typing import Any, Literal, TypeAlias

from waypost._content import Message

ApprovalState: TypeAlias = Literal[
    "pending", "approved", "rejected", "expired", "void", "acknowledged", "resolved"
]


@dataclass(frozen=True, slots=True)
class ApprovalPolicy:
    """How a task is to be approved. With no `approvers`, any approver or administrator may decide."""

    description: str = ""
    _: KW_ONLY
    approvers: Sequence[str] = ()
    timeout_seconds: float = 0
    when: str = ""
    """In a tool's policy, an expression over $.arguments. If it is false, no approval is needed."""


@dataclass(frozen=True, slots=True, kw_only=True)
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
