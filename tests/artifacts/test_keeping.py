"""What the store holds through duplicates, deletions, crashes, damage and several nodes."""

import asyncio
import json
import sqlite3
import subprocess
import sys

import pytest

from tests.artifacts.support import MIB, Depot, noise, prose, sha256
from tests.conftest import running_broker
from tests.outbound.support import one_store
from tests.tasks.support import collect, until
from waypost import errors
from waypost_broker.artifacts.blobs import Blobs
from waypost_broker.artifacts.spool import Content
from waypost_broker.config import Artifacts, Limits
from waypost_broker.extras import how_to_install
from waypost_broker.settings import load_config
from waypost_broker.store.change import Change, Conflict
from waypost_broker.store.rows import ArtifactRow
from waypost_broker.store.sqlite import Sqlite
from waypost_broker.store.store import Store


async def test_the_same_content_is_kept_once_until_its_last_artifact_ends(shelf):
    content, (_, other) = noise(), await shelf.member()
    first, *copies = await asyncio.gather(
        *(client.upload_artifact(content) for client in (shelf.admin, *[other] * 4))
    )
    assert (len({artifact.artifact_id for artifact in (first, *copies)}), len(shelf.kept(content))) == (5, 1)
    marker = await other.upload_artifact(swept := noise(), ttl_seconds=600)
    for copy in copies:
        await other.delete_artifact(copy.artifact_id)
    await other.update_artifact(marker.artifact_id, ttl_seconds=0.001)
    await until(lambda: not shelf.kept(swept))
    assert await shelf.admin.read_artifact(first.artifact_id) == content
    await shelf.admin.delete_artifact(first.artifact_id)
    await until(lambda: not shelf.kept(content))
    for gone in (first, marker):
        with pytest.raises(errors.NotFound):
            await shelf.admin.get_artifact(gone.artifact_id)
    assert await other.read_artifact((await other.upload_artifact(content)).artifact_id) == content


@pytest.fixture
async def blobs(tmp_path):
    store = Store(Sqlite(tmp_path / "db"), Limits(), 5)
    await store.start()
    yield store, await Blobs.open(store, Artifacts(abandoned_seconds=1e-6), tmp_path)
    await store.close()


async def test_an_upload_that_a_removal_overtakes_stores_its_content_again(blobs, tmp_path):
    (store, blobs), content = blobs, Content.of(noise())
    overtaken = await blobs.hold("a", content)
    assert len(list(tmp_path.glob("artifacts/tenant-*/*/*"))) == 1
    # To the sweep, this is also what a crash before the commit looks like.
    await blobs.remove_unheld()
    assert not list(tmp_path.glob("artifacts/tenant-*/*/*"))
    with pytest.raises(Conflict):
        await store.commit(Change([overtaken]))
    await store.commit(Change([await blobs.hold("a", content)]))
    await blobs.remove_unheld()
    assert [path.read_bytes() for path in tmp_path.glob("artifacts/tenant-*/*/*")] == [content.source]


async def test_a_slow_removal_spares_content_that_has_come_back(blobs, tmp_path, monkeypatch):
    (store, blobs), content = blobs, Content.of(noise())
    await blobs.hold("a", content)
    delete = blobs._backend.delete

    async def after_another_upload(*arguments):
        monkeypatch.undo()
        await store.commit(Change([await blobs.hold("a", content)]))
        await delete(*arguments)

    monkeypatch.setattr(blobs._backend, "delete", after_another_upload)
    await blobs.remove_unheld()
    assert [path.read_bytes() for path in tmp_path.glob("artifacts/tenant-*/*/*")] == [content.source]


async def test_tenants_share_no_content(blobs, tmp_path):
    (store, blobs), content = blobs, Content.of(noise())
    await store.commit(Change([await blobs.hold("a", content)]))
    assert (await blobs.hold("b", content)).holders == 1
    await blobs.remove_unheld()
    assert [path.parts[-3] for path in tmp_path.glob("artifacts/tenant-*/*/*")] == ["tenant-a"]


async def test_damage_of_the_same_size_is_never_read_to_its_end_and_an_upload_mends_it(blobs, tmp_path):
    (store, blobs), content = blobs, Content.of(noise(MIB + 1))
    await store.commit(Change([await blobs.hold("a", content)]))
    artifact = ArtifactRow("a", "art_1", 1, "owner", content.sha256, content.size, 0, "", "")
    [file] = tmp_path.glob("artifacts/tenant-*/*/*")
    file.write_bytes(bytes(content.size))
    pieces = blobs.read(artifact, 0, content.size)
    assert len(await anext(pieces)) == MIB
    with pytest.raises(errors.ArtifactLost):
        await anext(pieces)
    await blobs.hold("a", content)
    assert b"".join([piece async for piece in blobs.read(artifact, 0, content.size)]) == content.source


async def test_damage_is_noticed_and_an_upload_mends_a_loss(shelf, tmp_path):
    stored = await shelf.admin.upload_artifact(content := noise())
    [name] = shelf.kept(content)
    for damage in (noise(), None):
        shelf.overwrite(name, damage)
        with pytest.raises(errors.ArtifactLost):
            await shelf.admin.download_artifact(stored.artifact_id, tmp_path / "copy")
        assert not list(tmp_path.iterdir())
    await shelf.admin.upload_artifact(content)
    assert await shelf.admin.read_artifact(stored.artifact_id) == content


async def test_an_abandoned_upload_leaves_nothing(shelf):
    name, client = await shelf.member()
    await until(lambda: not shelf.incoming())
    _, writer = await shelf.begin_upload(3 * MIB, noise(2 * MIB), await shelf.token(name))
    await until(shelf.incoming)
    writer.close()
    await until(lambda: not shelf.incoming())
    assert not await collect(client.list_artifacts())


@one_store
async def test_a_crash_keeps_what_was_answered_and_nothing_else_and_a_download_goes_on(new_broker):
    broker, content = new_broker(config={"artifacts": {"abandoned_seconds": 1}}), noise(MIB) * 48
    async with Depot(broker) as depot:
        stored = await depot.admin.upload_artifact(content, readers="clerk")
        await depot.begin_upload(3 * MIB, noise(2 * MIB))
        pieces = depot.admin.stream_artifact(stored.artifact_id)
        first = await anext(pieces)
        await until(depot.incoming)
        broker.kill()
        assert depot.incoming()
        await asyncio.to_thread(broker.start)
        assert b"".join([first, *await collect(pieces)]) == content
        await until(lambda: not depot.incoming())
        assert await collect(depot.admin.list_artifacts()) == [stored]
        await depot.admin.delete_artifact(stored.artifact_id)
    with sqlite3.connect(broker.data_dir / "waypost.db") as database:
        events = database.execute(
            "SELECT kind, actor, detail FROM events WHERE subject LIKE 'artifact/%' ORDER BY number"
        )
        facts = {"sha256": sha256(content), "size": len(content), "readers": ["clerk"]}
        assert [(kind, actor, json.loads(detail)) for kind, actor, detail in events] == [
            ("stored", "user:admin", facts),
            ("deleted", "user:admin", facts),
        ]


async def test_nodes_share_a_bucket_and_one_without_it_says_so(postgres, s3):
    shared = {"config": {"artifacts": {"s3": s3.new_settings()}}, "database_url": postgres.new_database()}
    with running_broker(**shared) as first, running_broker(**shared) as second:
        async with Depot(first) as one, Depot(second) as two:
            stored = await one.admin.upload_artifact(content := noise())
            assert await two.admin.read_artifact(stored.artifact_id) == content
            agent = await one.agent()
        second.config = {}
        second.restart()
        async with Depot(second) as two:
            for use in (
                two.admin.read_artifact(stored.artifact_id),
                two.admin.upload_artifact(b"a"),
                two.admin.submit_task(agent, message=prose(50_000)),
            ):
                with pytest.raises(errors.WrongArtifactStore, match=r"artifacts\.s3 or artifacts\.path"):
                    await use
            assert (await two.admin.submit_task(agent, message="small")).state == "submitted"
            await until(lambda: "wrong_artifact_store" in second.log_path.read_text())


@one_store
async def test_a_bucket_that_refuses_the_keys_is_unavailable_and_the_log_has_no_secret(new_broker, s3):
    broker = new_broker(
        config={"artifacts": {"s3": s3.new_settings() | {"secret_access_key": "not-the-key"}}}
    )
    async with Depot(broker) as depot:
        assert (await depot.http().post("/v1/artifacts", content=b"a")).status_code == 503
    log = broker.log_path.read_text()
    assert ("artifact_store_failed" in log, "not-the-key" in log) == (True, False)


def test_s3_needs_its_credentials_named():
    with pytest.raises(errors.InvalidRequest, match="or ambient_credentials"):
        load_config(None, {}, {"WAYPOST_ARTIFACTS__S3__BUCKET": "b"})


def test_s3_without_its_extra_names_the_install_command(tmp_path):
    s3 = {"bucket": "b", "endpoint": "http://127.0.0.1:1", "access_key_id": "a", "secret_access_key": "s"}
    (config := tmp_path / "config.yaml").write_text(json.dumps({"artifacts": {"s3": s3}}))
    program = "import sys; sys.modules['obstore'] = None; from waypost_broker.cli import main; main()"
    flags = ["--config", config, "--data-dir", tmp_path, "--port", "0", "--grpc-port", "0"]
    ended = subprocess.run([sys.executable, "-c", program, "serve", *flags], capture_output=True, timeout=60)
    assert (ended.returncode, how_to_install("s3").encode() in ended.stderr) == (1, True)
