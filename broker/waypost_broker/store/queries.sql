-- Both databases run these as they stand. {table} is that table's columns, in the order of its row class.
-- A line that starts with AND is left out when one of its parameters is None.
-- {wanted} is a table of wanted_tenant and wanted_id, which sets.py fills.

-- name: writers
SELECT {writers} FROM writers ORDER BY writer

-- name: storage_format
SELECT max(version) FROM migrations

-- name: next_log_writer
SELECT min(writer) FROM (
    SELECT min(writer) AS writer FROM events WHERE writer > :after
    UNION ALL SELECT min(writer) FROM log_checkpoints WHERE writer > :after
    UNION ALL SELECT min(writer) FROM writers WHERE writer > :after
) AS firsts

-- name: log_extent
-- Where a writer's row, its records and its checkpoints say that its log lies, at one moment.
SELECT
    (SELECT position FROM writers WHERE writer = :writer),
    (SELECT head FROM writers WHERE writer = :writer),
    coalesce((SELECT min(position) FROM events WHERE writer = :writer), 1),
    coalesce((SELECT max(position) FROM events WHERE writer = :writer), 0),
    coalesce((SELECT through FROM log_checkpoints WHERE writer = :writer ORDER BY after DESC LIMIT 1), 0)

-- name: log_hashes
SELECT hash FROM events WHERE writer = :writer AND position > :after AND position <= :through ORDER BY position

-- name: log_checkpoint_before
SELECT {log_checkpoints} FROM log_checkpoints WHERE writer = :writer
AND after < :position
ORDER BY after DESC LIMIT 1

-- name: log_checkpoint_page
SELECT {log_checkpoints} FROM log_checkpoints WHERE writer = :writer AND after >= :after AND after < :through
ORDER BY after LIMIT 1000

-- name: unlawful_erasures
-- The first of each subject.
SELECT position, tenant, subject FROM (
    SELECT min(position) AS position, tenant, subject FROM events
    WHERE writer = :writer AND position > :after AND position <= :through AND payload IS NULL
    GROUP BY subject, tenant
) AS events WHERE NOT EXISTS (
    SELECT 1 FROM events AS erasure WHERE erasure.tenant = events.tenant AND erasure.subject = CASE
        WHEN substr(events.subject, 1, 5) = 'task/' THEN 'task-erasure/' || substr(events.subject, 6)
        WHEN substr(events.subject, 1, 12) = 'task-effect/' THEN 'task-erasure/' || substr(events.subject, 13, 33)
        WHEN substr(events.subject, 1, 9) = 'approval/' THEN 'approval-erasure/' || substr(events.subject, 10)
        WHEN substr(events.subject, 1, 8) = 'context/' THEN 'context-settings/' || substr(events.subject, 9)
        WHEN substr(events.subject, 1, 17) = 'context-settings/' THEN events.subject
    END AND erasure.kind IN ('erased', 'deleted', 'expired')
    LIMIT 1 OFFSET 0
)
ORDER BY position

-- name: tasks_without_rows
SELECT tenant, subject FROM events
WHERE writer = :writer AND position > :after AND position <= :through AND number = 1
AND substr(subject, 1, 5) = 'task/' AND NOT EXISTS (
    SELECT 1 FROM tasks WHERE tasks.tenant = events.tenant AND task_id = substr(events.subject, 6) LIMIT 1 OFFSET 0
)

-- name: approvals_beside_records
-- For each record, whether its approval has a row, and whether each column agrees. Retention empties a request.
SELECT events.tenant, subject, approval_id IS NOT NULL,
    replace(detail, '"kind":"' || approvals.kind || '"', '') <> detail,
    replace(detail, '"task_id":"' || task_id || '"', '') <> detail,
    number > 1 OR request = payload OR EXISTS (
        SELECT 1 FROM events AS erasure
        WHERE erasure.subject = 'approval-erasure/' || approval_id AND erasure.tenant = events.tenant LIMIT 1 OFFSET 0
    ),
    state = events.kind OR (number = 1 AND EXISTS (
        SELECT 1 FROM events AS later
        WHERE later.subject = events.subject AND later.tenant = events.tenant AND later.number = 2 LIMIT 1 OFFSET 0
    )),
    CASE WHEN number > 1 THEN decided_by = actor ELSE state <> 'pending' OR decided_by = '' END,
    number = 1 OR decided_at = at,
    number = 1 OR CASE WHEN delivered_by = '' THEN replace(detail, '"delivered_by":', '') = detail
        ELSE replace(detail, '"delivered_by":"' || delivered_by || '"', '') <> detail END
FROM events LEFT JOIN approvals ON approvals.tenant = events.tenant AND approval_id = substr(subject, 10)
WHERE writer = :writer AND position > :after AND position <= :through AND substr(subject, 1, 9) = 'approval/'

-- name: approvals_without_records
SELECT approval_id FROM approvals WHERE NOT EXISTS (
    SELECT 1 FROM events WHERE subject = 'approval/' || approval_id AND events.tenant = approvals.tenant LIMIT 1 OFFSET 0
)
AND tenant = :tenant
LIMIT :limit

-- name: last_effect_records
-- Each call's last record in the ledger, unless it freed the key, with the row of that key.
SELECT events.tenant, substr(subject, 13, 33), kind, detail, effects.business_key, effects.task_id, effects.state
FROM events
LEFT JOIN tasks ON tasks.tenant = events.tenant AND tasks.task_id = substr(subject, 13, 33)
LEFT JOIN effects ON effects.tenant = events.tenant AND tool = tasks.agent_type AND effects.business_key = tasks.business_key
WHERE writer = :writer AND position > :after AND position <= :through
AND substr(subject, 1, 12) = 'task-effect/' AND kind IN ('open', 'asked', 'done', 'unknown') AND NOT EXISTS (
    SELECT 1 FROM events AS later WHERE later.tenant || '' = events.tenant
    AND later.subject > substr(events.subject, 1, 46) AND later.subject < substr(events.subject, 1, 45) || '0'
    AND (length(later.subject), later.subject) > (length(events.subject), events.subject) LIMIT 1 OFFSET 0
)

-- name: next_task_tenant
SELECT min(tenant) FROM tasks WHERE tenant > :after

-- name: task_page
SELECT {tasks} FROM tasks WHERE tenant = :tenant AND task_id > :after ORDER BY task_id LIMIT :limit

-- name: task_outlines
-- The constant limit tells PostgreSQL that the range is small.
SELECT events.tenant, subject, number, kind, actor, at, NULL, detail, events.context_id, events.agent_type,
    events.owner, writer, position, payload_hash
FROM (
    SELECT task_id FROM tasks WHERE tenant = :tenant AND task_id >= :first AND task_id <= :last
    ORDER BY task_id LIMIT 200
) AS page CROSS JOIN events WHERE subject IN ('task/' || task_id, 'task-erasure/' || task_id) AND events.tenant || '' = :tenant
ORDER BY number

-- name: audit_task_floor
-- Where a search of tasks stops for one page. Nothing, if it reaches the start of its range.
SELECT task_id FROM tasks WHERE tenant = :tenant AND task_id >= :floor AND task_id < :before
ORDER BY task_id DESC LIMIT 1 OFFSET :window

-- name: audit_tasks
-- Joining '' to a column keeps the planner on the primary key, whose range is bounded.
SELECT {tasks} FROM tasks WHERE tenant = :tenant AND task_id >= :floor AND task_id < :before
AND task_id = :task_id
AND owner || '' = :caller
AND agent_type || '' = :receiver
AND end_user = :end_user
AND state || '' = :state
ORDER BY task_id DESC LIMIT :limit

-- name: audit_event_floor
SELECT at, writer, position FROM events WHERE tenant = :tenant AND (kind = 'written') = :writes AND agent_type = ''
AND at >= :since AND (at, writer, position) < (:at, :writer, :position)
ORDER BY at DESC, writer DESC, position DESC LIMIT 1 OFFSET :window

-- name: audit_events
SELECT events.tenant, subject, number, kind, actor, at, NULL, detail, events.context_id, events.agent_type,
    events.owner, writer, position, payload_hash
FROM events WHERE tenant = :tenant AND (kind = 'written') = :writes AND agent_type = ''
AND (at, writer, position) >= (:floor_at, :floor_writer, :floor_position)
AND (at, writer, position) < (:at, :writer, :position)
AND substr(subject, 1, length(CAST(:prefix AS TEXT))) = :prefix
AND actor = :actor
AND kind || '' = :kind
AND replace(detail, :target, '') <> detail
ORDER BY at DESC, writer DESC, position DESC LIMIT :limit

-- name: audit_subject_floor
SELECT number FROM events WHERE subject = :subject AND tenant = :tenant AND number < :before
ORDER BY number DESC LIMIT 1 OFFSET :window

-- name: audit_subject_events
SELECT events.tenant, subject, number, kind, actor, at, NULL, detail, events.context_id, events.agent_type,
    events.owner, writer, position, payload_hash
FROM events WHERE subject = :subject AND tenant = :tenant AND number >= :floor AND number < :before
AND at >= :since AND at < :until
AND actor = :actor
AND kind = :kind
AND replace(detail, :target, '') <> detail
ORDER BY number DESC LIMIT :limit

-- name: case_events
-- Each with the size of its payload.
SELECT tenant, subject, number, kind, actor, at, CASE WHEN :payloads THEN payload END, detail, context_id,
    agent_type, owner, writer, position, payload_hash, hash, salt, length(payload)
FROM events WHERE tenant || '' = :tenant
AND subject = :subject AND tenant = :tenant
AND subject >= :first AND subject < :before
AND number > :after AND number <= :through AND detail = :detail
ORDER BY subject, number LIMIT :limit

-- name: task_approvals
SELECT approval_id FROM approvals WHERE tenant = :tenant AND task_id = :task_id

-- name: tasks_to_erase
SELECT {tasks} FROM tasks WHERE state IN ('completed', 'failed', 'canceled', 'rejected') AND erased < 2
AND (updated_at, task_id) > (:after_time, :after) AND updated_at < :ended_before
ORDER BY updated_at, task_id LIMIT :limit

-- name: lately_abandoned_tasks
-- The inner query has the terms of the index tasks_to_erase, and its limit bounds the work of a start.
SELECT tenant, agent_type, task_id FROM (
    SELECT tenant, agent_type, task_id, state, attempt FROM tasks
    WHERE state IN ('completed', 'failed', 'canceled', 'rejected') AND erased < 2
    ORDER BY updated_at DESC, task_id DESC LIMIT 10000
) AS latest WHERE state IN ('failed', 'canceled') AND attempt > 0

-- name: wanted_tasks
SELECT {tasks} FROM {wanted} CROSS JOIN tasks WHERE tenant = wanted_tenant AND task_id = wanted_id

-- name: wanted_parents
SELECT tenant, task_id, state, parent_id FROM {wanted} CROSS JOIN tasks
WHERE tenant = wanted_tenant AND task_id = wanted_id

-- name: wanted_approvals
SELECT {approvals} FROM {wanted} CROSS JOIN approvals WHERE tenant = wanted_tenant AND task_id = wanted_id

-- name: wanted_effects
-- The keys that these calls hold.
SELECT {effects} FROM {wanted} CROSS JOIN tasks CROSS JOIN effects
WHERE tasks.tenant = wanted_tenant AND tasks.task_id = wanted_id AND effects.tenant = tasks.tenant
AND tool = agent_type AND effects.business_key = tasks.business_key AND effects.task_id = tasks.task_id

-- name: with_checkpoints
SELECT tenant, task_id FROM {wanted} CROSS JOIN checkpoints WHERE tenant = wanted_tenant AND task_id = wanted_id

-- name: with_active_webhooks
SELECT tenant, task_id FROM {wanted} CROSS JOIN webhooks
WHERE tenant = wanted_tenant AND task_id = wanted_id AND state = 'active'

-- name: finish_erasure
UPDATE tasks SET erased = 2, revision = revision + 1
WHERE erased + 0 = 1 AND (tenant, task_id) IN (SELECT wanted_tenant, wanted_id FROM {wanted})

-- name: erase_effect_notes
UPDATE events SET payload = NULL FROM {wanted}
WHERE subject = wanted_id AND tenant || '' = wanted_tenant AND length(payload) > 0

-- name: effect_record_counts
-- PostgreSQL would read the whole log to join it on these ranges.
SELECT wanted_tenant, wanted_id, (
    SELECT count(*) FROM events WHERE subject > 'task-effect/' || wanted_id || '/'
    AND subject < 'task-effect/' || wanted_id || '0' AND tenant || '' = wanted_tenant
) FROM {wanted}

-- name: spent_contexts
-- Those that the broker made for runs, whose tasks are all erased.
SELECT {contexts} FROM {wanted} CROSS JOIN contexts WHERE tenant = wanted_tenant AND context_id = wanted_id
AND schema_id = '' AND erased = 0 AND expires_at = 0 AND updated_at < :ended_before AND NOT EXISTS (
    SELECT 1 FROM tasks WHERE tenant = contexts.tenant AND context_id = contexts.context_id AND context_id <> ''
    AND erased = 0 LIMIT 1 OFFSET 0
)

-- name: log_page
-- At most 2 MB of payloads past the first.
SELECT {events} FROM events WHERE writer = :writer AND position > :after AND position <= (
    SELECT max(position) FROM (
        SELECT position, sum(size) OVER (ORDER BY position ROWS UNBOUNDED PRECEDING) - size AS bytes_before
        FROM (
            SELECT position, coalesce(length(payload), 0) AS size FROM events
            WHERE writer = :writer AND position > :after AND position <= :through ORDER BY position LIMIT 1024
        ) AS sizes
    ) AS totals WHERE bytes_before < 2000000
)
ORDER BY position

-- name: log_outline
SELECT tenant, subject, number, kind, actor, at, NULL, detail, context_id, agent_type, owner, writer, position
FROM events WHERE writer = :writer AND position > :after AND position <= :through ORDER BY position

-- name: subject_page
SELECT {events} FROM events
WHERE subject = :subject AND tenant = :tenant AND number > :after AND number <= (
    SELECT max(number) FROM (
        SELECT number, sum(size) OVER (ORDER BY number) - size AS bytes_before
        FROM (
            SELECT number, coalesce(length(payload), 0) AS size FROM events
            WHERE subject = :subject AND tenant = :tenant AND number > :after ORDER BY number LIMIT :limit
        ) AS sizes
    ) AS totals WHERE bytes_before < 2000000
)
ORDER BY number

-- name: task_log_window
-- One writer's task events, each with the place of its task's event before it.
SELECT events.position, length(events.payload), earlier.writer, earlier.position
FROM events LEFT JOIN events AS earlier
    ON earlier.subject = events.subject AND earlier.tenant = events.tenant AND earlier.number = events.number - 1
WHERE events.writer = :writer AND events.position > :after AND events.position <= :through
AND events.tenant || '' = :tenant AND events.agent_type <> ''
AND events.agent_type = :agent_type
AND events.context_id = :context_id
AND :viewer IN (events.owner, events.agent_type)
ORDER BY events.position LIMIT :limit

-- name: task_log_events
SELECT {events} FROM events
WHERE writer = :writer AND position > :after AND position <= :through
AND tenant || '' = :tenant AND agent_type <> ''
AND agent_type = :agent_type
AND context_id = :context_id
AND :viewer IN (owner, agent_type)
ORDER BY position

-- name: export_sizes
SELECT position, length(detail) + coalesce(CASE WHEN :content = 1 AND agent_type <> '' THEN length(payload) END, 0)
FROM events WHERE writer = :writer AND position > :after AND position <= :through ORDER BY position LIMIT :limit

-- name: export_events
-- The place of the subject's record before it, then the record. A payload that is not wanted is empty.
SELECT earlier.writer, earlier.position, events.tenant, events.subject, events.number, events.kind, events.actor,
    events.at,
    CASE WHEN :content = 1 AND events.agent_type <> '' THEN events.payload
        WHEN events.payload IS NOT NULL THEN substr(events.salt, 1, 0) END,
    events.detail, events.context_id, events.agent_type, events.owner, events.writer, events.position,
    events.payload_hash
FROM events LEFT JOIN events AS earlier
    ON earlier.subject = events.subject AND earlier.tenant = events.tenant AND earlier.number = events.number - 1
WHERE events.writer = :writer AND events.position > :after AND events.position <= :through
ORDER BY events.position

-- name: wanted_traces
SELECT tenant, task_id, trace FROM {wanted} CROSS JOIN tasks
WHERE tenant = wanted_tenant AND task_id = wanted_id AND trace <> ''

-- name: task_events
SELECT {events} FROM events
WHERE subject = :subject AND tenant = :tenant AND number >= :first AND number <= :last ORDER BY number

-- name: task_turns
SELECT {events} FROM events
WHERE subject = :subject AND tenant = :tenant AND kind IN ('submitted', 'input-required', 'auth-required')
ORDER BY number

-- name: context_with_data
SELECT {contexts}, events.payload FROM contexts LEFT JOIN events
    ON events.subject = :subject AND events.tenant = contexts.tenant AND events.number = contexts.version
WHERE contexts.tenant = :tenant AND contexts.context_id = :context_id

-- name: list_contexts
-- A name is looked for in a list as quoted JSON text, and names hold no quotes.
SELECT {contexts} FROM contexts
WHERE tenant = :tenant AND context_id > :after
AND version > 0 AND erased = 0 AND (expires_at = 0 OR expires_at > :now)
AND domain = :domain AND context_id > :domain || '_' AND context_id < :domain || '`'
AND schema_id = :schema_id
AND replace(participants, :quoted_participant, '') <> participants
AND (owner = :viewer OR replace(replace(readers || writers, :quoted_viewer, ''), '"*"', '') <> readers || writers)
ORDER BY context_id LIMIT :limit

-- name: expired_contexts
SELECT {contexts} FROM contexts WHERE expires_at > 0 AND expires_at <= :now ORDER BY expires_at LIMIT :limit

-- name: erase_payloads
UPDATE events SET payload = NULL FROM {wanted}
WHERE subject = wanted_id AND tenant || '' = wanted_tenant AND payload IS NOT NULL AND number > :after
AND number <= :through

-- name: list_schemas
SELECT {schemas} FROM schemas WHERE tenant = :tenant AND schema_id > :after ORDER BY schema_id LIMIT :limit

-- name: list_agents
SELECT {agents} FROM agents WHERE tenant = :tenant AND agent_type > :after
AND agent_type = :agent_type
ORDER BY agent_type LIMIT :limit

-- name: list_agent_tools
SELECT {agents} FROM agents WHERE tenant = :tenant AND agent_type > :after AND offer_as_tool = 1
ORDER BY agent_type LIMIT :limit

-- name: agent_tenants
SELECT DISTINCT tenant FROM agents

-- name: agent_revision_sum
SELECT CAST(coalesce(sum(revision), 0) AS BIGINT) FROM agents WHERE tenant = :tenant

-- name: agent_revisions
SELECT agent_type, revision FROM agents WHERE tenant = :tenant AND agent_type > :after
ORDER BY agent_type LIMIT :limit

-- name: http_agents
SELECT {agents} FROM agents WHERE endpoint <> ''
AND tenant = :tenant

-- name: agents_present_elsewhere
SELECT DISTINCT agent_type FROM presence
WHERE tenant = :tenant AND agent_type >= :first AND agent_type <= :last AND present = 1 AND node <> :node
AND node IN (SELECT node FROM writers WHERE lease_until > :now)

-- name: list_credentials
SELECT {credentials} FROM credentials WHERE tenant = :tenant AND credential_id > :after
AND principal = :principal
ORDER BY credential_id LIMIT :limit

-- name: live_keys
SELECT {credentials} FROM credentials
WHERE tenant = :tenant AND principal = :principal AND public_key <> ''
AND revoked_at = 0 AND (expires_at = 0 OR expires_at > :now)
ORDER BY credential_id

-- name: live_enrolments
SELECT credential_id FROM credentials WHERE tenant = :tenant AND principal = :principal AND kind = 'enrolment_token'
AND revoked_at = 0 AND expires_at > :now LIMIT 1

-- name: list_tasks
SELECT {tasks} FROM tasks WHERE tenant = :tenant
AND task_id < :before
AND agent_type = :agent_type
AND context_id = :context_id AND context_id <> ''
AND conversation_id = :conversation_id
AND parent_id = :parent_id AND parent_id <> ''
AND owner = :owner
AND state = :state
AND updated_at >= :updated_since
AND :viewer IN (owner, agent_type)
ORDER BY task_id DESC LIMIT :limit

-- name: list_updated_tasks
-- No index has this order, so only the keys are sorted. An empty floor has SQLite read the table in its own order,
-- which beats a jump to each row from the index of agents unless one agent is asked for.
SELECT {tasks} FROM tasks WHERE tenant = :tenant AND task_id IN (SELECT task_id FROM tasks WHERE tenant = :tenant
AND task_id > :floor
AND updated_at <= :before_time AND (updated_at < :before_time OR task_id < :before)
AND agent_type = :agent_type
AND context_id = :context_id AND context_id <> ''
AND conversation_id = :conversation_id
AND parent_id = :parent_id AND parent_id <> ''
AND owner = :owner
AND state = :state
AND updated_at >= :updated_since
AND :viewer IN (owner, agent_type)
ORDER BY updated_at DESC, task_id DESC LIMIT :limit)
ORDER BY updated_at DESC, task_id DESC

-- name: count_tasks
SELECT count(*) FROM tasks WHERE tenant = :tenant
AND agent_type = :agent_type
AND context_id = :context_id AND context_id <> ''
AND conversation_id = :conversation_id
AND parent_id = :parent_id AND parent_id <> ''
AND owner = :owner
AND state = :state
AND updated_at >= :updated_since
AND :viewer IN (owner, agent_type)

-- name: activity_slice
SELECT agent_type, (created_at - :since) / :length, state, awaiting <> '', max(flow_version), count(*),
    CAST(sum(tokens) AS BIGINT), max(CASE WHEN parent_id <> '' THEN tokens ELSE 0 END)
FROM tasks WHERE tenant = :tenant AND task_id >= :floor AND task_id < :before
GROUP BY 2, 1, 3, 4

-- name: activity_charged_parents
-- The tokens of a slice's tasks that their parents hold too. A subquery keeps each parent a lookup by key.
WITH parents AS MATERIALIZED (
    SELECT sum(tokens) AS tokens,
        (SELECT agent_type FROM tasks WHERE tenant = :tenant AND task_id = charged.parent_id) AS agent_type,
        (SELECT created_at FROM tasks WHERE tenant = :tenant AND task_id = charged.parent_id) AS created_at
    FROM tasks AS charged WHERE tenant = :tenant AND task_id >= :floor AND task_id < :before
    AND tokens > 0 AND parent_id || '' <> '' GROUP BY charged.parent_id
)
SELECT agent_type, (created_at - :since) / :length, CAST(sum(tokens) AS BIGINT) FROM parents
WHERE created_at >= :since GROUP BY 2, 1

-- name: activity_backlog
-- Written to read the index of open tasks.
SELECT agent_type || '', state, awaiting <> '', max(flow_version), count(*), min(updated_at) FROM tasks
WHERE state IN ('submitted', 'working', 'input-required', 'auth-required') AND deadline > 0 AND tenant || '' = :tenant
GROUP BY 1, 2, 3

-- name: pending_approvals
SELECT count(*) FROM approvals WHERE tenant = :tenant AND state = 'pending'

-- name: ready_tasks
SELECT {tasks} FROM tasks
WHERE state = 'submitted' AND tenant = :tenant AND agent_type = :agent_type AND ready_at <= :now
ORDER BY lane, ready_at LIMIT :limit

-- name: next_ready_at
SELECT min(ready_at) FROM tasks
WHERE state = 'submitted' AND tenant = :tenant AND agent_type = :agent_type
AND lane IN (0, 1) AND ready_at > :now

-- name: overdue_tasks
SELECT {tasks} FROM tasks
WHERE state IN ('submitted', 'working', 'input-required', 'auth-required') AND deadline <= :now
ORDER BY deadline LIMIT :limit

-- name: orphaned_tasks
SELECT {tasks} FROM tasks WHERE node <> '' AND node <> :node
AND node NOT IN (SELECT node FROM writers WHERE lease_until > :now)
LIMIT :limit

-- name: tasks_to_recall
SELECT {tasks} FROM tasks WHERE offspring = 2 LIMIT :limit

-- name: task_children
SELECT {tasks} FROM tasks WHERE tenant = :tenant AND parent_id = :parent_id AND parent_id <> '' AND node_id = ''
AND task_id > :after
ORDER BY task_id LIMIT :limit

-- name: tasks_to_wake_for
SELECT {tasks} FROM tasks WHERE awaited = 2 LIMIT :limit

-- name: task_waiters
SELECT task_id FROM tasks WHERE tenant = :tenant AND awaiting = :awaiting AND task_id > :after
AND awaiting <> '' AND state IN ('submitted', 'input-required')
ORDER BY task_id LIMIT :limit

-- name: latest_own_call
SELECT {tasks} FROM tasks WHERE tenant = :tenant AND agent_type = :agent_type
AND business_key = :business_key AND business_key <> '' AND owner = :owner AND parent_id = :parent_id
ORDER BY task_id DESC LIMIT 1

-- name: tool_server_revisions
SELECT name, revision FROM tool_servers WHERE tenant = :tenant AND deleted = 0
AND name = :name
ORDER BY name

-- name: list_effects
SELECT {effects} FROM effects WHERE tenant = :tenant AND (tool, business_key) > (:after_tool, :after_key)
AND tool = :tool
AND business_key = :business_key
AND state IN (:state, :other_state)
ORDER BY tool, business_key LIMIT :limit

-- name: freezes
SELECT {freezes} FROM freezes WHERE revision > 0
AND tenant = :tenant
ORDER BY tenant, target

-- name: list_runs
SELECT {tasks} FROM tasks WHERE tenant = :tenant AND flow_version > 0
AND task_id < :before
AND agent_type = :flow_id
AND state = :state
AND :viewer IN (owner, agent_type)
ORDER BY task_id DESC LIMIT :limit

-- name: ended_runs
SELECT {tasks} FROM tasks WHERE tenant = :tenant AND flow_version > 0 AND agent_type = :flow_id
AND state IN ('completed', 'failed', 'canceled', 'rejected')
AND owner = :owner
ORDER BY task_id DESC LIMIT :limit

-- name: list_flows
SELECT {flows} FROM flows WHERE tenant = :tenant AND flow_id > :after ORDER BY flow_id LIMIT :limit

-- name: flow_version_outlines
SELECT tenant, flow_id, version, description, created_by, created_at FROM flow_versions
WHERE tenant = :tenant AND flow_id = :flow_id AND version <= :through ORDER BY version DESC LIMIT :limit

-- name: list_approvals
-- At most 2 MB of requests, and then two more rows, so that the page is known to be cut.
SELECT {approvals} FROM approvals WHERE tenant = :tenant AND approval_id IN (
    SELECT approval_id FROM (
        SELECT approval_id, sum(size) OVER (
            ORDER BY approval_id ROWS BETWEEN UNBOUNDED PRECEDING AND 2 PRECEDING
        ) AS bytes_before
        FROM (
            SELECT approval_id, length(request) AS size FROM approvals WHERE tenant = :tenant AND approval_id > :after
            AND state = :state
            AND run_id = :run_id
            ORDER BY approval_id LIMIT :limit
        ) AS sizes
    ) AS totals WHERE coalesce(bytes_before, 0) <= 2000000
)
ORDER BY approval_id

-- name: moved_approvals
SELECT approvals.tenant, approvals.task_id FROM approvals
JOIN contexts ON contexts.tenant = approvals.tenant AND contexts.context_id = approvals.context_id
WHERE approvals.state = 'pending' AND approvals.context_id <> ''
AND approvals.tenant = :tenant
AND approvals.context_id = :context_id
AND (contexts.version <> approvals.context_version OR contexts.erased = 1)
LIMIT :limit

-- name: list_tenants
SELECT {tenants} FROM tenants WHERE name > :after ORDER BY name LIMIT :limit

-- name: open_tasks
-- Written to read the index of open tasks, and not all that the tenant ever had.
SELECT count(*) FROM tasks WHERE state IN ('submitted', 'working', 'input-required', 'auth-required')
AND deadline > 0 AND tenant || '' = :tenant AND node_id = ''

-- name: artifact_bytes
SELECT CAST(coalesce(sum(size), 0) AS BIGINT) FROM artifacts WHERE tenant = :tenant AND deleted = 0 AND size > 0

-- name: tokens_spent
SELECT CAST(coalesce(sum(CASE WHEN day = :today THEN tokens END), 0) AS BIGINT), CAST(coalesce(sum(tokens), 0) AS BIGINT)
FROM token_tallies WHERE tenant = :tenant AND day >= :first AND day <= :today AND node <> :node

-- name: list_users
SELECT {users} FROM users WHERE tenant = :tenant AND name > :after ORDER BY name LIMIT :limit

-- name: live_user_tokens
SELECT {credentials} FROM credentials
WHERE tenant = :tenant AND principal = :principal AND kind = 'user_token'
AND revoked_at = 0 AND (expires_at = 0 OR expires_at > :now)

-- name: secret_outlines
SELECT tenant, name, revision, version, description, updated_by, updated_at FROM secrets
WHERE tenant = :tenant AND name > :after AND sealed <> '' ORDER BY name LIMIT :limit

-- name: sealed_counts
-- A sealed value starts with the id of its master key.
SELECT substr(sealed, 1, 16), count(*) FROM secrets WHERE sealed <> '' GROUP BY 1
UNION ALL SELECT substr(endpoint_token, 1, 16), count(*) FROM agents WHERE endpoint_token <> '' GROUP BY 1
UNION ALL SELECT substr(sealed, 1, 16), count(*) FROM webhooks WHERE sealed <> '' GROUP BY 1

-- name: sealed_secrets
SELECT {secrets} FROM secrets WHERE sealed <> '' AND substr(sealed, 1, 16) = :key_id LIMIT :limit OFFSET :passed

-- name: sealed_agents
SELECT {agents} FROM agents WHERE substr(endpoint_token, 1, 16) = :key_id LIMIT :limit OFFSET :passed

-- name: sealed_webhooks
SELECT {webhooks} FROM webhooks WHERE sealed <> '' AND substr(sealed, 1, 16) = :key_id LIMIT :limit OFFSET :passed

-- name: task_backlog
SELECT tenant, agent_type, count(*) FROM tasks WHERE state = 'submitted' GROUP BY tenant, agent_type

-- name: task_webhooks
SELECT {webhooks} FROM webhooks WHERE tenant = :tenant AND task_id = :task_id AND state <> 'deleted'
AND webhook_id > :after
ORDER BY webhook_id

-- name: due_webhooks
-- Those with an event to post that no other live node holds. Each receiver's longest wait comes first, so
-- that one with a backlog cannot fill the page.
SELECT {webhooks} FROM (
    SELECT webhooks.*, row_number() OVER (PARTITION BY receiver ORDER BY ready_at) AS place FROM webhooks
    WHERE state = 'active' AND ready_at <= :now
    AND tenant = :tenant AND task_id = :task_id
    AND (node = :node OR node NOT IN (SELECT node FROM writers WHERE lease_until > :now))
    AND next_event <= (
        SELECT last_event FROM tasks WHERE tasks.tenant = webhooks.tenant AND tasks.task_id = webhooks.task_id
    )
) AS webhooks WHERE place <= :per_receiver
ORDER BY place, ready_at LIMIT :limit

-- name: artifact_handed
SELECT 1 FROM artifact_links JOIN tasks USING (tenant, task_id)
WHERE artifact_links.tenant = :tenant AND artifact_id = :artifact_id
AND :viewer IN (tasks.owner, tasks.agent_type)
AND :for_task IN (tasks.task_id, tasks.parent_id)
LIMIT 1

-- name: artifact_up_for_approval
SELECT 1 FROM artifact_links JOIN tasks USING (tenant, task_id)
WHERE artifact_links.tenant = :tenant AND artifact_id = :artifact_id AND tasks.approval_id <> ''
LIMIT 1

-- name: list_artifacts
WITH handed AS NOT MATERIALIZED (
    SELECT artifact_id AS handed_id, task_id AS to_task FROM artifact_links JOIN tasks USING (tenant, task_id)
    WHERE artifact_links.tenant = :tenant
    AND :viewer IN (tasks.owner, tasks.agent_type)
    AND :for_task IN (tasks.task_id, tasks.parent_id)
)
SELECT {artifacts} FROM artifacts
WHERE tenant = :tenant AND deleted = 0 AND (expires_at = 0 OR expires_at > :now)
AND artifact_id < :before
AND owner = :owner
AND sha256 = :digest
AND (task_id = :task_id OR EXISTS (SELECT 1 FROM handed WHERE handed_id = artifact_id AND to_task = :task_id))
AND (owner = :viewer OR replace(replace(readers, :quoted_viewer, ''), '"*"', '') <> readers OR EXISTS (SELECT 1 FROM handed WHERE handed_id = artifact_id))
AND ((task_id = :for_task AND owner = :name) OR EXISTS (SELECT 1 FROM handed WHERE handed_id = artifact_id))
ORDER BY artifact_id DESC LIMIT :limit

-- name: spent_parts
-- The large parts that these erased tasks refer to, and no task that still has its content.
SELECT DISTINCT {artifacts} FROM {wanted} CROSS JOIN artifact_links CROSS JOIN artifacts
WHERE artifact_links.tenant = wanted_tenant AND artifact_links.task_id = wanted_id
AND artifacts.tenant = artifact_links.tenant AND artifacts.artifact_id = artifact_links.artifact_id
AND use = 2 AND deleted = 0 AND NOT EXISTS (
    SELECT 1 FROM artifact_links AS other JOIN tasks USING (tenant, task_id)
    WHERE other.tenant = artifacts.tenant AND other.artifact_id = artifacts.artifact_id AND tasks.erased = 0
)

-- name: expired_artifacts
SELECT {artifacts} FROM artifacts WHERE expires_at > 0 AND expires_at <= :now ORDER BY expires_at LIMIT :limit

-- name: due_blobs
SELECT {blobs} FROM blobs WHERE due_at > 0 AND due_at <= :now ORDER BY due_at LIMIT :limit

-- name: purge_receipts
DELETE FROM receipts WHERE (key, principal, tenant) IN (
    SELECT key, principal, tenant FROM receipts WHERE expires_at < :now ORDER BY expires_at LIMIT :limit
)

-- name: purge_nonces
DELETE FROM nonces WHERE (nonce, credential_id) IN (
    SELECT nonce, credential_id FROM nonces WHERE expires_at < :now ORDER BY expires_at LIMIT :limit
)

-- name: purge_presence
DELETE FROM presence WHERE node NOT IN (SELECT node FROM writers WHERE lease_until > :long_ago)

-- name: next_log_remnant
SELECT {log_remnants} FROM log_remnants WHERE writer = :writer AND after > :after ORDER BY after LIMIT 1

-- name: with_records_past_floor
SELECT wanted_tenant, wanted_id FROM {wanted} WHERE EXISTS (
    SELECT 1 FROM events WHERE subject = :kind || '/' || wanted_id AND tenant || '' = wanted_tenant
    AND position > coalesce((SELECT position FROM log_floors WHERE log_floors.writer = events.writer), 0)
    LIMIT 1 OFFSET 0
)

-- name: with_key_records_past_floor
-- Those of any call with the same key.
SELECT tenant, task_id FROM {wanted} CROSS JOIN tasks AS own
WHERE tenant = wanted_tenant AND task_id = wanted_id AND EXISTS (
    SELECT 1 FROM tasks CROSS JOIN events WHERE tasks.tenant = own.tenant AND tasks.agent_type = own.agent_type
    AND business_key = own.business_key AND business_key <> '' AND events.tenant || '' = own.tenant
    AND subject > 'task-effect/' || task_id AND subject < 'task-effect/' || task_id || '0'
    AND position > coalesce((SELECT position FROM log_floors WHERE log_floors.writer = events.writer), 0)
    LIMIT 1 OFFSET 0
)

-- name: with_next_runs
SELECT tenant, run_id FROM {wanted} CROSS JOIN continuations
WHERE tenant = wanted_tenant AND run_id = wanted_id AND EXISTS (
    SELECT 1 FROM tasks WHERE tenant = continuations.tenant AND task_id = next_run_id LIMIT 1 OFFSET 0
)

-- name: wanted_children
-- Those that agents started.
SELECT tenant, task_id FROM {wanted} CROSS JOIN tasks
WHERE tenant = wanted_tenant AND parent_id = wanted_id AND parent_id <> '' AND node_id = ''
LIMIT :limit

-- name: wanted_node_details
SELECT tenant, detail FROM {wanted} CROSS JOIN events
WHERE subject = 'task/' || wanted_id AND tenant || '' = wanted_tenant AND detail LIKE '%"child_id"%'

-- name: unproved_record
SELECT position FROM events WHERE writer = :writer AND position > :after AND position <= :through
ORDER BY position LIMIT 1

-- name: roots_to_delete
SELECT {tasks} FROM tasks WHERE erased = 2 AND parent_id = ''
AND (updated_at, task_id) > (:after_time, :after) AND updated_at < :ended_before
ORDER BY updated_at, task_id LIMIT :limit

-- name: delete_effects_of_tasks
DELETE FROM effects WHERE (tenant, tool, business_key, task_id) IN (
    SELECT tenant, agent_type, business_key, task_id FROM {wanted} CROSS JOIN tasks
    WHERE tenant = wanted_tenant AND task_id = wanted_id
)

-- name: delete_approvals_of_tasks
DELETE FROM approvals WHERE (tenant, task_id) IN (SELECT wanted_tenant, wanted_id FROM {wanted})

-- name: delete_checkpoints_of_tasks
DELETE FROM checkpoints WHERE (tenant, task_id) IN (SELECT wanted_tenant, wanted_id FROM {wanted})

-- name: delete_webhooks_of_tasks
DELETE FROM webhooks WHERE (tenant, task_id) IN (SELECT wanted_tenant, wanted_id FROM {wanted})

-- name: delete_links_of_tasks
DELETE FROM artifact_links WHERE (tenant, task_id) IN (SELECT wanted_tenant, wanted_id FROM {wanted})

-- name: delete_continuations_of_tasks
DELETE FROM continuations WHERE (tenant, run_id) IN (SELECT wanted_tenant, wanted_id FROM {wanted})

-- name: delete_tasks
DELETE FROM tasks WHERE (tenant, task_id) IN (SELECT wanted_tenant, wanted_id FROM {wanted})

-- name: contexts_to_delete
SELECT tenant, context_id, created_at FROM contexts WHERE erased = 1
AND (created_at, context_id) > (:after_time, :after) AND created_at < :ended_before
ORDER BY created_at, context_id LIMIT :limit

-- name: delete_contexts
DELETE FROM contexts WHERE (tenant, context_id) IN (SELECT wanted_tenant, wanted_id FROM {wanted})
AND erased + 0 = 1 AND expires_at = 0 AND NOT EXISTS (
    SELECT 1 FROM tasks WHERE tenant = contexts.tenant AND context_id = contexts.context_id AND context_id <> ''
    LIMIT 1 OFFSET 0
) AND NOT EXISTS (
    SELECT 1 FROM events WHERE tenant || '' = contexts.tenant
    AND subject IN ('context/' || contexts.context_id, 'context-settings/' || contexts.context_id)
    AND position > coalesce((SELECT position FROM log_floors WHERE log_floors.writer = events.writer), 0)
    LIMIT 1 OFFSET 0
)

-- name: artifacts_to_delete
SELECT tenant, artifact_id, created_at FROM artifacts WHERE deleted = 1
AND (created_at, artifact_id) > (:after_time, :after) AND created_at < :ended_before
ORDER BY created_at, artifact_id LIMIT :limit

-- name: delete_artifacts
DELETE FROM artifacts WHERE (tenant, artifact_id) IN (SELECT wanted_tenant, wanted_id FROM {wanted})
AND NOT EXISTS (
    SELECT 1 FROM artifact_links WHERE tenant = artifacts.tenant AND artifact_id = artifacts.artifact_id
    LIMIT 1 OFFSET 0
) AND NOT EXISTS (
    SELECT 1 FROM events WHERE subject = 'artifact/' || artifacts.artifact_id AND tenant || '' = artifacts.tenant
    AND position > coalesce((SELECT position FROM log_floors WHERE log_floors.writer = events.writer), 0)
    LIMIT 1 OFFSET 0
)

-- name: delete_expired_tokens
-- Only kinds that the broker makes. One of the others could be added again, and would then work.
DELETE FROM credentials WHERE credential_id IN (
    SELECT credential_id FROM credentials WHERE kind IN ('user_token', 'agent_token', 'enrolment_token')
    AND expires_at > 0 AND expires_at < :ended_before LIMIT :limit
)

-- name: delete_spent_records
-- A kind of subject that is not listed is kept. A task's id has 33 characters.
DELETE FROM events WHERE writer = :writer AND position > :after AND position <= :through AND CASE
    WHEN substr(subject, 1, 5) IN ('task/', 'task-') OR substr(subject, 1, 7) = 'export/' THEN NOT EXISTS (
        SELECT 1 FROM tasks WHERE tasks.tenant = events.tenant AND task_id = substr(subject, CASE
            WHEN substr(subject, 1, 5) = 'task/' THEN 6
            WHEN substr(subject, 1, 7) = 'export/' THEN 8
            WHEN substr(subject, 1, 12) IN ('task-access/', 'task-effect/') THEN 13
            WHEN substr(subject, 1, 13) = 'task-erasure/' THEN 14
            WHEN substr(subject, 1, 14) = 'task-webhooks/' THEN 15
        END, 33) LIMIT 1 OFFSET 0
    )
    WHEN substr(subject, 1, 9) IN ('approval/', 'approval-') THEN NOT EXISTS (
        SELECT 1 FROM approvals WHERE approvals.tenant = events.tenant
        AND approval_id = substr(subject, CASE WHEN substr(subject, 1, 9) = 'approval/' THEN 10 ELSE 18 END)
        LIMIT 1 OFFSET 0
    )
    WHEN substr(subject, 1, 8) = 'context/' THEN NOT EXISTS (
        SELECT 1 FROM contexts WHERE contexts.tenant = events.tenant AND contexts.context_id = substr(subject, 9)
        AND version <= number LIMIT 1 OFFSET 0
    )
    WHEN substr(subject, 1, 17) = 'context-settings/' THEN NOT EXISTS (
        SELECT 1 FROM contexts WHERE contexts.tenant = events.tenant AND contexts.context_id = substr(subject, 18)
        AND settings_events <= number LIMIT 1 OFFSET 0
    )
    WHEN substr(subject, 1, 9) = 'artifact/' THEN NOT EXISTS (
        SELECT 1 FROM artifacts WHERE artifacts.tenant = events.tenant AND artifact_id = substr(subject, 10)
        LIMIT 1 OFFSET 0
    )
    WHEN substr(subject, 1, 11) = 'credential/' THEN NOT EXISTS (
        SELECT 1 FROM credentials WHERE credential_id = substr(subject, 12) LIMIT 1 OFFSET 0
    )
    ELSE substr(subject, 1, 6) = 'lease/' OR substr(subject, 1, 7) = 'access/'
        OR substr(subject, 1, 14) = 'forgotten-key/'
END

-- name: delete_empty_remnant
DELETE FROM log_remnants WHERE writer = :writer AND after = :after AND NOT EXISTS (
    SELECT 1 FROM events WHERE writer = :writer AND position > :after AND position <= :through
)

-- name: delete_spent_checkpoints
-- The one at the floor stays, because a writer's next checkpoint goes on from its last.
DELETE FROM log_checkpoints WHERE writer = :writer AND after IN (
    SELECT after FROM log_checkpoints AS old WHERE writer = :writer AND after < :floor AND through < :floor
    AND NOT EXISTS (SELECT 1 FROM log_remnants WHERE writer = old.writer AND after = old.after) LIMIT :limit
)
