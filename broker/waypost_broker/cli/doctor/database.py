"""Checks that a broker could open its database."""

import contextlib
import os
import sqlite3
from pathlib import Path

from waypost.errors import WaypostError
from waypost_broker.cli.doctor.findings import Finding, ok, problem
from waypost_broker.config import Config
from waypost_broker.store import backend, sqlite


async def check_database(config: Config) -> Finding:
    url = config.storage.database_url
    path = config.storage.sqlite_file
    try:
        name, stored = await _read_postgres(url) if url else _read_sqlite(path)
        pending = backend.migrations_after(stored)
    except backend.NewerFormat as fault:
        return problem("database", fault.message, "Install the release that last ran on it, or a later one.")
    except WaypostError as fault:
        remedy = "Check that the server runs, and --database-url." if url else "Give the settings of `serve`."
        return problem("database", fault.message, remedy)
    except sqlite3.Error as fault:
        remedy = "Check its owner. If it is damaged, move it away and run `waypost storage restore`."
        return problem("database", f"{path} cannot be read: {fault}.", remedy)
    if not stored:
        return ok("database", f"{name}, with no data yet.")
    return ok(
        "database", f"{name}, in storage format {stored}{', which a start upgrades' if pending else ''}."
    )


def _read_sqlite(path: Path) -> tuple[str, int]:
    sqlite.check_library()
    name = f"SQLite {sqlite3.sqlite_version} at {path}"
    if not os.access(path.parent, os.X_OK):
        return name, 0
    sqlite.refuse_if_moved(path)
    if not path.exists():
        return name, 0
    # Even a reader would make the files of a write-ahead log, and leave them behind.
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    with contextlib.closing(sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", uri=True)) as connection:
        is_used = connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'migrations'").fetchone()
        return name, connection.execute(backend.STORED_VERSION).fetchone()[0] if is_used else 0


async def _read_postgres(url: str) -> tuple[str, int]:
    from waypost_broker.backup.postgres import PostgresDatabase

    return await PostgresDatabase(url).describe()
