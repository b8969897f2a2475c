"""Backups, restores and the move to PostgreSQL keep every row, key and artifact."""

import asyncio
import json
import shutil

import httpx
import pytest

from tests.audit.support import refund
from tests.conftest import running_broker
from tests.flows.support import crash, node
from tests.forking import ForkedBroker
from tests.storage.support import contents, place, storage
from tests.tasks.support import until
from tests.tools.support import Desk
from tests.webhooks.support import settings
from waypost import signing

CONTENT = bytes(range(256)) * 5000
CONFIG = settings(allowed_private_hosts=[]) | {"tasks": {"max_attempts": 1}}
ONLY_WITH_OTHER_SETTINGS = {"exports", "log_floors", "log_remnants"}


async def fill(broker, upstream):
    """Puts a row in every table, and returns a check that a copy still does what this broker would."""
    case = await refund(broker)
    async with Desk(broker, upstream) as desk:
        admin = desk.admin
        await desk.register()
        await desk.policy()
        await admin.call_tool(desk.refund, desk.arguments)
        await admin.put_secret("orders_db", "päss\nword")
        key = broker.enrol("reader", grants=["secret:orders_db"])
        artifact = await admin.upload_artifact(CONTENT)
        context = await desk.context({"big": 2**70, "text": "退款"})
        waiting = await admin.submit_task(await desk.agent(), {"artifact": artifact.artifact_id})
        await admin.create_webhook(waiting.task_id, "https://receiver.invalid/hook")
        await admin.freeze(await desk.agent())
        await admin.update_tenant("default", description="kept")
        failed = await desk.run([node("only", await desk.hire(crash))])
        await desk.finished(await admin.retry_node(failed.run_id, "only"))
        url, body = f"{broker.url}/v1/tasks", json.dumps({"agent_type": "reader", "input": {}}).encode()
        signed = signing.sign_http(key, "POST", url, {}, body)
        httpx.post(url, content=body, headers=signed, trust_env=False).raise_for_status()
        await until(lambda: has_rows(broker, "presence"))
        checkpoint = await admin.checkpoint_log()
    token = broker.admin_token

    async def check(copy):
        async with copy.client(token=token) as admin, copy.client(key=key, token="") as reader:
            verdict = await admin.verify_log(checkpoint=checkpoint)
            assert (verdict.intact, list(verdict.problems)) == (True, [])
            assert (await reader.fetch_secret("orders_db")).value == "päss\nword"
            assert await admin.read_artifact(artifact.artifact_id) == CONTENT
            assert (await admin.get_context(context)).data == {"big": 2**70, "text": "退款"}
            assert (await admin.get_run(case.run)).state == "completed"
            assert (await admin.cancel_task(waiting.task_id)).state == "canceled"
            assert (await admin.call_tool(desk.refund, desk.arguments)).repeat_of
            assert desk.payments == 1

    return check


async def has_rows(broker, table):
    return (await contents(broker.data_dir, broker.database_url))[table]


async def keep_writing(broker, written):
    async with broker.client() as client:
        agent = (await client.register_agent("busy")).agent_type
        while True:
            written.append((await client.submit_task(agent, {})).task_id)


async def test_a_copy_has_every_row_and_works(new_broker, postgres, upstream, tmp_path):
    broker = new_broker(config=CONFIG)
    check, written = await fill(broker, upstream), []
    source = (broker.data_dir, broker.database_url)
    writing = asyncio.create_task(keep_writing(broker, written))
    await until(lambda: written)
    acknowledged = list(written)
    await asyncio.to_thread(storage, "backup", tmp_path / "live", *place(*source))
    writing.cancel()
    assert len(written) > len(acknowledged)
    if not broker.database_url:
        refusal = storage("move", postgres.new_database(), *place(*source), status=1)
        assert "Stop it before the move" in refusal
    broker.stop()

    # Taken in the midst of writes, and restored to the same kind of database.
    url = broker.database_url and postgres.new_database()
    storage("restore", tmp_path / "live", *place(tmp_path / "a", url))
    assert {row[1] for row in (await contents(tmp_path / "a", url))["tasks"]} >= set(acknowledged)
    with running_broker(None, data_dir=tmp_path / "a", database_url=url, config=CONFIG) as copy:
        await check(copy)

    before = await contents(*source)
    assert {table for table, rows in before.items() if not rows} == ONLY_WITH_OTHER_SETTINGS
    assert "with keys and with artifacts" in storage("backup", tmp_path / "still", *place(*source))
    for name, url in (("b", None), ("c", postgres.new_database())):
        storage("restore", tmp_path / "still", *place(tmp_path / name, url))
        assert await contents(tmp_path / name, url) == before
        assert "never overwritten" in storage(
            "restore", tmp_path / "live", *place(tmp_path / name, url), status=1
        )
    assert {file.stat().st_mode & 0o077 for file in (tmp_path / "still").rglob("*")} == {0}

    if not broker.database_url:
        assert "never overwritten" in storage("move", url, *place(*source), status=1)
        storage("move", url := postgres.new_database(), *place(*source))
        assert await contents(None, url) == before == await contents(*source)
        with running_broker(None, data_dir=broker.data_dir, database_url=url, config=CONFIG) as moved:
            await check(moved)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """A stopped broker's data directory, and its backup."""
    folder = tmp_path_factory.mktemp("small")
    with running_broker(data_dir=folder / "data") as broker, broker.blocking_client() as admin:
        admin.put_secret("orders_db", "value")
        admin.upload_artifact(CONTENT)
    storage("backup", folder / "backup", "--data-dir", folder / "data")
    return folder / "data", folder / "backup"


def flip(file):
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    file.write_bytes(data)


def rewrite(backup, **fields):
    file = backup / "manifest.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | fields))


def test_a_damaged_or_newer_backup_is_refused_before_anything_is_written(small, tmp_path):
    harms = [
        ("tables/events does not match", lambda backup: flip(backup / "tables/events")),
        ("node/master.key does not match", lambda backup: flip(backup / "node/master.key")),
        ("does not match", lambda backup: flip(next((backup / "artifacts").iterdir()))),
        ("tables/tasks is missing", lambda backup: (backup / "tables/tasks").unlink()),
        ("not a finished backup", lambda backup: (backup / "manifest.json").unlink()),
        ("cannot be read", lambda backup: (backup / "manifest.json").write_text('{"backup_f')),
        ("does not list the files", lambda backup: rewrite(backup, files={})),
        ("A newer Waypost", lambda backup: rewrite(backup, storage_format=999)),
        ("A newer Waypost", lambda backup: rewrite(backup, backup_format=2, files=None)),
    ]
    assert "Verified" in storage("verify", small[1])
    for number, (message, harm) in enumerate(harms):
        harm(backup := shutil.copytree(small[1], tmp_path / str(number)))
        assert message in storage("verify", backup, status=1)
        assert message in storage("restore", backup, "--data-dir", tmp_path / "new", status=1)
        assert not (tmp_path / "new").exists()


def test_nothing_is_overwritten_or_left_out_in_silence(small, tmp_path):
    data, backup = shutil.copytree(small[0], tmp_path / "data"), small[1]
    assert "never overwritten" in storage("backup", backup, "--data-dir", data, status=1)
    assert "Verified" in storage("verify", backup)
    (other := tmp_path / "other").mkdir()
    (other / "master.key").write_text("another")
    assert "master.key is not the backup's" in storage("restore", backup, "--data-dir", other, status=1)
    assert [file.name for file in other.iterdir()] == ["master.key"]

    new = ("backup", tmp_path / "new", "--data-dir")
    assert "There is no database" in storage(*new, other, status=1)
    flip(next(data.glob("artifacts/tenant-*/*/*")))
    storage("backup", tmp_path / "lacking", "--data-dir", data)
    assert len(json.loads((tmp_path / "lacking/manifest.json").read_text())["missing_artifacts"]) == 1
    (data / "master.key").unlink()
    assert "lacks the master key" in storage(*new, data, status=1)
    shutil.rmtree(data / "artifacts")
    assert "not in this artifact store" in storage(*new, data, "--no-keys", status=1)
    assert "without keys and without artifacts" in storage(*new, data, "--no-keys", "--no-artifacts")
    assert [file.name for file in (tmp_path / "new/node").iterdir()] == ["last-checkpoints.json"]


def test_a_moved_database_is_neither_served_nor_backed_up_by_mistake(small, postgres, tmp_path):
    data, url = shutil.copytree(small[0], tmp_path / "data"), postgres.new_database()
    # To the driver, an empty URL means the machine's own server. This folder has nothing to send there.
    assert "must start with postgres" in storage("move", "", "--data-dir", tmp_path / "none", status=1)
    assert "does not exist" in storage("move", f"{url}_typo", "--data-dir", data, status=1)
    storage("move", url, "--data-dir", data)

    assert "was moved to PostgreSQL" in storage("backup", tmp_path / "stale", "--data-dir", data, status=1)
    assert "was moved to PostgreSQL" in storage("move", postgres.new_database(), "--data-dir", data, status=1)
    with pytest.raises(RuntimeError, match="was moved to PostgreSQL"), ForkedBroker(data):
        pass
    storage("backup", tmp_path / "fresh", *place(data, url))

    # With the old file gone, a broker would otherwise begin on an empty one, and a restore make a dead one.
    (data / "waypost.db").unlink()
    with pytest.raises(RuntimeError, match="was moved to PostgreSQL"), ForkedBroker(data):
        pass
    assert "waypost.db.moved" in storage("restore", tmp_path / "fresh", "--data-dir", data, status=1)
    (data / "waypost.db.moved").unlink()
    storage("restore", tmp_path / "fresh", "--data-dir", data)


def test_artifacts_go_to_s3_and_come_back(small, s3, tmp_path):
    (config := tmp_path / "s3.json").write_text(json.dumps({"artifacts": {"s3": s3.new_settings()}}))
    in_s3 = ("--config", config, "--data-dir", tmp_path / "data")
    storage("restore", small[1], *in_s3)
    storage("backup", tmp_path / "again", *in_s3)
    assert not list(tmp_path.glob("data/artifacts/tenant-*"))
    assert [file.read_bytes() for file in (tmp_path / "again/artifacts").iterdir()] == [CONTENT]
