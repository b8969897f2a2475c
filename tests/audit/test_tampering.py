"""Each test changes a real database behind its broker's back."""

import asyncio

import pytest
from msgspec.structs import replace

from tests.audit.support import admin_of_new_tenant, blob, refund
from tests.conftest import running_broker
from tests.tasks.support import collect
from tests.trust.wire import sql
from waypost import _merkle, errors
from waypost_broker.audit.notary import statement
from waypost_broker.store import chain
from waypost_broker.store.rows import Event, LogCheckpointRow

TABLES = ("events", "tasks", "log_checkpoints", "credentials", "approvals")
ONLY_ON_DEMAND = {"audit": {"checkpoint_seconds": 3600}}


@pytest.fixture(scope="module")
def scene(new_database):
    with running_broker(config=ONLY_ON_DEMAND, database_url=new_database()) as broker:
        case = asyncio.run(refund(broker))
        _, case.stranger = admin_of_new_tenant(broker)
        with broker.blocking_client() as admin:
            admin.checkpoint_log()
            admin.register_agent("latecomer")
            case.saved, case.keys = admin.checkpoint_log(), admin.get_broker_keys()
        for table in (*TABLES, "writers"):
            sql(broker, f"CREATE TABLE true_{table} AS SELECT * FROM {table}")
        case.broker = broker
        yield case


@pytest.fixture
async def admin(scene):
    async with scene.broker.client() as client:
        assert (await client.verify_log(checkpoint=scene.saved, public_keys=scene.keys)).problems == ()
        yield client
    for table in TABLES:
        sql(scene.broker, f"DELETE FROM {table}")
        sql(scene.broker, f"INSERT INTO {table} SELECT * FROM true_{table}")
    sql(scene.broker, "UPDATE writers SET (position, head) = (SELECT position, head FROM true_writers)")


def tamper(scene, statements):
    for statement_ in statements.format_map(vars(scene)).split(";"):
        sql(scene.broker, statement_)


def rebuild(broker, key=None):
    """Make every hash right again. With a key, sign the checkpoints anew, and otherwise drop them."""
    head, hashes = b"", []
    for columns in sql(broker, "SELECT * FROM events ORDER BY position"):
        event = Event(*columns)
        hashes.append(head := chain.link(head, event))
        if head != event.hash:
            sql(broker, f"UPDATE events SET hash = {blob(broker, head)} WHERE position = {event.position}")
    sql(broker, f"UPDATE writers SET head = {blob(broker, head)}, position = {len(hashes)}")
    if not key:
        sql(broker, "DELETE FROM log_checkpoints")
    for columns in sql(broker, "SELECT * FROM log_checkpoints"):
        row = LogCheckpointRow(*columns)
        row = replace(
            row, head=hashes[row.through - 1], root=_merkle.Tree(hashes[row.after : row.through]).root
        )
        head, root, signature = (
            blob(broker, part) for part in (row.head, row.root, key.sign(statement(row)))
        )
        sql(
            broker,
            f"UPDATE log_checkpoints SET head = {head}, root = {root}, signature = {signature},"
            f" key_id = '{key.key_id}' WHERE after = {row.after}",
        )


BLAME = "UPDATE events SET actor = 'user:scapegoat' WHERE kind = 'approved'"
OF_PAY = "WHERE subject = 'task/{pay}' AND number"
IN_THE_CASE = {
    "edited": (BLAME, "the record does not match its hash"),
    "edited detail": (f"UPDATE events SET detail = 'x' {OF_PAY} = 1", "the record does not match its hash"),
    "removed": (f"DELETE FROM events {OF_PAY} = 3", "the record is missing"),
    "removed decision": ("DELETE FROM events WHERE kind = 'approved'", "the record is missing"),
    "reordered": (
        "UPDATE events SET position = -position WHERE subject = 'task/{pay}' AND number IN (4, 5);"
        "UPDATE events SET position = position + (SELECT sum(position) FROM true_events"
        " WHERE subject = 'task/{pay}' AND number IN (4, 5)) WHERE position < 0",
        "the record does not match its hash",
    ),
    "payload edited": (f"UPDATE events SET payload = hash {OF_PAY} = 1", "the payload does not match"),
    "payload removed": (f"UPDATE events SET payload = NULL {OF_PAY} = 1", "removed with no record"),
    "comment removed": ("UPDATE events SET payload = NULL WHERE kind = 'approved'", "removed with no record"),
    "erasure forged": (
        f"UPDATE events SET payload = NULL {OF_PAY} = 1;"
        "INSERT INTO events SELECT tenant, 'task-erasure/{pay}', 1, 'erased', actor, at, salt,"
        f" '{{{{}}}}', '', '', '', writer, 0, payload_hash, hash, salt FROM events {OF_PAY} = 1",
        "outside its writer's chain",
    ),
    "checkpoint removed": (
        "DELETE FROM log_checkpoints WHERE after < (SELECT max(after) FROM log_checkpoints)",
        "checkpoint that starts here is missing",
    ),
    "checkpoint edited": ("UPDATE log_checkpoints SET signed_at = 1", "does not match its signature"),
    "row's caller": ("UPDATE tasks SET owner = 'other' WHERE task_id = '{pay}'", "its events on owner"),
    "row's end user": ("UPDATE tasks SET end_user = '' WHERE task_id = '{lookup}'", "its events on end_user"),
    "row's scopes": ("UPDATE tasks SET scopes = 'x' WHERE task_id = '{pay}'", "has the wrong type"),
    "row's state": ("UPDATE tasks SET state = 'failed' WHERE task_id = '{pay}'", "its events on state"),
    "row's tokens": ("UPDATE tasks SET tokens = 99 WHERE task_id = '{lookup}'", "its events on tokens"),
    "row's length": ("UPDATE tasks SET last_event = 1 WHERE task_id = '{pay}'", "its events on last_event"),
    "row said erased": ("UPDATE tasks SET erased = 2 WHERE task_id = '{pay}'", "its events on erased"),
    "row removed": ("DELETE FROM tasks WHERE task_id = '{pay}'", "its row is missing"),
}
ELSEWHERE = {
    "child disowned": (
        "UPDATE tasks SET parent_id = '' WHERE task_id = '{lookup}'",
        "its events on parent_id",
    ),
    "row invented": ("UPDATE tasks SET tenant = 'other' WHERE task_id = '{pay}'", "its events on last_event"),
    "context emptied": ("UPDATE events SET payload = NULL WHERE kind = 'written'", "removed with no record"),
    "key swapped": ("UPDATE credentials SET public_key = '' WHERE kind = 'broker_key'", "lost or swapped"),
    "writer invented": ("UPDATE events SET writer = 7 WHERE subject = 'agent/latecomer'", "writer 7"),
    "decider changed": ("UPDATE approvals SET decided_by = 'user:eve'", "its events on decided_by"),
    "decision changed": ("UPDATE approvals SET state = 'rejected'", "its events on state"),
    "decision undone": ("UPDATE approvals SET state = 'pending'", "its events on state"),
    "request changed": ("UPDATE approvals SET request = basis", "its events on request"),
    "approval removed": ("DELETE FROM approvals", "its row is missing"),
    "approval invented": ("UPDATE approvals SET approval_id = 'apr_1'", "apr_1: its row has no record"),
    "tail cut": ("DELETE FROM events WHERE subject = 'agent/latecomer'", "the log was cut here"),
}


@pytest.mark.parametrize("how", IN_THE_CASE | ELSEWHERE)
async def test_verify_finds_it_and_no_damaged_case_is_exported(scene, admin, how):
    statements, problem = (IN_THE_CASE | ELSEWHERE)[how]
    tamper(scene, statements)
    report = await admin.verify_log()
    assert not report.intact
    assert any(problem in found for found in report.problems), report.problems
    if how in IN_THE_CASE:
        with pytest.raises(errors.LogDamaged):
            await admin.export_case(scene.run, payloads=True)


async def test_values_that_the_broker_cannot_have_written_are_damage(scene, admin):
    tamper(scene, f"UPDATE events SET at = 9000000000000000000 {OF_PAY} = 1")
    with pytest.raises(errors.LogDamaged):
        await collect(admin.search_audit())
    if not scene.broker.database_url:
        tamper(scene, "UPDATE events SET payload = CAST(x'ff' AS TEXT) WHERE kind = 'approved'")
        assert any("the payload does not match" in found for found in (await admin.verify_log()).problems)


async def test_search_shows_the_log_and_says_that_the_row_differs(scene, admin):
    tamper(scene, "UPDATE tasks SET owner = 'other' WHERE task_id = '{pay}'")
    [record] = await collect(admin.search_audit(caller="other"))
    assert (record.caller, record.problems) == (scene.flow, ("its row disagrees with its events on owner",))


async def test_another_tenant_learns_of_a_broken_chain_and_of_nothing_in_it(scene, admin):
    async with scene.broker.client(token=scene.stranger) as stranger:
        before = await stranger.verify_log()
        assert (before.intact, before.tasks) == (True, 0)
        for how in ("payload edited", "comment removed", "row's end user", "row removed"):
            tamper(scene, IN_THE_CASE[how][0])
        assert await stranger.verify_log() == before
        tamper(scene, BLAME)
        [problem] = (await stranger.verify_log()).problems
        assert problem.partition(": ")[2] == "the record does not match its hash"


async def test_a_rebuilt_chain_is_not_what_was_signed_and_is_not_signed_again(scene, admin):
    tamper(scene, BLAME)
    rebuild(scene.broker)
    assert any("is not what was signed" in found for found in (await admin.verify_log()).problems)
    for call in (admin.checkpoint_log(), admin.export_case(scene.run)):
        with pytest.raises(errors.LogDamaged, match="removed or replaced"):
            await call
    assert sql(scene.broker, "SELECT * FROM log_checkpoints") == []
