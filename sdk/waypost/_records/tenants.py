"""The records of tenants and their activity."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class Quotas:
    """What a tenant may use. None is no limit, except in a change, where it keeps one and 0 lifts it."""

    calls_per_second: float | None = None
    open_tasks: int | None = None
    tokens_per_day: int | None = None
    tokens_per_month: int | None = None
    artifact_bytes: int | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Tenant:
    """An organisation that shares the broker."""

    name: str
    description: str
    suspended: bool
    quotas: Quotas
    private_network: bool
    created_at: datetime | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Usage:
    """What a tenant has used of its quotas. Days and months are in UTC."""

    tenant: str
    quotas: Quotas
    open_tasks: int
    reported_tokens_today: int
    reported_tokens_this_month: int
    artifact_bytes: int


@dataclass(frozen=True, slots=True, kw_only=True)
class ActivityCounts:
    """Tasks submitted lately, by their outcome. `queued`, `working` and `waiting` are the present backlog."""

    submitted: int
    completed: int
    failed: int
    canceled: int
    rejected: int
    queued: int
    working: int
    waiting: int
    reported_tokens: int


@dataclass(frozen=True, slots=True, kw_only=True)
class AgentActivity:
    """The tasks of one agent, flow or "tool:NAME"."""

    agent_type: str
    is_flow: bool
    counts: ActivityCounts
    oldest_queued_at: datetime | None


@dataclass(frozen=True, slots=True, kw_only=True)
class ActivityPeriod:
    """The tasks that were submitted in one of 24 equal periods."""

    start: datetime
    counts: ActivityCounts


@dataclass(frozen=True, slots=True, kw_only=True)
class Activity:
    """A tenant's recent tasks and its backlog."""

    since: datetime
    truncated: bool
    total: ActivityCounts
    agents: tuple[AgentActivity, ...]
    periods: tuple[ActivityPeriod, ...]
    pending_approvals: int
