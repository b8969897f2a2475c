"""Data that a release stored opens whole, and the work that it left open can be finished."""

import functools
import json
import tarfile
import time

import asyncpg
import httpx
import pytest

import waypost
from tests.conftest import running_broker
from tests.flows.support import echo
from tests.forking import ForkedBroker
from tests.release import archives, replies
from tests.release.baselines import STORED
from tests.release.history import CONTENT, DATA, PASSWORD, REPORTED_TOKENS, SECRET
from tests.storage.support import contents, place, storage
from tests.tasks.support import Stage, collect, take, until
from waypost import errors
from waypost.audit import verify_bundle
from waypost_broker.store import backend

RELEASES = sorted({path.name.rpartition("-")[0] for path in STORED.iterdir()})


def test_this_version_has_stored_its_data(store_kind):
    assert archives.path_of(store_kind).exists(), "run `make baseline`"


@pytest.mark.parametrize("release", RELEASES)
async def test_a_releases_data_opens_whole(release, store_kind, new_database, tmp_path, monkeypatch):
    with tarfile.open(STORED / f"{release}-{store_kind}.tar.xz") as archive:
        archive.extraction_filter = lambda member, _: member
        archive.extractall(tmp_path)
    known = json.loads((tmp_path / "known.json").read_text())
    crashed, restored = (tmp_path / "data", new_database()), (tmp_path / "restored", new_database())
    if crashed[1]:
        server = await asyncpg.connect(crashed[1])
        await server.execute((tmp_path / "database.sql").read_text())
        await server.close()
    storage("restore", tmp_path / "backup", *place(*restored))
    # It stands for a later release's, so that an upgrade is tried even while there is none to make.
    (migration := tmp_path / "later.sql").write_text("CREATE TABLE later AS SELECT task_id FROM tasks;")

    with archives.upstream_at(known["port"]) as upstream:
        for (data_dir, url), added in ((crashed, []), (restored, [migration])):
            monkeypatch.setattr(ForkedBroker, "prepare", functools.partial(prepare, known["time"], added))
            with running_broker(None, data_dir=data_dir, database_url=url, config=known["config"]) as broker:
                assert list(replies.missing(broker, known["replies"])) == []
                async with Stage(broker) as stage:
                    await check_credentials(stage, known, waypost.load_key(tmp_path / "reader.key"))
                    await check_content(stage, known)
                    await check_nothing_happens_twice(stage, known)
                    await finish_open_work(stage, known, upstream)
                    await check_log(stage, known)
        assert upstream.effects == []
    assert (known["queued"],) in (await contents(*restored))["later"]


def prepare(stored_at, migrations):
    """In the broker's process. Its clock goes back, or every deadline and lifetime would have passed."""
    real = time.time_ns
    behind = real() - int((stored_at + 30) * 1e9)
    time.time_ns = lambda: real() - behind
    time.time = lambda: time.time_ns() / 1e9
    backend.migration_files().extend(migrations)


async def check_credentials(stage, known, key):
    assert (await stage.client(key=key, token="").fetch_secret("orders_db")).value == SECRET
    assert (await stage.client(token=known["tenant_token"]).get_caller()).tenant == "acme"
    assert (await stage.client(**known["oauth"]).get_caller()).principal == "reader"
    with pytest.raises(errors.CredentialRevoked):
        await stage.client(token=known["revoked_token"]).get_caller()


async def check_content(stage, known):
    admin = stage.admin
    assert repr((await admin.get_context(known["context"])).data) == repr(DATA)
    assert await admin.read_artifact(known["artifact"]) == CONTENT
    assert (await admin.get_task(known["large"])).messages[0].parts[0].raw == CONTENT[::-1]
    assert (await admin.get_task(known["erased"])).erased
    assert (await admin.get_usage()).reported_tokens_this_month == REPORTED_TOKENS
    [first] = await take(admin.watch_tasks(cursor=known["cursor"]), 1)
    assert (first.task_id, first.number) == (known["finished_run"], 1)
    with pytest.raises(errors.SchemaViolation):
        await admin.replace_context(known["context"], {}, version=2)


async def check_nothing_happens_twice(stage, known):
    admin, paid = stage.admin, known["paid"]
    assert (
        await admin.replace_context(known["context"], DATA, version=1, idempotency_key="second")
    ).version == 2
    assert (await admin.patch_context(known["context"], {"big": 3}, version=2)).version == 3
    assert (await admin.call_tool(paid["name"], paid["arguments"])).repeat_of == paid["call_id"]
    assert await admin.generate_context_id("orders") > known["context"]
    again = httpx.post(f"{stage.broker.url}/v1/tasks", **known["signed"], trust_env=False)
    assert again.json()["error"]["reason"] == "REPLAYED"


async def finish_open_work(stage, known, upstream):
    admin = stage.admin

    async def answer(task):
        return [task.checkpoint, task.answer.text]

    in_hand = await admin.get_task(known["in_hand"])
    for name, handler in (("asker", answer), ("payer", echo), ("reader", echo), (in_hand.agent_type, echo)):
        await stage.serve(name, handler)
    with replies.client(stage.broker) as http:
        dana = stage.client(
            token=http.post("sign-in", json={"name": "dana", "password": PASSWORD}).json()["token"]
        )
    for approval in await collect(dana.list_approvals()):
        await dana.approve(approval.approval_id)
    await admin.resume_task(known["asking"], "A-17")

    outputs = {"asking": [DATA, "A-17"], "queued": DATA, "held_task": DATA, "in_hand": {}}
    for name, output in outputs.items():
        assert (await admin.wait_task(known[name], timeout=60)).output == output
    assert (await admin.get_task(known["in_hand"])).attempt == 2
    run = await admin.wait_run(known["held_run"], timeout=60)
    assert (run.state, run.flow_version, run.result) == ("completed", 1, {"amount": 7})
    await until(lambda: any("for-the-receiver" in headers.values() for headers, _ in upstream.requests))
    upstream.requests.clear()


async def check_log(stage, known):
    keys = await stage.admin.get_broker_keys()
    verdict = await stage.admin.verify_log(checkpoint=known["checkpoint"], public_keys=keys)
    assert (verdict.intact, verdict.problems) == (True, ())
    released = verify_bundle(known["bundle"], keys)
    today = verify_bundle(await stage.admin.export_case(known["finished_run"], payloads=True), keys)
    assert today.records == released.records
