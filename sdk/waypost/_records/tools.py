"""The records of tool servers, tools and calls to them."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import datetime
from typing import Any, Literal, TypeAlias

from waypost._records.approvals import ApprovalPolicy
from waypost._records.tasks import TaskState
from waypost.errors import WaypostError

EffectState: TypeAlias = Literal["open", "done", "unknown", "not-done"]


@dataclass(frozen=True, slots=True)
class CredentialRule:
    """Which secret some requests to a server get. Every condition that is set must hold."""

    secret: str
    _: KW_ONLY
    targets: Sequence[str] = ()
    """Written as grants, such as "tool:erp__get_*"."""
    scopes: Sequence[str] = ()
    callers: Sequence[str] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolServer:
    """A registered MCP server."""

    name: str
    url: str
    timeout_seconds: float
    secret: str
    secret_header: str
    credentials: tuple[CredentialRule, ...]
    tools: tuple[str, ...]
    resource_count: int
    prompt_count: int
    warnings: tuple[str, ...]
    circuit_open: bool
    created_at: datetime
    updated_at: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolPolicy:
    """The terms on which one tool is called."""

    approval: ApprovalPolicy | None
    business_key: str
    require_business_key: bool
    scopes: tuple[str, ...]
    timeout_seconds: float
    allow_secrets: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Tool:
    """A tool at the gateway. `definition` is the whole MCP tool, as its server lists it."""

    name: str
    description: str
    input_schema: dict[str, Any]
    definition: dict[str, Any]
    policy: ToolPolicy
    frozen: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Resource:
    """A resource, or a template for many."""

    server: str
    uri: str
    is_template: bool
    definition: dict[str, Any]


@dataclass(frozen=True, slots=True, kw_only=True)
class Prompt:
    """A prompt at the gateway."""

    name: str
    definition: dict[str, Any]


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolCall:
    """One call as it stands. `result` is the whole MCP result."""

    call_id: str
    name: str
    state: TaskState
    result: dict[str, Any] | None
    error: WaypostError | None
    approval_id: str
    question: dict[str, Any] | None
    business_key: str
    repeat_of: str
    last_event: int
    erased: bool

    @property
    def output(self) -> Any:
        """The result's structured content, or else its text. None until there is a result."""
        if self.result is None or "structuredContent" in self.result:
            return self.result and self.result["structuredContent"]
        content = self.result.get("content")
        parts = content if isinstance(content, list) else ()
        return "\n".join(str(part["text"]) for part in parts if isinstance(part, dict) and "text" in part)


@dataclass(frozen=True, slots=True, kw_only=True)
class Effect:
    """One entry of the ledger of side effects."""

    name: str
    business_key: str
    state: EffectState
    call_id: str
    approval_id: str
    updated_at: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class FreezeState:
    """Whether an agent, a flow or a tool is frozen."""

    target: str
    frozen: bool
    changed_by: str
    changed_at: datetime
    reason: str
