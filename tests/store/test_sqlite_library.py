"""Another program on the same SQLite file, and older versions of the library."""

import asyncio
import contextlib
import sqlite3

import pytest

from tests.store.changes import agent_change
from waypost.errors import Unavailable
from waypost_broker.store import sqlite, tables
from waypost_broker.store.rows import AgentRow


async def test_writes_wait_for_another_programs_lock_while_reads_go_on(open_store, tmp_path, monkeypatch):
    store = await open_store(None)
    with contextlib.closing(sqlite3.connect(tmp_path / "waypost.db", isolation_level=None)) as shell:
        shell.execute("BEGIN IMMEDIATE")
        monkeypatch.setattr(sqlite, "_LOCK_SECONDS", 0)
        with pytest.raises(Unavailable):
            await store.commit(agent_change("a"))
        monkeypatch.setattr(sqlite, "_LOCK_SECONDS", 30)
        writes = asyncio.gather(store.commit(agent_change("a")), store.execute("purge_presence", long_ago=0))
        assert not (await asyncio.wait([writes], timeout=0.2))[0]
        assert await store.get(AgentRow, "t", "a") is None
        shell.rollback()
    await writes
    assert await store.get(AgentRow, "t", "a")


def test_a_library_that_is_too_old_is_refused_before_any_file_is_made(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    with pytest.raises(Unavailable, match=r"needs 3\.33 or later"):
        sqlite.Sqlite(tmp_path / "waypost.db")
    assert not list(tmp_path.iterdir())


def test_queries_do_without_the_hints_that_3_34_lacks(monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with contextlib.closing(sqlite3.connect(":memory:", isolation_level=None)) as database:
        sqlite.migrate(database)
        for name in tables._QUERIES:
            text, parameters = tables.query.__wrapped__(name, frozenset(), "?")
            assert "MATERIALIZED" not in text
            database.execute(f"EXPLAIN {text}", [None] * len(parameters))
