"""A release's data as a crash left it, with a backup and its replies. The keys in it open nothing else."""

import asyncio
import contextlib
import json
import subprocess
import tarfile
import tempfile
import time
from pathlib import Path

from scripts.postgres import Postgres, find_programs
from tests.conftest import running_broker
from tests.mcp.support import Upstream
from tests.release import history, replies
from tests.release.baselines import STORED
from tests.storage.support import contents, place, storage
from tests.tasks.support import Stage
from tests.tools.support import erp
from waypost import __version__

# The stored addresses must be the tests' own later, so they lie below the range that the system hands out.
_FIRST_PORT = 21870


def path_of(store_kind):
    return STORED / f"{__version__}-{store_kind}.tar.xz"


def upstream_at(port):
    upstream = Upstream(erp)
    upstream.port = port
    return upstream


async def record(store_kind):
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = stack.enter_context(Postgres()).new_database() if store_kind == "postgres" else None
        upstream = stack.enter_context(upstream_at(_FIRST_PORT + len(list(STORED.iterdir()))))
        with running_broker(data_dir=folder / "data", database_url=url, config=history.CONFIG) as broker:
            known = await history.live(broker, upstream)
            shown = await asyncio.to_thread(replies.crawl, broker)
            async with Stage(broker) as stage:
                _, delivery = await stage.working()
                storage("backup", folder / "backup", *place(broker.data_dir, url))
                broker.kill()
        known |= {"in_hand": delivery.task_id, "port": upstream.port, "time": time.time()}
        (folder / "known.json").write_text(json.dumps(known | {"config": history.CONFIG, "replies": shown}))
        broker.log_path.unlink()
        if url:
            (folder / "database.sql").write_text(_dump(url))
        with tarfile.open(path_of(store_kind), "w:xz") as archive:
            archive.add(
                folder, ".", filter=lambda one: one.replace(uid=0, gid=0, uname="", gname="", deep=False)
            )
        # Read last, because closing SQLite's file would fold the write-ahead log into it.
        rows = await contents(folder / "data", url)
        if empty := [table for table, held in rows.items() if not held]:
            path_of(store_kind).unlink()
            raise AssertionError(f"history.py puts nothing in {empty}")


def _dump(url):
    command = [find_programs() / "pg_dump", "--no-owner", "--no-privileges", "--inserts", url]
    lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines(True)
    # These are psql's own commands, which a server does not take.
    return "".join(line for line in lines if not line.startswith(("\\restrict ", "\\unrestrict ")))
