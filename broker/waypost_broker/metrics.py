"""Every Prometheus metric that the broker exports."""

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)

from waypost_broker.tallies import Spread, Tally

disable_created_metrics()  # type: ignore[no-untyped-call]
REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)
NOT_SUMMED = {
    "process_start_time_seconds": min,
    "waypost_kafka_export_lag_records": max,
    "waypost_kafka_submission_lag_records": max,
    "waypost_task_backlog": max,
    "waypost_tool_circuit_open": max,
}
"""How `--workers` combines the gauges that are not each worker's share of a whole."""

_GATE_MICROSECONDS = (
    25,
    50,
    75,
    100,
    125,
    150,
    175,
    200,
    225,
    250,
    300,
    350,
    400,
    500,
    750,
    1000,
    2500,
    10000,
)
_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10, 60)

REQUESTS = Tally(
    "waypost_requests",
    "Calls, by OK or the reason of refusal.",
    ["edge", "method", "outcome"],
    registry=REGISTRY,
)
GATE_SECONDS = Spread(
    "waypost_gate_seconds",
    "From a request's bytes being in hand to its change being queued for commit.",
    "edge",
    buckets=[microseconds / 1e6 for microseconds in _GATE_MICROSECONDS],
    registry=REGISTRY,
)
INTENT_REQUESTS = Counter(
    "waypost_intent_requests", "Calls that declared an intent.", ["intent", "outcome"], registry=REGISTRY
)
INTENT_CACHE = Counter(
    "waypost_intent_cache_lookups", "Lookups in an intent's cache.", ["intent", "result"], registry=REGISTRY
)
SECRET_HITS = Counter(
    "waypost_secret_scan_hits", "Fields refused by the secret scan.", ["source", "kind"], registry=REGISTRY
)
SECRET_FETCHES = Counter("waypost_secret_fetches", "Secrets leased to agents.", registry=REGISTRY)
QUOTA_REFUSALS = Counter(
    "waypost_quota_refusals", "Calls refused for a tenant's quota.", ["quota"], registry=REGISTRY
)
COMMIT_SECONDS = Histogram(
    "waypost_commit_seconds", "Time to store one batch of changes.", buckets=_SECONDS, registry=REGISTRY
)
COMMITTED_CHANGES = Counter("waypost_committed_changes", "Changes stored.", registry=REGISTRY)
TASK_TRANSITIONS = Tally(
    "waypost_task_transitions", "Tasks entering each state.", ["agent_type", "state"], registry=REGISTRY
)
REPORTED_TOKENS = Counter(
    "waypost_reported_tokens", "Model tokens that agents reported.", ["agent_type"], registry=REGISTRY
)
TASK_BACKLOG = Gauge(
    "waypost_task_backlog",
    "Tasks waiting for a worker, on all nodes.",
    ["tenant", "agent_type"],
    registry=REGISTRY,
)
WEBHOOK_POSTS = Counter(
    "waypost_webhook_posts", "Attempts to post to webhooks.", ["outcome"], registry=REGISTRY
)
WEBHOOKS_GIVEN_UP = Counter(
    "waypost_webhooks_given_up", "Webhooks that the broker stopped trying.", registry=REGISTRY
)
TOOL_CIRCUIT_OPEN = Gauge(
    "waypost_tool_circuit_open",
    "1 from when a tool server's circuit breaker opens until the server answers again.",
    ["tenant", "server"],
    registry=REGISTRY,
)
LOG_CHECKPOINTS = Counter("waypost_log_checkpoints", "Checkpoints signed.", registry=REGISTRY)
LOG_CHECKPOINT_REFUSALS = Counter(
    "waypost_log_checkpoint_refusals", "Times that a damaged log was left unsigned.", registry=REGISTRY
)
TASKS_ERASED = Counter("waypost_tasks_erased", "Tasks whose content retention erased.", registry=REGISTRY)
ROWS_DELETED = Counter(
    "waypost_rows_deleted", "Tasks and log records that retention deleted.", ["table"], registry=REGISTRY
)
ARTIFACT_BYTES = Counter(
    "waypost_artifact_bytes",
    "Content uploaded (in), downloaded (out) and taken from large parts (moved).",
    ["direction"],
    registry=REGISTRY,
)
KAFKA_EXPORT_LAG = Gauge(
    "waypost_kafka_export_lag_records", "Log records that Kafka does not have yet.", registry=REGISTRY
)
KAFKA_EXPORTED = Counter("waypost_kafka_events", "CloudEvents that Kafka acknowledged.", registry=REGISTRY)
KAFKA_MISSED = Counter(
    "waypost_kafka_missed_records", "Log records that were gone before their export.", registry=REGISTRY
)
KAFKA_SUBMISSION_LAG = Gauge(
    "waypost_kafka_submission_lag_records",
    "Records of a topic past its group's committed offsets.",
    ["topic"],
    registry=REGISTRY,
)
KAFKA_DEAD_LETTERS = Counter(
    "waypost_kafka_dead_letters", "Submissions that were refused.", ["topic", "reason"], registry=REGISTRY
)
KAFKA_ERRORS = Counter("waypost_kafka_errors", "Failures to reach or use Kafka.", registry=REGISTRY)
TOKENS_SIGNED = Counter("waypost_tokens_signed", "JWTs that this node made.", ["kind"], registry=REGISTRY)
KEY_FETCHES = Counter(
    "waypost_provider_key_fetches",
    "Fetches of an identity provider's keys.",
    ["provider", "outcome"],
    registry=REGISTRY,
)
WAKEUPS = Counter("waypost_wakeups", "Wake-ups from other nodes that brought news.", registry=REGISTRY)
REDIS_FAILURES = Counter("waypost_redis_failures", "Failed attempts to use Redis.", registry=REGISTRY)
QUEUED_CALLS = Gauge("waypost_queued_calls", "Calls that wait for their turn to start.", registry=REGISTRY)
SESSIONS = Gauge("waypost_sessions", "Open sessions.", registry=REGISTRY)
WATCHERS = Gauge("waypost_watchers", "Open watches, and calls that wait for a task.", registry=REGISTRY)
