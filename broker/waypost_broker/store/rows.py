"""One class for each table. Fields are columns, and the first few are the primary key."""

from typing import ClassVar

from msgspec import Struct


class Row(Struct, gc=False):
    """Treated as immutable: caches share them. A row with a `revision` is stored only over the one before."""

    table: ClassVar[str]
    key_length: ClassVar[int] = 2
    overwrites: ClassVar[bool] = False
    """For a row with no revision: whether it replaces a stored one, instead of conflicting with it."""
    subject_kind: ClassVar[str] = ""
    """Set on cached rows: an event about `KIND/ID` or `KIND-ASPECT/ID` says that the row has changed."""

    def weight(self) -> int:
        """Roughly the bytes that it takes in memory."""
        return 700


class Writer(Row):
    """A slot that one node at a time appends to the log through. Its lease says that the node is alive."""

    table = "writers"
    key_length = 1

    writer: int
    revision: int
    node: str
    lease_until: int
    batch: int
    position: int
    head: bytes


class Event(Row):
    """A record in the log. The committer fills in the last five fields."""

    table = "events"

    tenant: str
    subject: str
    number: int
    kind: str
    actor: str
    at: int
    payload: bytes | None = b""
    """None once erased, and in an outline."""
    detail: str = ""
    context_id: str = ""
    agent_type: str = ""
    """Set on a task's events only, as are `context_id` and `owner`."""
    owner: str = ""
    writer: int = 0
    position: int = 0
    payload_hash: bytes = b""
    hash: bytes = b""
    salt: bytes = b""
    """Random, so that nobody can confirm a guess at a record from its hash."""


class LogCheckpointRow(Row):
    """A node's signature over one writer's records past `after`."""

    table = "log_checkpoints"

    writer: int
    after: int
    through: int
    head: bytes
    root: bytes
    signed_at: int
    witnessed: int
    key_id: str
    signature: bytes


class ExportRow(Row):
    """How far the log has been copied to another system, and the node that is copying it."""

    table = "exports"
    key_length = 1

    name: str
    revision: int
    node: str = ""
    positions: str = "{}"
    """JSON: the last position that was copied, by writer."""


class LogFloorRow(Row):
    """A node's signature that one writer's records through `position` were sound, and may be deleted."""

    table = "log_floors"
    key_length = 1

    writer: int
    revision: int
    position: int
    head: bytes
    key_id: str
    signature: bytes


class LogRemnantRow(Row):
    """The hashes of a checkpoint below the floor, for as long as one of its records is kept."""

    table = "log_remnants"

    writer: int
    after: int
    through: int
    hashes: bytes


class Receipt(Row):
    table = "receipts"
    key_length = 3

    key: str
    principal: str
    tenant: str
    fingerprint: bytes
    response: bytes
    expires_at: int


class Nonce(Row):
    table = "nonces"

    nonce: str
    credential_id: str
    tenant: str
    expires_at: int


class CredentialRow(Row):
    table = "credentials"
    key_length = 1
    subject_kind = "credential"

    credential_id: str
    revision: int
    tenant: str
    kind: str
    principal: str
    created_at: int
    public_key: str = ""
    not_before: int = 0
    expires_at: int = 0
    revoked_at: int = 0


class TenantRow(Row):
    table = "tenants"
    key_length = 1
    subject_kind = "tenant"

    name: str
    revision: int
    created_at: int
    description: str = ""
    suspended: int = 0
    private_network: int = 0
    calls_per_second: float = 0.0
    """0 is no limit, as for the quotas below."""
    open_tasks: int = 0
    tokens_per_day: int = 0
    tokens_per_month: int = 0
    artifact_bytes: int = 0


class TokenTally(Row):
    """The tokens that were reported to one node."""

    table = "token_tallies"
    key_length = 3
    overwrites = True

    tenant: str
    day: str
    node: str
    tokens: int


class UserRow(Row):
    table = "users"
    subject_kind = "user"

    tenant: str
    name: str
    revision: int
    created_at: int
    roles: tuple[str, ...] = ()
    password_hash: str = ""
    disabled: int = 0
    grants: tuple[str, ...] = ()


class KeyringRow(Row):
    """The one row that says which master key is current."""

    table = "keyring"
    key_length = 1
    subject_kind = "keyring"

    name: str
    revision: int
    key_id: str
    fingerprint_key: str
    """Sealed under that key."""


class SecretRow(Row):
    table = "secrets"
    subject_kind = "secret"

    tenant: str
    name: str
    revision: int
    version: int
    description: str = ""
    updated_by: str = ""
    updated_at: int = 0
    sealed: str = ""
    """Empty once it is deleted."""

    def weight(self) -> int:
        return 700 + len(self.description) + len(self.sealed)


class AgentRow(Row):
    table = "agents"
    subject_kind = "agent"

    tenant: str
    agent_type: str
    revision: int
    created_at: int
    updated_at: int
    description: str = ""
    endpoint: str = ""
    private_endpoint: int = 0
    timeout_seconds: float = 0.0
    supported_schemas: tuple[str, ...] = ()
    output_schema: str = ""
    fallback_schema: str = ""
    allowed_callers: tuple[str, ...] = ()
    grants: tuple[str, ...] = ()
    skills: bytes = b""
    """See `agents.skills`."""
    input_modes: tuple[str, ...] = ()
    output_modes: tuple[str, ...] = ()
    require_signatures: int = 0
    allow_repeated_message_ids: int = 0
    offer_as_tool: int = 0
    card: bytes = b""
    """The serialised A2A card of the server that does its work, if one does."""
    card_url: str = ""
    binding: str = ""
    protocol_version: str = ""
    warnings: tuple[str, ...] = ()
    endpoint_token: str = ""
    """Sealed."""
    require_approval: int = 0
    is_flow: int = 0

    def weight(self) -> int:
        names = len(self.supported_schemas) + len(self.allowed_callers) + len(self.grants)
        return 700 + len(self.description) + len(self.skills) + len(self.card) + 100 * names


class Presence(Row):
    table = "presence"
    key_length = 3
    overwrites = True

    tenant: str
    agent_type: str
    node: str
    present: int


class SchemaRow(Row):
    table = "schemas"

    tenant: str
    schema_id: str
    type_name: str
    description: bytes
    json_schema: bytes
    created_by: str
    created_at: int


class SchemaName(Row):
    table = "schema_names"

    tenant: str
    name: str
    schema_id: str


class Counter(Row):
    table = "counters"

    tenant: str
    name: str
    revision: int
    taken: int


class ContextRow(Row):
    table = "contexts"
    subject_kind = "context"

    tenant: str
    context_id: str
    revision: int
    domain: str
    owner: str
    created_at: int
    updated_at: int
    expires_at: int = 0
    version: int = 0
    schema_id: str = ""
    readers: tuple[str, ...] = ()
    writers: tuple[str, ...] = ()
    participants: tuple[str, ...] = ()
    metadata: bytes = b""
    settings_events: int = 0
    producer_task: str = ""
    producer: str = ""
    erased: int = 0
    guarded: int = 0
    """Whether an approval has ever been based on it. 0 says, without a read, that a write voids none."""

    def weight(self) -> int:
        return (
            600 + len(self.metadata) + 100 * (len(self.readers) + len(self.writers) + len(self.participants))
        )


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


class ArtifactRow(Row):
    """A stored artifact. A deleted one stays, so that those who could read it may still mention it."""

    table = "artifacts"

    tenant: str
    artifact_id: str
    revision: int
    owner: str
    sha256: str
    size: int
    created_at: int
    media_type: str
    filename: str
    readers: tuple[str, ...] = ()
    task_id: str = ""
    use: int = 0
    """See `artifacts.records`."""
    expires_at: int = 0
    deleted: int = 0

    def weight(self) -> int:
        return 1000 + 100 * len(self.readers)


class ArtifactLink(Row):
    """The task was handed the artifact, so its submitter and its agent may read it."""

    table = "artifact_links"
    key_length = 3
    overwrites = True

    tenant: str
    artifact_id: str
    task_id: str
    created_at: int


class BlobRow(Row):
    """One content of a tenant's. See `artifacts.blobs`."""

    table = "blobs"

    tenant: str
    sha256: str
    revision: int
    size: int
    generation: int
    state: str
    holders: int = 0
    due_at: int = 0
    """When it is removed, unless an artifact holds it by then."""


class ArtifactStoreRow(Row):
    """Names an empty file in the one store that the blobs are in."""

    table = "artifact_store"
    key_length = 1

    only_row: int
    mark: str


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


class ToolServerRow(Row):
    table = "tool_servers"
    subject_kind = "tool"

    tenant: str
    name: str
    revision: int
    created_at: int
    updated_at: int = 0
    url: str = ""
    timeout_seconds: float = 0.0
    secret: str = ""
    """A secret's name."""
    secret_header: str = ""
    credentials: bytes = b""
    """A serialised ToolServer with only that field."""
    offers: bytes = b"{}"
    """See `tools.offers`."""
    policies: bytes = b"{}"
    """Serialised ToolPolicy messages by the server's own names, as JSON."""
    warnings: tuple[str, ...] = ()
    deleted: int = 0

    def weight(self) -> int:
        return 1000 + len(self.offers) + len(self.policies)


class EffectRow(Row):
    """See `tools.effects`."""

    table = "effects"
    key_length = 3

    tenant: str
    tool: str
    business_key: str
    revision: int
    state: str = ""
    task_id: str = ""
    arguments_hash: bytes = b""
    entry_id: str = ""
    result: bytes = b""
    """Only if it came after its task had ended."""
    doubted_at: int = 0
    """When its attempt was cut short, if the tool may then still have been at work."""
    changes: int = 0
    updated_at: int = 0


class FreezeRow(Row):
    table = "freezes"

    tenant: str
    target: str
    revision: int
    frozen: int
    changed_by: str
    changed_at: int
    reason: str


class Continuation(Row):
    """The one run that goes on from a failed one."""

    table = "continuations"

    tenant: str
    run_id: str
    next_run_id: str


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
