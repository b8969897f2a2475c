-- Times are microseconds since the Unix epoch, and 0 means never. Lists are JSON arrays of strings.
-- A table with a revision is written by compare-and-swap, which relies on that column's NOT NULL.

CREATE TABLE writers (
    writer BIGINT PRIMARY KEY,
    revision BIGINT NOT NULL,
    node TEXT NOT NULL,
    lease_until BIGINT NOT NULL,
    batch BIGINT NOT NULL,
    position BIGINT NOT NULL,
    head BYTEA NOT NULL
);

CREATE TABLE events (
    tenant TEXT COLLATE "C" NOT NULL,
    subject TEXT COLLATE "C" NOT NULL,
    number BIGINT NOT NULL CHECK (number > 0),
    kind TEXT NOT NULL,
    actor TEXT NOT NULL CHECK (actor <> ''),
    at BIGINT NOT NULL,
    payload BYTEA,
    detail TEXT NOT NULL,
    context_id TEXT NOT NULL,
    agent_type TEXT NOT NULL,
    owner TEXT NOT NULL,
    writer BIGINT NOT NULL,
    position BIGINT NOT NULL,
    payload_hash BYTEA NOT NULL,
    hash BYTEA NOT NULL,
    salt BYTEA NOT NULL,
    PRIMARY KEY (writer, position)
);
CREATE UNIQUE INDEX events_by_subject ON events (subject, tenant, number);
-- Tasks are searched by their rows. Context writes are kept apart, so that they do not bury rarer events.
CREATE INDEX events_by_time ON events (tenant, (kind = 'written'), at, writer, position) WHERE agent_type = '';

CREATE TABLE log_checkpoints (
    writer BIGINT NOT NULL,
    after BIGINT NOT NULL,
    through BIGINT NOT NULL,
    head BYTEA NOT NULL,
    root BYTEA NOT NULL,
    signed_at BIGINT NOT NULL,
    witnessed BIGINT NOT NULL,
    key_id TEXT NOT NULL,
    signature BYTEA NOT NULL,
    PRIMARY KEY (writer, after)
);

-- A writer's records through position may have been deleted.
CREATE TABLE log_floors (
    writer BIGINT PRIMARY KEY,
    revision BIGINT NOT NULL,
    position BIGINT NOT NULL,
    head BYTEA NOT NULL,
    key_id TEXT NOT NULL,
    signature BYTEA NOT NULL
);

-- For a checkpoint below the floor that still has records: the hashes that prove them.
CREATE TABLE log_remnants (
    writer BIGINT NOT NULL,
    after BIGINT NOT NULL,
    through BIGINT NOT NULL,
    hashes BYTEA NOT NULL,
    PRIMARY KEY (writer, after)
);

CREATE TABLE exports (
    name TEXT COLLATE "C" PRIMARY KEY,
    revision BIGINT NOT NULL,
    node TEXT NOT NULL,
    positions TEXT NOT NULL
);

CREATE TABLE receipts (
    key TEXT COLLATE "C" NOT NULL,
    principal TEXT COLLATE "C" NOT NULL,
    tenant TEXT COLLATE "C" NOT NULL,
    fingerprint BYTEA NOT NULL,
    response BYTEA NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (key, principal, tenant)
);
CREATE INDEX receipts_by_expiry ON receipts (expires_at);

CREATE TABLE nonces (
    nonce TEXT COLLATE "C" NOT NULL,
    credential_id TEXT COLLATE "C" NOT NULL,
    tenant TEXT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (nonce, credential_id)
);
CREATE INDEX nonces_by_expiry ON nonces (expires_at);

CREATE TABLE credentials (
    credential_id TEXT COLLATE "C" PRIMARY KEY,
    revision BIGINT NOT NULL,
    tenant TEXT COLLATE "C" NOT NULL,
    kind TEXT NOT NULL CHECK (kind IN (
        'key', 'agent_token', 'admin_token', 'user_token', 'enrolment_token', 'broker_key',
        'oauth_client', 'certificate'
    )),
    principal TEXT COLLATE "C" NOT NULL,
    created_at BIGINT NOT NULL,
    public_key TEXT NOT NULL,
    not_before BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    revoked_at BIGINT NOT NULL
);
CREATE INDEX credentials_by_principal ON credentials (tenant, principal, credential_id);

CREATE TABLE tenants (
    name TEXT COLLATE "C" PRIMARY KEY,
    revision BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    description TEXT NOT NULL,
    suspended BIGINT NOT NULL,
    private_network BIGINT NOT NULL,
    calls_per_second DOUBLE PRECISION NOT NULL,
    open_tasks BIGINT NOT NULL,
    tokens_per_day BIGINT NOT NULL,
    tokens_per_month BIGINT NOT NULL,
    artifact_bytes BIGINT NOT NULL
);
INSERT INTO tenants VALUES ('default', 0, 0, '', 0, 1, 0, 0, 0, 0, 0);

CREATE TABLE token_tallies (
    tenant TEXT COLLATE "C" NOT NULL,
    day TEXT COLLATE "C" NOT NULL,
    node TEXT COLLATE "C" NOT NULL,
    tokens BIGINT NOT NULL,
    PRIMARY KEY (tenant, day, node)
);

CREATE TABLE users (
    tenant TEXT COLLATE "C" NOT NULL,
    name TEXT COLLATE "C" NOT NULL,
    revision BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    roles TEXT NOT NULL,
    password_hash TEXT NOT NULL,
    disabled BIGINT NOT NULL,
    grants TEXT NOT NULL,
    PRIMARY KEY (tenant, name)
);

CREATE TABLE keyring (
    name TEXT COLLATE "C" PRIMARY KEY,
    revision BIGINT NOT NULL,
    key_id TEXT NOT NULL,
    fingerprint_key TEXT NOT NULL
);

CREATE TABLE secrets (
    tenant TEXT COLLATE "C" NOT NULL,
    name TEXT COLLATE "C" NOT NULL,
    revision BIGINT NOT NULL,
    version BIGINT NOT NULL,
    description TEXT NOT NULL,
    updated_by TEXT NOT NULL,
    updated_at BIGINT NOT NULL,
    sealed TEXT NOT NULL,
    PRIMARY KEY (tenant, name)
);
CREATE INDEX secrets_by_key ON secrets (substr(sealed, 1, 16)) WHERE sealed <> '';

CREATE TABLE agents (
    tenant TEXT COLLATE "C" NOT NULL,
    agent_type TEXT COLLATE "C" NOT NULL,
    revision BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    description TEXT NOT NULL,
    endpoint TEXT NOT NULL,
    private_endpoint BIGINT NOT NULL,
    timeout_seconds DOUBLE PRECISION NOT NULL,
    supported_schemas TEXT NOT NULL,
    output_schema TEXT NOT NULL,
    fallback_schema TEXT NOT NULL,
    allowed_callers TEXT NOT NULL,
    grants TEXT NOT NULL,
    skills BYTEA NOT NULL,
    input_modes TEXT NOT NULL,
    output_modes TEXT NOT NULL,
    require_signatures BIGINT NOT NULL,
    allow_repeated_message_ids BIGINT NOT NULL,
    offer_as_tool BIGINT NOT NULL,
    card BYTEA NOT NULL,
    card_url TEXT NOT NULL,
    binding TEXT NOT NULL,
    protocol_version TEXT NOT NULL,
    warnings TEXT NOT NULL,
    endpoint_token TEXT NOT NULL,
    require_approval BIGINT NOT NULL,
    is_flow BIGINT NOT NULL,
    PRIMARY KEY (tenant, agent_type)
);

CREATE TABLE presence (
    tenant TEXT COLLATE "C" NOT NULL,
    agent_type TEXT COLLATE "C" NOT NULL,
    node TEXT COLLATE "C" NOT NULL,
    present BIGINT NOT NULL,
    PRIMARY KEY (tenant, agent_type, node)
);

CREATE TABLE schemas (
    tenant TEXT COLLATE "C" NOT NULL,
    schema_id TEXT COLLATE "C" NOT NULL,
    type_name TEXT NOT NULL,
    description BYTEA NOT NULL,
    json_schema BYTEA NOT NULL,
    created_by TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (tenant, schema_id)
);

-- Ids and type names share one namespace, because either works wherever the other does.
CREATE TABLE schema_names (
    tenant TEXT COLLATE "C" NOT NULL,
    name TEXT COLLATE "C" NOT NULL,
    schema_id TEXT NOT NULL,
    PRIMARY KEY (tenant, name)
);

CREATE TABLE counters (
    tenant TEXT COLLATE "C" NOT NULL,
    name TEXT COLLATE "C" NOT NULL,
    revision BIGINT NOT NULL,
    taken BIGINT NOT NULL,
    PRIMARY KEY (tenant, name)
);

-- A version's data is the payload of its event. Version 0 is a reserved id.
CREATE TABLE contexts (
    tenant TEXT COLLATE "C" NOT NULL,
    context_id TEXT COLLATE "C" NOT NULL,
    revision BIGINT NOT NULL,
    domain TEXT NOT NULL,
    owner TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    version BIGINT NOT NULL CHECK (version >= 0),
    schema_id TEXT NOT NULL,
    readers TEXT NOT NULL,
    writers TEXT NOT NULL,
    participants TEXT NOT NULL,
    metadata BYTEA NOT NULL,
    settings_events BIGINT NOT NULL,
    producer_task TEXT NOT NULL,
    producer TEXT NOT NULL,
    erased BIGINT NOT NULL,
    guarded BIGINT NOT NULL,
    PRIMARY KEY (tenant, context_id)
);
CREATE INDEX contexts_by_expiry ON contexts (expires_at) WHERE expires_at > 0;
-- By a column that writes leave alone, so that PostgreSQL need not touch any index for them.
CREATE INDEX contexts_erased ON contexts (created_at, context_id) WHERE erased = 1;

-- A task's input, messages, artifacts and output are the payloads of its events, as is a run's trace.
CREATE TABLE tasks (
    tenant TEXT COLLATE "C" NOT NULL,
    task_id TEXT COLLATE "C" NOT NULL,
    revision BIGINT NOT NULL,
    agent_type TEXT COLLATE "C" NOT NULL,
    owner TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    deadline BIGINT NOT NULL,
    max_attempts BIGINT NOT NULL,
    context_id TEXT COLLATE "C" NOT NULL,
    context_version BIGINT NOT NULL,
    pinned BIGINT NOT NULL,
    write_output BIGINT NOT NULL,
    intent TEXT NOT NULL,
    lane BIGINT NOT NULL,
    record_hashes BIGINT NOT NULL,
    trace_id TEXT NOT NULL,
    metadata BYTEA NOT NULL,
    state TEXT NOT NULL CHECK (state IN (
        'submitted', 'working', 'input-required', 'auth-required', 'completed', 'failed', 'canceled', 'rejected'
    )),
    last_event BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    ready_at BIGINT NOT NULL,
    attempt BIGINT NOT NULL,
    failures BIGINT NOT NULL,
    node TEXT COLLATE "C" NOT NULL,
    stored_bytes BIGINT NOT NULL,
    open_artifacts TEXT NOT NULL,
    error BYTEA NOT NULL,
    output_version BIGINT NOT NULL,
    input_hash TEXT NOT NULL,
    output_hash TEXT NOT NULL,
    conversation_id TEXT NOT NULL,
    skill TEXT NOT NULL,
    schema_id TEXT NOT NULL,
    accepted_output_modes TEXT NOT NULL,
    webhook_changes BIGINT NOT NULL,
    parent_id TEXT COLLATE "C" NOT NULL,
    node_id TEXT NOT NULL,
    depth BIGINT NOT NULL,
    requesters TEXT NOT NULL,
    offspring BIGINT NOT NULL,
    flow_version BIGINT NOT NULL,
    token_budget BIGINT NOT NULL,
    tokens BIGINT NOT NULL,
    time_left BIGINT NOT NULL,
    approval_id TEXT NOT NULL,
    approved BIGINT NOT NULL,
    erased BIGINT NOT NULL,
    retries TEXT NOT NULL,
    end_user TEXT NOT NULL,
    scopes TEXT NOT NULL,
    business_key TEXT NOT NULL,
    awaiting TEXT COLLATE "C" NOT NULL,
    awaited BIGINT NOT NULL,
    untold BIGINT NOT NULL,
    trace TEXT NOT NULL,
    PRIMARY KEY (tenant, task_id),
    CHECK ((state = 'working' AND flow_version = 0) = (node <> ''))
);
CREATE INDEX tasks_queued ON tasks (tenant, agent_type, lane, ready_at) WHERE state = 'submitted';
CREATE INDEX tasks_leased ON tasks (node) WHERE node <> '';
CREATE INDEX tasks_by_deadline ON tasks (deadline)
    WHERE state IN ('submitted', 'working', 'input-required', 'auth-required');
CREATE INDEX tasks_by_caller ON tasks (tenant, agent_type, owner, updated_at);
CREATE INDEX tasks_by_context ON tasks (tenant, context_id, task_id) WHERE context_id <> '';
CREATE INDEX tasks_by_parent ON tasks (tenant, parent_id, task_id) WHERE parent_id <> '';
CREATE INDEX tasks_to_recall ON tasks (task_id) WHERE offspring = 2;
CREATE INDEX tasks_waiting ON tasks (tenant, awaiting, task_id)
    WHERE awaiting <> '' AND state IN ('submitted', 'input-required');
CREATE INDEX tasks_by_business_key ON tasks (tenant, agent_type, business_key, task_id) WHERE business_key <> '';
CREATE INDEX tasks_to_wake_for ON tasks (task_id) WHERE awaited = 2;
CREATE INDEX tasks_to_erase ON tasks (updated_at, task_id)
    WHERE state IN ('completed', 'failed', 'canceled', 'rejected') AND erased < 2;
CREATE INDEX tasks_to_delete ON tasks (updated_at, task_id) WHERE erased = 2 AND parent_id = '';
CREATE INDEX tasks_runs ON tasks (tenant, task_id) WHERE flow_version > 0;

CREATE TABLE checkpoints (
    tenant TEXT COLLATE "C" NOT NULL,
    task_id TEXT COLLATE "C" NOT NULL,
    data BYTEA NOT NULL,
    PRIMARY KEY (tenant, task_id)
);

-- A webhook's outbox is its task's events from next_event on.
CREATE TABLE webhooks (
    tenant TEXT COLLATE "C" NOT NULL,
    task_id TEXT COLLATE "C" NOT NULL,
    webhook_id TEXT COLLATE "C" NOT NULL,
    revision BIGINT NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('active', 'finished', 'given-up', 'deleted')),
    node TEXT COLLATE "C" NOT NULL,
    url TEXT NOT NULL,
    receiver TEXT COLLATE "C" NOT NULL,
    auth_scheme TEXT NOT NULL,
    sealed TEXT NOT NULL,
    format BIGINT NOT NULL,
    created_by TEXT NOT NULL,
    credential_id TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    next_event BIGINT NOT NULL,
    next_post BIGINT NOT NULL,
    ready_at BIGINT NOT NULL,
    failures BIGINT NOT NULL,
    last_error TEXT NOT NULL,
    PRIMARY KEY (tenant, task_id, webhook_id)
);
CREATE INDEX webhooks_by_key ON webhooks (substr(sealed, 1, 16)) WHERE sealed <> '';
CREATE INDEX webhooks_active ON webhooks (tenant, task_id) WHERE state = 'active';

CREATE TABLE artifacts (
    tenant TEXT COLLATE "C" NOT NULL,
    artifact_id TEXT COLLATE "C" NOT NULL,
    revision BIGINT NOT NULL,
    owner TEXT NOT NULL,
    sha256 TEXT COLLATE "C" NOT NULL,
    size BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    media_type TEXT NOT NULL,
    filename TEXT NOT NULL,
    readers TEXT NOT NULL,
    task_id TEXT COLLATE "C" NOT NULL,
    use BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    deleted BIGINT NOT NULL,
    PRIMARY KEY (tenant, artifact_id)
);
CREATE INDEX artifacts_by_expiry ON artifacts (expires_at) WHERE expires_at > 0;
CREATE INDEX artifacts_deleted ON artifacts (created_at, artifact_id) WHERE deleted = 1;
CREATE INDEX artifact_sizes ON artifacts (tenant, size) WHERE deleted = 0 AND size > 0;

CREATE TABLE artifact_links (
    tenant TEXT COLLATE "C" NOT NULL,
    artifact_id TEXT COLLATE "C" NOT NULL,
    task_id TEXT COLLATE "C" NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (tenant, artifact_id, task_id)
);
CREATE INDEX artifact_links_by_task ON artifact_links (tenant, task_id, artifact_id);

CREATE TABLE blobs (
    tenant TEXT COLLATE "C" NOT NULL,
    sha256 TEXT COLLATE "C" NOT NULL,
    revision BIGINT NOT NULL,
    size BIGINT NOT NULL,
    generation BIGINT NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('pending', 'stored', 'doomed', 'gone')),
    holders BIGINT NOT NULL,
    due_at BIGINT NOT NULL,
    PRIMARY KEY (tenant, sha256)
);
CREATE INDEX blobs_due ON blobs (due_at) WHERE due_at > 0;

CREATE TABLE artifact_store (
    only_row BIGINT PRIMARY KEY,
    mark TEXT NOT NULL
);

CREATE TABLE flows (
    tenant TEXT COLLATE "C" NOT NULL,
    flow_id TEXT COLLATE "C" NOT NULL,
    revision BIGINT NOT NULL,
    latest_version BIGINT NOT NULL,
    live_version BIGINT NOT NULL,
    canary_version BIGINT NOT NULL,
    canary_percent DOUBLE PRECISION NOT NULL,
    once_live TEXT NOT NULL,
    PRIMARY KEY (tenant, flow_id)
);

CREATE TABLE flow_versions (
    tenant TEXT COLLATE "C" NOT NULL,
    flow_id TEXT COLLATE "C" NOT NULL,
    version BIGINT NOT NULL,
    description TEXT NOT NULL,
    created_by TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    definition BYTEA NOT NULL,
    PRIMARY KEY (tenant, flow_id, version)
);

CREATE TABLE tool_servers (
    tenant TEXT COLLATE "C" NOT NULL,
    name TEXT COLLATE "C" NOT NULL,
    revision BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    url TEXT NOT NULL,
    timeout_seconds DOUBLE PRECISION NOT NULL,
    secret TEXT NOT NULL,
    secret_header TEXT NOT NULL,
    credentials BYTEA NOT NULL,
    offers BYTEA NOT NULL,
    policies BYTEA NOT NULL,
    warnings TEXT NOT NULL,
    deleted BIGINT NOT NULL,
    PRIMARY KEY (tenant, name)
);

CREATE TABLE effects (
    tenant TEXT COLLATE "C" NOT NULL,
    tool TEXT COLLATE "C" NOT NULL,
    business_key TEXT COLLATE "C" NOT NULL,
    revision BIGINT NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('open', 'asked', 'done', 'unknown', 'free')),
    task_id TEXT NOT NULL,
    arguments_hash BYTEA NOT NULL,
    entry_id TEXT NOT NULL,
    result BYTEA NOT NULL,
    doubted_at BIGINT NOT NULL,
    changes BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    PRIMARY KEY (tenant, tool, business_key)
);

CREATE TABLE freezes (
    tenant TEXT COLLATE "C" NOT NULL,
    target TEXT COLLATE "C" NOT NULL,
    revision BIGINT NOT NULL,
    frozen BIGINT NOT NULL,
    changed_by TEXT NOT NULL,
    changed_at BIGINT NOT NULL,
    reason TEXT NOT NULL,
    PRIMARY KEY (tenant, target)
);

CREATE TABLE continuations (
    tenant TEXT COLLATE "C" NOT NULL,
    run_id TEXT COLLATE "C" NOT NULL,
    next_run_id TEXT NOT NULL,
    PRIMARY KEY (tenant, run_id)
);

CREATE TABLE approvals (
    tenant TEXT COLLATE "C" NOT NULL,
    approval_id TEXT COLLATE "C" NOT NULL,
    revision BIGINT NOT NULL,
    kind TEXT NOT NULL CHECK (kind IN ('action', 'notice', 'outcome')),
    state TEXT NOT NULL CHECK (state IN (
        'pending', 'approved', 'rejected', 'expired', 'void', 'acknowledged', 'resolved'
    )),
    task_id TEXT NOT NULL,
    run_id TEXT COLLATE "C" NOT NULL,
    created_at BIGINT NOT NULL,
    request BYTEA NOT NULL,
    expires_at BIGINT NOT NULL,
    context_id TEXT COLLATE "C" NOT NULL,
    context_version BIGINT NOT NULL,
    context_paths TEXT NOT NULL,
    basis BYTEA NOT NULL,
    decided_by TEXT NOT NULL,
    decided_at BIGINT NOT NULL,
    comment TEXT NOT NULL,
    delivered_by TEXT NOT NULL,
    PRIMARY KEY (tenant, approval_id)
);
CREATE INDEX approvals_by_state ON approvals (tenant, state, approval_id);
CREATE INDEX approvals_by_task ON approvals (tenant, task_id);
CREATE INDEX approvals_by_run ON approvals (tenant, run_id, approval_id);
CREATE INDEX approvals_by_context ON approvals (tenant, context_id) WHERE state = 'pending' AND context_id <> '';
