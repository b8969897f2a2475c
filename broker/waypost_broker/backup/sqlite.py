"""Reads a whole SQLite database as of one moment, and makes a new one."""

import contextlib
import sqlite3
import tempfile
from collections.abc import AsyncIterator, Iterable
from pathlib import Path

from waypost.errors import InvalidRequest, NotFound, Unavailable
from waypost_broker.artifacts.disk import sync
from waypost_broker.backup import layout
from waypost_broker.backup.layout import Record, Source
from waypost_broker.store import backend, sqlite


class Snapshot:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        connection.executescript("PRAGMA query_only = ON; BEGIN")
        self.storage_format: int = connection.execute(backend.STORED_VERSION).fetchone()[0]
        backend.migrations_after(self.storage_format)

    def source(self, table: str) -> Iterable[Record]:
        return self._connection.execute(layout.select(table, self.storage_format))

    async def rows(self, table: str) -> AsyncIterator[Record]:
        for row in self.source(table):
            yield row


class SqliteFile:
    def __init__(self, path: Path) -> None:
        self.path = path

    @contextlib.asynccontextmanager
    async def snapshot(self) -> AsyncIterator[Snapshot]:
        """In WAL mode a reader holds no writer up."""
        sqlite.refuse_if_moved(self.path)
        if not self.path.is_file():
            raise self.absent()
        try:
            with contextlib.closing(sqlite3.connect(self.path, isolation_level=None)) as connection:
                yield Snapshot(connection)
        except sqlite3.Error as error:
            raise Unavailable(f"The SQLite database {self.path} cannot be read: {error}.") from None

    def absent(self) -> NotFound:
        return NotFound(f"There is no database at {self.path}. Give the broker's --config or --data-dir.")

    async def require_empty(self) -> None:
        # SQLite would apply an old write-ahead log to the new file.
        for file in (self.path, Path(f"{self.path}-wal"), sqlite.moved_mark(self.path)):
            if file.exists():
                raise InvalidRequest(f"{file} exists, and is never overwritten. Move it away first.")

    async def load(self, storage_format: int, source: Source) -> None:
        """The file appears whole or not at all."""
        self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=self.path.parent, prefix="restoring-") as draft:
            try:
                with contextlib.closing(sqlite3.connect(draft.name, isolation_level=None)) as connection:
                    connection.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
                    sqlite.migrate(connection, storage_format)
                    connection.execute("BEGIN")
                    for table, columns in layout.tables_of(storage_format).items():
                        connection.execute(f"DELETE FROM {table}")
                        insert = f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})"
                        connection.executemany(insert, source(table))
                    connection.commit()
            except sqlite3.Error as error:
                raise Unavailable(f"The SQLite database {self.path} cannot be written: {error}.") from None
            sync(Path(draft.name))
            self.path.hardlink_to(draft.name)
        sync(self.path.parent)
