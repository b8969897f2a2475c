"""What SQLite's files keep after the rows have gone."""

import contextlib
import sqlite3

from tests.conftest import running_broker
from tests.tasks.support import Stage

MIB = 2**20


async def test_a_large_erased_document_leaves_no_trace_in_the_file(tmp_path):
    with running_broker(data_dir=tmp_path) as broker:
        async with Stage(broker) as stage:
            context = await stage.context({"text": "confidential " * 5000})
            broker.restart()
            assert b"confidential" in (tmp_path / "waypost.db").read_bytes()
            await stage.admin.delete_context(context)
    assert not [file.name for file in tmp_path.glob("waypost.db*") if b"confidential" in file.read_bytes()]


async def test_the_write_ahead_log_shrinks_again_after_a_long_read(tmp_path):
    log = tmp_path / "waypost.db-wal"
    with running_broker(data_dir=tmp_path) as broker:
        async with Stage(broker) as stage:
            schema = await stage.schema()
            # As a backup does.
            with contextlib.closing(sqlite3.connect(tmp_path / "waypost.db", isolation_level=None)) as reader:
                reader.executescript("BEGIN; SELECT * FROM events")
                while log.stat().st_size < 20 * MIB:
                    await stage.context({"text": "a " * 400_000}, schema)
            for _ in range(3):
                await stage.context({}, schema)
            assert log.stat().st_size <= 16 * MIB
