"""Tasks, and what belongs to one task."""

from waypost_broker.store.rows.base import Row


class TaskRow(Row):
    table = "tasks"
    subject_kind = "task"

    tenant: str
    task_id: str
    revision: int
    agent_type: str
    owner: str
    created_at: int
    deadline: int
    max_attempts: int
    context_id: str = ""
    context_version: int = 0
    pinned: int = 0
    write_output: int = 0
    intent: str = ""
    lane: int = 1
    """Lane 0 is served first."""
    record_hashes: int = 0
    trace_id: str = ""
    metadata: bytes = b""
    state: str = ""
    last_event: int = 0
    updated_at: int = 0
    ready_at: int = 0
    attempt: int = 0
    failures: int = 0
    node: str = ""
    """The node whose connection holds the lease."""
    stored_bytes: int = 0
    open_artifacts: tuple[str, ...] = ()
    error: bytes = b""
    output_version: int = 0
    input_hash: str = ""
    output_hash: str = ""
    conversation_id: str = ""
    skill: str = ""
    schema_id: str = ""
    accepted_output_modes: tuple[str, ...] = ()
    webhook_changes: int = 0
    """Numbers the log's events about its webhooks. 0 says, without a read, that it has none."""
    parent_id: str = ""
    node_id: str = ""
    """Set if its parent is a run."""
    depth: int = 0
    requesters: tuple[str, ...] = ()
    """Those beside its owner who asked for it or steered it, and so may not approve it."""
    offspring: int = 0
    """See `tasks.machine`."""
    flow_version: int = 0
    """Set if it is a run."""
    token_budget: int = 0
    tokens: int = 0
    time_left: int = 0
    """What remained until its deadline when it began to wait for a person."""
    approval_id: str = ""
    approved: int = 0
    erased: int = 0
    """See `audit.retention`."""
    retries: str = ""
    """A node's `tasks.machine.Retries`, as JSON."""
    end_user: str = ""
    """The person that the work at the top of its chain was started by."""
    scopes: tuple[str, ...] = ()
    business_key: str = ""
    awaiting: str = ""
    """The task or the entry of the inbox that it waits for. A repeated tool call keeps its first's id."""
    awaited: int = 0
    """See `tasks.machine`."""
    untold: int = 0
    """A tool call that has waited for a person. Until its caller knows the outcome, a repeat finds it."""
    trace: str = ""
    """A `trace_context.Place` as JSON, if it is traced."""

    def weight(self) -> int:
        return 900 + len(self.metadata) + len(self.error) + 100 * len(self.open_artifacts)


class Checkpoint(Row):
    table = "checkpoints"
    overwrites = True

    tenant: str
    task_id: str
    data: bytes


class WebhookRow(Row):
    """A webhook and its place in its task's events. A deleted one keeps only its key, revision and node."""

    table = "webhooks"
    key_length = 3

    tenant: str
    task_id: str
    webhook_id: str
    revision: int
    state: str
    node: str = ""
    """The node that is posting to it."""
    url: str = ""
    receiver: str = ""
    """The URL's host and port."""
    auth_scheme: str = ""
    sealed: str = ""
    """See `webhooks.credentials`."""
    format: int = 0
    created_by: str = ""
    credential_id: str = ""
    """What it was created with. Empty for an unsigned call in dev mode."""
    created_at: int = 0
    next_event: int = 0
    next_post: int = 0
    """One event can make several posts."""
    ready_at: int = 0
    failures: int = 0
    last_error: str = ""


class ApprovalRow(Row):
    table = "approvals"

    tenant: str
    approval_id: str
    revision: int
    kind: str
    state: str
    task_id: str
    run_id: str
    created_at: int
    request: bytes
    """A serialised Approval with the fields that never change."""
    expires_at: int = 0
    context_id: str = ""
    context_version: int = 0
    """The latest one at which `basis` is known to hold."""
    context_paths: str = ""
    basis: bytes = b""
    """The hash of the context's values at those paths."""
    decided_by: str = ""
    decided_at: int = 0
    comment: str = ""
    delivered_by: str = ""
    """The agent that brought the decision from a company's own approval system."""

    def weight(self) -> int:
        return 700 + len(self.request) + len(self.comment)
