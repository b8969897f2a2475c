"""Flows and their versions. A run is a task."""

from waypost_broker.store.rows.base import Row


class FlowRow(Row):
    table = "flows"
    subject_kind = "flow"

    tenant: str
    flow_id: str
    revision: int
    latest_version: int = 0
    live_version: int = 0
    canary_version: int = 0
    canary_percent: float = 0.0
    once_live: tuple[str, ...] = ()
    """The versions that a rollback goes back through, the latest last."""


class FlowVersionRow(Row):
    table = "flow_versions"
    key_length = 3

    tenant: str
    flow_id: str
    version: int
    description: str
    created_by: str
    created_at: int
    definition: bytes = b""


class Continuation(Row):
    """The one run that goes on from a failed one."""

    table = "continuations"

    tenant: str
    run_id: str
    next_run_id: str
