"""The broker's settings, with their defaults. Every limit that an operator can change is here."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

_Port = Annotated[int, Meta(ge=0, le=65535)]
_Count = Annotated[int, Meta(ge=1)]
_Share = Annotated[float, Meta(ge=0, le=1)]
_Seconds = Annotated[float, Meta(gt=0, le=366 * 86400)]
_Age = Annotated[float, Meta(gt=0, le=100 * 366 * 86400)]

IntentStep = Literal["permission", "quota", "context_limit", "cache", "priority", "record_hashes", "approval"]


class _Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Tls(_Section, frozen=True):
    cert_file: str
    key_file: str
    client_ca_file: str = ""
    """The authorities whose client certificates identify agents. None is asked for if unset."""
    require_client_cert: bool = True
    """If not, HTTP takes connections with or without one, and gRPC takes them on `mtls_grpc_port`."""
    mtls_grpc_port: _Port = 50052
    client_uri_prefix: Annotated[str, Meta(min_length=1)] = "waypost://"
    """In a certificate's URI, it comes before AGENT or TENANT/AGENT."""


class Server(_Section, frozen=True):
    host: str = "127.0.0.1"
    port: _Port = 8080
    grpc_port: _Port = 50051
    workers: Annotated[int, Meta(ge=1, le=256)] = 1
    hung_worker_seconds: _Seconds = 30
    """How long one of those workers may leave its supervisor unanswered before it is killed and replaced."""
    dev: bool = False
    tls: Tls | None = None
    public_url: str = ""
    """Where clients reach the HTTP listener, with any proxy's prefix. The bound address if unset."""
    public_grpc_address: str = ""
    """The same for gRPC, as host:port."""
    keepalive_seconds: _Seconds = 15
    """How long an SSE stream stays silent."""
    heartbeat_seconds: _Seconds = 5
    """How long a session stays silent. After three times this, its tasks go to other workers."""
    node_lease_seconds: _Seconds = 5
    """How long after a broker dies its tasks go to other workers."""
    drain_seconds: Annotated[float, Meta(ge=0, le=3600)] = 0
    """How long after SIGTERM the node goes on serving, with its readiness failing and no new attempts."""
    shutdown_seconds: _Seconds = 5


class Group(_Section, frozen=True):
    roles: tuple[Literal["admin", "author", "approver", "auditor", "agent"], ...] = ()
    grants: tuple[str, ...] = ()


class Provider(_Section, frozen=True):
    issuer: str
    audience: tuple[str, ...]
    """A token must name one of these."""
    jwks_url: str = ""
    """Found by OpenID Connect discovery if unset."""
    tenant: str = "default"
    required_claims: dict[str, str] = field(default_factory=dict)
    user_claim: str = "sub"
    groups_claim: str = "groups"
    scopes_claim: str = "scope"
    """It limits the scopes that grants give. With no name, they alone decide."""
    local_names: bool = False
    """Whether its people are the ones who have the same names in local accounts."""
    groups: dict[str, Group] = field(default_factory=dict)
    """What the members of each get. "*" is everyone."""
    agents: dict[str, str] = field(default_factory=dict)
    """The agent type of each `sub` that is not a person."""


class Identity(_Section, frozen=True):
    task_token_seconds: Annotated[int, Meta(ge=1, le=3600)] = 300
    access_token_seconds: Annotated[int, Meta(ge=1, le=86400)] = 900
    providers: dict[str, Provider] = field(default_factory=dict)
    keys_refresh_seconds: _Seconds = 300
    """A provider's keys are fetched again once they are this old."""
    keys_retry_seconds: _Seconds = 10
    """The least time between two fetches from one provider."""
    keys_max_age_seconds: _Seconds = 86400
    """How long its keys are trusted while it is down."""


class Sqlite(_Section, frozen=True):
    path: str = ""
    """`waypost.db` in the data directory if unset."""


class Storage(_Section, frozen=True):
    type: Literal["sqlite", "postgres"] | None = None
    """Follows from `database_url` if unset."""
    data_dir: str = "waypost-data"
    database_url: str = ""
    transaction_pooling: bool = False
    """Whether that URL leads to a pooler in transaction mode, such as pgbouncer."""
    sqlite: Sqlite = Sqlite()

    @property
    def sqlite_file(self) -> Path:
        return Path(self.sqlite.path or Path(self.data_dir, "waypost.db")).expanduser()


class Redis(_Section, frozen=True):
    url: str = ""
    prefix: str = "waypost"
    """Of its keys and its channel. Clusters that share a Redis each need their own."""
    timeout_seconds: _Seconds = 0.25
    """How long a count may take, before the node counts by itself."""


class Logging(_Section, frozen=True):
    level: Literal["debug", "info", "warning", "error"] = "info"


class Tracing(_Section, frozen=True):
    otlp_endpoint: str = ""
    """The base URL of an OTLP/HTTP receiver. Nothing is traced if unset."""
    sample_ratio: _Share = 1
    """Of the traces that start here. A caller's `traceparent` decides for its own."""
    service_name: Annotated[str, Meta(min_length=1)] = "waypost"


class Limits(_Section, frozen=True):
    context_calls_per_second: Annotated[float, Meta(gt=0)] = 5
    document_bytes: Annotated[int, Meta(ge=1024, le=2**24)] = 2**20
    inline_bytes: Annotated[int, Meta(ge=1024)] = 2**15
    """A message or a chunk over this has its largest parts moved to the artifact store."""
    document_depth: Annotated[int, Meta(ge=1, le=128)] = 64
    schema_bytes: _Count = 2**18
    flow_bytes: _Count = 2**18
    task_events: _Count = 100_000
    task_bytes: _Count = 2**24
    """Of all the input, messages, artifacts and output of one task."""
    session_calls: _Count = 4096
    queued_calls: _Count = 10_000
    """That wait to start. A large one counts once for every 16 KiB."""
    queue_seconds: Annotated[float, Meta(gt=0, le=60)] = 0.5
    """Once a tenant's call has waited this long, its new ones are refused."""
    pending_changes: _Count = 20_000
    cache_bytes: _Count = 2**26
    signature_age_seconds: _Seconds = 300
    idempotency_seconds: _Seconds = 86400

    @property
    def request_bytes(self) -> int:
        """The largest HTTP body, gRPC message or session frame. Base64 and a batch need room to spare."""
        return max(2**22, 2 * self.document_bytes)


class Tasks(_Section, frozen=True):
    max_attempts: Annotated[int, Meta(ge=1, le=100)] = 3
    retry_delay_seconds: _Seconds = 1
    """Before the second attempt. It doubles with each failure, and jitter takes off up to half."""
    max_retry_delay_seconds: _Seconds = 60


class HttpAgents(_Section, frozen=True):
    probe_seconds: _Seconds = 30
    probe_misses: _Count = 5
    concurrency: _Count = 16
    """Calls in flight to one endpoint."""
    allow_private_endpoints: bool = False
    """For endpoints that come with an enrolment token. An administrator's may always be private."""


class Webhooks(_Section, frozen=True):
    allowed_private_hosts: tuple[str, ...] = ()
    """Names, addresses and networks that get posts although they are not public."""
    allow_public: bool = True
    """If not, only the listed hosts get posts. Other webhooks are stored, and given up without a lookup."""
    per_task: Annotated[int, Meta(ge=1, le=100)] = 10
    timeout_seconds: _Seconds = 15
    max_attempts: Annotated[int, Meta(ge=1, le=1000)] = 20
    """Failed posts in a row, after which a webhook is given up."""
    retry_delay_seconds: _Seconds = 1
    """Before the second attempt. It doubles with each failure, and jitter takes off up to half."""
    max_retry_delay_seconds: _Seconds = 600
    concurrency: _Count = 256
    """Posts in flight from this node."""
    receiver_concurrency: _Count = 16
    """Those of them to one host and port."""


class S3(_Section, frozen=True):
    bucket: str
    prefix: str = ""
    endpoint: str = ""
    """Amazon's if unset."""
    region: str = ""
    access_key_id: str = ""
    secret_access_key: str = ""
    ambient_credentials: bool = False
    """In place of the keys, use the AWS_* variables or the machine's role."""


class Artifacts(_Section, frozen=True):
    path: str = ""
    """`artifacts` in the data directory if unset. With S3 it only holds uploads under way."""
    s3: S3 | None = None
    max_bytes: _Count = 5 * 2**30
    part_ttl_seconds: _Seconds | None = None
    """How long the content of a task's large part is kept. As long as its task's if unset."""
    transfers_per_caller: _Count = 32
    idle_seconds: _Seconds = 60
    """How long a transfer may stand still."""
    abandoned_seconds: _Seconds = 3600
    """When what an unfinished upload left is removed. Longer than the largest takes to reach the store."""
    ticket_seconds: _Seconds = 3600
    """How long a URL works that stands for a large part in A2A, or for an HTTP agent."""


class Approvals(_Section, frozen=True):
    timeout_seconds: _Seconds = 86400
    """How long a person has for an approval that sets no time, or for the question of a flow's node."""
    notify_url: str = ""
    """Gets a post for each new entry of the inbox."""
    notify_token: str = ""
    """Sent to that URL as a bearer token."""


class Secrets(_Section, frozen=True):
    master_key_file: str = ""
    """If unset, `master.key` in the data directory, which is made when it is first needed."""
    lease_seconds: Annotated[float, Meta(gt=0, le=300)] = 300


class Audit(_Section, frozen=True):
    checkpoint_seconds: _Seconds = 10
    """How long a record may stay unsigned."""
    erase_after_seconds: _Age | None = None
    """How long after a task ends its content is erased. Never if unset."""
    delete_after_seconds: _Age | None = None
    """How long log records, erased tasks and old context versions are kept. For ever if unset."""
    business_key_seconds: _Age | None = None
    """How long a call that took effect holds its business key. For ever if unset."""


class Discovery(_Section, frozen=True):
    embedding_model: str = ""
    """A Hugging Face id or a folder. Ranking is lexical alone if unset."""
    min_score: _Share | None = None
    """A query whose best match scores less is not routed. Like `margin`, its default follows the ranking."""
    margin: _Share | None = None
    """Nor is one whose second skill is within this share of the best one's score."""


class A2A(_Section, frozen=True):
    default_agent: str = ""
    """Gets the gRPC calls that name no tenant, and has its card at the root."""
    poll_seconds: _Seconds = 2
    """The longest time between two reads of a task on an A2A server that does not stream."""


class Tools(_Section, frozen=True):
    concurrency: _Count = 128
    """Calls in flight to one tool from this node."""
    breaker_failures: _Count = 5
    """Requests in a row that a server does not answer, after which its circuit breaker opens."""
    breaker_seconds: _Seconds = 10
    """How long it then refuses requests, before it lets one through as a trial."""
    reply_bytes: _Count = 2**22
    """Of one message from a server."""
    idle_sessions: _Count = 1000
    """Sessions with servers on older revisions that this node keeps for reuse."""
    session_seconds: _Seconds = 300
    """How long it keeps one."""
    parked_calls: _Count = 1000
    """Requests to such servers that wait on this node for the answer to a question."""
    question_seconds: _Seconds = 600
    """How long one waits."""


class Mcp(_Section, frozen=True):
    hold_seconds: Annotated[float, Meta(ge=0, le=3600)] = 10
    """How long a call at /mcp waits for a person, before its caller is told to repeat it later."""
    agent_seconds: _Seconds = 50
    """How long a call waits for an agent or a flow. Many clients give up after 60."""
    sessions: _Count = 1000
    """Of one tenant's clients on older revisions, on this node."""
    sessions_per_credential: _Count = 100
    """How many of them one credential may hold."""
    session_seconds: _Seconds = 1800
    """How long one lasts with no request and no open stream."""
    allowed_origins: tuple[str, ...] = ()
    """Those that a request may name in its Origin header, beside the broker's own."""


class KafkaSubmissions(_Section, frozen=True):
    topic: str
    dead_letter_topic: str
    token_file: str
    """Holds the token of whoever submits this topic's records."""
    group: str = ""
    """The consumer group. `waypost-NAME` if unset."""


class Kafka(_Section, frozen=True):
    bootstrap_servers: tuple[str, ...]
    client: dict[str, str | int | bool] = field(default_factory=dict)
    """librdkafka's properties."""
    source: str = "/waypost"
    """How each CloudEvent's source starts."""
    task_topic: str = ""
    task_content: bool = False
    """Whether task events carry inputs, messages and outputs."""
    audit_topic: str = ""
    submissions: dict[str, KafkaSubmissions] = field(default_factory=dict)

    @property
    def exports(self) -> bool:
        return bool(self.task_topic or self.audit_topic)


class Intent(_Section, frozen=True):
    description: str = ""
    steps: tuple[IntentStep, ...] = ("context_limit",)
    quota_per_second: Annotated[float, Meta(gt=0)] = 20
    cache_seconds: _Seconds = 300


_BUILT_IN_INTENTS = {
    "data_enrichment": Intent(
        description="Adds to data with no side effect, so a repeated execute is answered from a cache.",
        steps=("context_limit", "cache"),
    ),
    "decision_approval": Intent(
        description="Makes a decision: never cached, and its task keeps the hashes of input and output.",
        steps=("context_limit", "record_hashes"),
    ),
    "error_recovery": Intent(
        description="Repairs a failure: skips the context limit and goes first in the queue.",
        steps=("permission", "quota", "priority"),
    ),
}


class Config(_Section, frozen=True):
    server: Server = Server()
    identity: Identity = field(default_factory=Identity)
    storage: Storage = Storage()
    redis: Redis = Redis()
    logging: Logging = Logging()
    tracing: Tracing = Tracing()
    limits: Limits = Limits()
    tasks: Tasks = Tasks()
    http_agents: HttpAgents = HttpAgents()
    webhooks: Webhooks = Webhooks()
    artifacts: Artifacts = Artifacts()
    approvals: Approvals = Approvals()
    secrets: Secrets = Secrets()
    audit: Audit = Audit()
    discovery: Discovery = Discovery()
    a2a: A2A = A2A()
    mcp: Mcp = Mcp()
    tools: Tools = Tools()
    kafka: Kafka | None = None
    intents: dict[str, Intent] = field(default_factory=dict)
    """Added to the built-in intents, or in place of one with the same name."""

    @property
    def all_intents(self) -> dict[str, Intent]:
        return dict(sorted((_BUILT_IN_INTENTS | self.intents).items()))
