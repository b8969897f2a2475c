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

CREATE INDEX tasks_to_delete ON tasks (updated_at, task_id) WHERE erased = 2 AND parent_id = '';
-- By a column that writes leave alone, so that PostgreSQL need not touch any index for them.
CREATE INDEX contexts_erased ON contexts (created_at, context_id) WHERE erased = 1;
CREATE INDEX artifacts_deleted ON artifacts (created_at, artifact_id) WHERE deleted = 1;
