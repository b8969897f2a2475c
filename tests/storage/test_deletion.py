"""With deletion on, the database stops growing, and what is kept still works and still verifies."""

import asyncio
import contextlib
import sqlite3

import asyncpg
import pytest

from tests.audit.support import refund
from tests.conftest import running_broker
from tests.flows.support import Team, crash, node
from tests.kafka.support import MockKafka
from tests.storage.support import contents, place, storage
from tests.tasks.support import take, until
from tests.tools.support import Desk
from tests.webhooks.support import settings
from waypost import errors
from waypost_broker.settings import load_config

QUICK = {"checkpoint_seconds": 0.05, "erase_after_seconds": 0.1, "delete_after_seconds": 0.1}
CONFIG = settings(allowed_private_hosts=[]) | {
    "audit": QUICK,
    "tasks": {"max_attempts": 1},
    "limits": {"context_calls_per_second": 10_000},
}
SPENT = ("approvals", "checkpoints", "continuations", "artifacts", "artifact_links", "webhooks")


async def counts(broker):
    return {
        table: len(rows) for table, rows in (await contents(broker.data_dir, broker.database_url)).items()
    }


async def sql(broker, statement):
    if broker.database_url:
        server = await asyncpg.connect(broker.database_url)
        try:
            return [tuple(row) for row in await server.fetch(statement)]
        finally:
            await server.close()
    with contextlib.closing(sqlite3.connect(broker.data_dir / "waypost.db", isolation_level=None)) as file:
        return file.execute(statement).fetchall()


async def becomes(broker, query, expected):
    async def holds():
        await asyncio.sleep(0.05)
        return await sql(broker, query) == [(expected,)]

    await until(holds)


async def settled(broker, tasks):
    """The row counts, once all is deleted that can be."""
    await becomes(broker, "SELECT count(*) FROM tasks", tasks)
    await becomes(broker, "SELECT count(*) FROM contexts", 1)
    await becomes(broker, "SELECT count(*) FROM artifacts", 0)
    spent = "subject LIKE 'approval%' OR subject LIKE 'artifact%' OR subject LIKE 'context%'"
    await becomes(broker, f"SELECT count(*) FROM events WHERE {spent}", 1)
    await becomes(broker, "SELECT count(DISTINCT subject) FROM events WHERE subject LIKE 'task/%'", tasks)
    await becomes(broker, "SELECT count(*) FROM writers JOIN log_floors USING (writer, position)", 1)


async def problems(client, **options):
    return " ".join((await client.verify_log(**options)).problems)


async def test_row_counts_level_off_and_what_is_kept_stays_sound(new_broker, upstream, tmp_path):
    broker = new_broker(config=CONFIG | {"audit": {}})
    async with Desk(broker, upstream) as desk:
        admin = desk.admin
        await desk.register()
        await desk.policy()
        paid = await admin.call_tool(desk.refund, desk.arguments)
        idle, worker = await desk.agent(), await desk.hire()
        waiting = await admin.submit_task(idle, {"still": "wanted"})
        context, version = await desk.context({"n": 0}), 1
        flow = await desk.flow([node("a", worker), node("b", worker)])
        case = await refund(broker)
        failed = await desk.run([node("only", await desk.hire(crash))])
        await desk.finished(await admin.retry_node(failed.run_id, "only"))
        early = await admin.checkpoint_log()
        assert all(rows for table, rows in (await counts(broker)).items() if table in SPENT[:3])
        broker.config = CONFIG
        await asyncio.to_thread(broker.restart)

        async def verify_all_the_time():
            while True:
                assert not await problems(admin, checkpoint=early)
                await asyncio.sleep(0.02)

        verifying = asyncio.create_task(verify_all_the_time())
        levels = []
        for _ in range(2):
            for _ in range(4):
                await admin.run_flow(flow, {})
                artifact = await admin.upload_artifact(b"the same each time")
                task = await admin.submit_task(idle, {"artifact": artifact.artifact_id})
                await admin.create_webhook(task.task_id, "https://receiver.invalid/hook")
                await admin.cancel_task(task.task_id)
                await admin.delete_artifact(artifact.artifact_id)
                version = (await admin.replace_context(context, {"n": version}, version=version)).version
            await settled(broker, tasks=2)
            levels.append(await counts(broker))
        assert not verifying.done(), verifying.exception()
        verifying.cancel()

        # Receipts have a time of their own, and the last stretches of the log may not be swept yet.
        slack = {"receipts": 1000, "events": 10, "log_remnants": 3, "log_checkpoints": 3}
        assert not {
            table for table, rows in levels[1].items() if rows > levels[0][table] + slack.get(table, 0)
        }
        assert [levels[1][table] for table in SPENT] == [0] * len(SPENT)
        with pytest.raises(errors.NotFound):
            await admin.get_run(case.run)
        assert (await admin.get_context(context)).data == {"n": version - 1}
        await admin.replace_context(context, {}, version=version)
        watched = await take(admin.watch_context(context, after=0), 1)
        assert watched[0].version >= version
        assert (await admin.get_task(waiting.task_id)).input == {"still": "wanted"}
        assert waiting.task_id.encode() in await admin.export_case(waiting.task_id, payloads=True)
        with pytest.raises(errors.ToolFailed, match=f"{paid.call_id} took effect|erased"):
            await admin.call_tool(desk.refund, desk.arguments)
        assert desk.payments == 1

        await sql(broker, f"UPDATE events SET actor = 'other' WHERE subject = 'task/{waiting.task_id}'")
        assert "does not match its hash" in await problems(admin)
        await sql(broker, f"UPDATE events SET actor = 'user:admin' WHERE subject = 'task/{waiting.task_id}'")

    broker.stop()
    storage("backup", tmp_path / "backup", *place(broker.data_dir, broker.database_url))
    storage("restore", tmp_path / "backup", "--data-dir", tmp_path / "copy")
    assert await contents(tmp_path / "copy", None) == await contents(broker.data_dir, broker.database_url)

    broker.config = CONFIG | {"audit": QUICK | {"business_key_seconds": 0.1, "delete_after_seconds": 1}}
    broker.start()
    async with broker.client() as admin:
        await becomes(broker, "SELECT count(*) FROM events WHERE kind = 'forgotten'", 1)
        await becomes(broker, "SELECT count(*) FROM effects", 0)
        assert not await problems(admin)


async def test_deletion_waits_for_kafka_and_never_hides_tampering():
    with contextlib.closing(MockKafka()) as kafka:
        config = CONFIG | {"kafka": kafka.settings(audit_topic=kafka.topic())}
        kafka.go_down()
        with running_broker(config=config) as broker:
            async with Team(broker) as desk:
                admin = desk.admin
                failed = await desk.run([node("only", await desk.hire(crash))])
                await becomes(broker, "SELECT count(*) FROM tasks WHERE erased = 2", 2)
                await becomes(broker, "SELECT count(*) FROM contexts WHERE erased = 1 AND expires_at = 0", 1)
                assert not await sql(broker, "SELECT * FROM log_floors")
                first = f"subject = 'task/{failed.run_id}' AND number = 1"
                [(position,)] = await sql(broker, f"SELECT position FROM events WHERE {first}")
                await sql(broker, f"UPDATE events SET at = at + 1 WHERE {first}")

                kafka.come_up()
                await until(lambda: "log_not_deleted" in broker.log_path.read_text())
                assert f"position {position}: the record does not match" in await problems(admin)
                await sql(broker, f"UPDATE events SET at = at - 1 WHERE {first}")
                await becomes(broker, "SELECT count(*) FROM tasks", 0)
                assert not desk.metric("waypost_kafka_missed_records_total")
                assert not await problems(admin)

            broker.config = {}
            broker.restart()
            async with broker.client() as admin:
                assert "audit.delete_after_seconds is unset" in await problems(admin)
                await sql(broker, "UPDATE log_floors SET position = position - 1")
                assert "no trusted key signed the deletion" in await problems(admin)


def test_deletion_needs_erasure():
    with pytest.raises(errors.InvalidRequest, match="erased before it is deleted"):
        load_config(None, {}, {"WAYPOST_AUDIT__DELETE_AFTER_SECONDS": "60"})
