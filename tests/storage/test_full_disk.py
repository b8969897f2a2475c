"""On a file system that is really full, changes are refused clearly, and nothing is lost or damaged."""

import contextlib
import os
import subprocess
import tempfile
from pathlib import Path

import asyncpg
import httpx
import pytest

from tests.conftest import running_broker
from tests.tasks.support import Stage, collect, done


@contextlib.contextmanager
def small_disk():
    with tempfile.TemporaryDirectory(prefix="waypost-") as folder:
        mounting = subprocess.run(
            ["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", folder], capture_output=True
        )
        if mounting.returncode:
            pytest.skip("mounting a small tmpfs needs root on Linux")
        try:
            yield Path(folder)
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture
async def cramped(request, store_kind, new_database):
    """A broker with its log and artifacts on a small disk, and its SQLite file or PostgreSQL tables too."""
    with small_disk() as disk:
        if url := new_database():
            server, name = await asyncpg.connect(url.rpartition("/")[0] + "/postgres"), url.rpartition("/")[2]
            (space := disk / "tables").mkdir()
            os.chown(space, Path(f"/proc/{request.getfixturevalue('postgres').pid}").stat().st_uid, -1)
            await server.execute(f"CREATE TABLESPACE small LOCATION '{space}'")
            await server.execute(f"ALTER DATABASE {name} SET default_tablespace = small")
        try:
            with running_broker(data_dir=disk / "data", database_url=url) as broker:
                yield broker, disk
        finally:
            if url:
                await server.execute(f"DROP DATABASE {name} WITH (FORCE)")
                await server.execute("DROP TABLESPACE small")
                await server.close()


async def test_a_full_disk_refuses_changes_until_there_is_room(cramped):
    broker, disk = cramped
    async with Stage(broker) as stage:
        worker, delivery = await stage.working()
        agent, stored = await stage.agent(), set()
        headers = {"Authorization": f"Bearer {broker.admin_token}"}
        http = await stage.enter_async_context(
            httpx.AsyncClient(base_url=broker.url, headers=headers, trust_env=False)
        )
        with contextlib.suppress(OSError):
            (disk / "filler").write_bytes(bytes(2**25))

        refusals = 0
        # Enough of them to fill the last block of the broker's own log.
        while refusals < 30:
            reply = await http.post("/v1/tasks", json={"agent_type": agent, "input": os.urandom(5000).hex()})
            if reply.is_success:
                stored.add(reply.json()["task_id"])
                assert len(stored) < 200
            else:
                refusals += 1
                error = reply.json()["error"]
                assert (reply.status_code, error["reason"], reply.headers["Retry-After"]) == (
                    503,
                    "STORAGE_FULL",
                    "2",
                )
                assert "database's disk is full" in error["message"]
        upload = await http.post("/v1/artifacts", content=bytes(2**16))
        assert "disk for artifacts is full" in upload.json()["error"]["message"]
        assert (await stage.admin.get_task(delivery.task_id)).state == "working"
        verdict = await http.post("/v1/audit/verify", json={})
        assert verdict.raise_for_status().json()["intact"]

        (disk / "filler").unlink()
        await worker.report(delivery, complete=done({}))
        stored.add((await stage.admin.submit_task(agent, {})).task_id)
        artifact = await stage.admin.upload_artifact(b"fits")
    broker.kill()
    broker.start()
    async with broker.client() as admin:
        assert {task.task_id for task in await collect(admin.list_tasks(agent_type=agent))} == stored
        assert (await admin.get_task(delivery.task_id)).state == "completed"
        assert await admin.read_artifact(artifact.artifact_id) == b"fits"
        assert not (await admin.verify_log()).problems
