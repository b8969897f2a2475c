"""The default database: one file, used by one broker process.

Statements run on the event loop, because a thread would wait for the GIL after every row. Only the
commit's fsync, and the rare read that turns out long, go to a thread.
"""

import asyncio
import fcntl
import sqlite3
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any, TypeVar

from waypost.errors import InvalidRequest, StorageFull, Unavailable
from waypost_broker.logs import log
from waypost_broker.store import backend
from waypost_broker.store.backend import Batch, OutcomeUnknown, Refused
from waypost_broker.store.tables import Key, Table

T = TypeVar("T")

_OLDEST_VERSION = (3, 33)
"""It brought UPDATE FROM."""
_LOCK_SECONDS = 2
_STEPS_ON_THE_LOOP = 100_000
_KEPT_LOG_BYTES = 2**24
"""The write-ahead log grows during a backup, and would otherwise keep that size."""
_NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE)
"""The second is what a quota or a limit on a file's size gives."""
_BAD_CONTENT = (
    sqlite3.IntegrityError,
    sqlite3.DataError,
    sqlite3.ProgrammingError,
    OverflowError,
    UnicodeError,
)


class Sqlite:
    placeholder = "?"
    shared = False

    def __init__(self, path: Path) -> None:
        check_library()
        refuse_if_moved(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o600)
        self._claim = claim(path, "Several nodes need PostgreSQL.")
        try:
            self._writer, self._reader, self._long_reader = (_connect(path) for _ in range(3))
            migrate(self._writer)
        except sqlite3.Error as error:
            raise Unavailable(f"The SQLite database {path} cannot be opened: {error}.") from None
        self._writer.execute("PRAGMA busy_timeout = 0")
        self._long_reader.text_factory = _text_or_bytes
        self._steps_left = 0
        self._reader.set_progress_handler(self._is_long, 1000)
        self._writing = asyncio.Lock()
        self._write_thread = ThreadPoolExecutor(1, "sqlite-write")
        self._read_thread = ThreadPoolExecutor(1, "sqlite-read")

    async def write(self, batch: Batch) -> None:
        async with self._writing:
            await self._begin()
            try:
                self._stage(batch)
            except _BAD_CONTENT as error:
                self._writer.rollback()
                raise Refused(str(error)) from error
            except sqlite3.Error as error:
                self._writer.rollback()
                raise _failed(error) from error
            try:
                await _run(self._write_thread, self._writer.commit)
            except sqlite3.Error as error:
                self._writer.rollback()
                # A commit's mark is the last of its writes, so one that was not written whole never counts.
                if isinstance(failure := _failed(error), StorageFull):
                    raise failure from error
                raise OutcomeUnknown from failure

    async def _begin(self) -> None:
        """SQLite's own wait for another program's lock would stop the event loop."""
        give_up_at = time.monotonic() + _LOCK_SECONDS
        while True:
            try:
                self._writer.execute("BEGIN IMMEDIATE")
            except sqlite3.Error as error:
                is_busy = getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")
                if not is_busy or time.monotonic() > give_up_at:
                    raise _failed(error) from error
                await asyncio.sleep(0.01)
            else:
                return

    def _stage(self, batch: Batch) -> None:
        for table, rows in batch.confirms.items():
            stored = _revisions(self._writer, table, [table.key(row) for row in rows])
            if any(stored.get(table.key(row)) != getattr(row, "revision", 1) for row in rows):
                raise sqlite3.IntegrityError(f"a row of {table.name} has changed")
        for table, rows in batch.writes.items():
            statement = table.insert(f"VALUES ({', '.join('?' * len(table.columns))})")
            self._writer.executemany(statement, table.records(rows))

    async def revisions(self, table: Table, keys: Sequence[Key]) -> dict[Key, int]:
        async with self._writing:
            return _revisions(self._writer, table, keys)

    async def fetch(self, sql: str, arguments: Sequence[Any]) -> Sequence[Sequence[Any]]:
        self._steps_left = _STEPS_ON_THE_LOOP
        try:
            return self._reader.execute(sql, arguments).fetchall()
        except sqlite3.Error as error:
            # An error with no code is Python's own, for text that only the other reader can take.
            if getattr(error, "sqlite_errorcode", None) not in (None, sqlite3.SQLITE_INTERRUPT):
                raise _failed(error) from error
        return await _run(self._read_thread, lambda: self._long_reader.execute(sql, arguments).fetchall())

    def _is_long(self) -> bool:
        self._steps_left -= 1000
        return self._steps_left < 0

    async def execute(self, sql: str, arguments: Sequence[Any]) -> int:
        # The lock must outlast the thread's use of the connection, even if the caller is cancelled.
        return await asyncio.shield(self._execute(sql, arguments))

    async def _execute(self, sql: str, arguments: Sequence[Any]) -> int:
        def run_and_commit() -> int:
            with self._writer:
                return self._writer.execute(sql, arguments).rowcount

        async with self._writing:
            await self._begin()
            try:
                return await _run(self._write_thread, run_and_commit)
            except sqlite3.Error as error:
                raise _failed(error) from error

    async def close(self) -> None:
        self._write_thread.shutdown()
        self._read_thread.shutdown()
        for connection in (self._reader, self._long_reader, self._writer):
            connection.close()
        self._claim.close()


def check_library() -> None:
    if sqlite3.sqlite_version_info < _OLDEST_VERSION:
        raise Unavailable(
            f"This Python has SQLite {sqlite3.sqlite_version}, and Waypost needs"
            f" {'.'.join(map(str, _OLDEST_VERSION))} or later. Use another Python, or PostgreSQL."
        )


def claim(path: Path, advice: str) -> IO[str]:
    """Keeps other brokers off the database until it is closed."""
    lock = Path(f"{path.resolve()}.lock").open("w")  # noqa: SIM115
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        raise Unavailable(f"Another broker is using {path}. {advice}") from None
    return lock


def moved_mark(path: Path) -> Path:
    """An empty file, so that it also fits on a full disk."""
    return Path(f"{path.resolve()}.moved")


def refuse_if_moved(path: Path) -> None:
    """The old state would be served or backed up as if it were the present one."""
    if (mark := moved_mark(path)).exists():
        raise InvalidRequest(
            f"{path} was moved to PostgreSQL. Give that --database-url, or remove {mark} to use SQLite again."
        )


def _connect(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    # fullfsync is for macOS, where a plain fsync stops at the drive's cache.
    # With secure_delete = FAST, an erased payload of over a page would stay in the file.
    connection.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
        f" PRAGMA secure_delete = ON; PRAGMA journal_size_limit = {_KEPT_LOG_BYTES}"
    )
    return connection


def _text_or_bytes(stored: bytes) -> str | bytes:
    """SQL's string functions turn a blob into text, which need not be UTF-8."""
    try:
        return stored.decode()
    except UnicodeDecodeError:
        return stored


def migrate(connection: sqlite3.Connection, at_most: int | None = None) -> None:
    connection.execute(backend.MIGRATIONS_TABLE)
    for script in backend.migrations_after(connection.execute(backend.STORED_VERSION).fetchone()[0])[
        :at_most
    ]:
        # SQLite compares bytes already, and has its own name for them.
        script = script.replace(' COLLATE "C"', "").replace(" BYTEA", " BLOB")
        connection.executescript(f"BEGIN IMMEDIATE; {script} COMMIT;")


def _revisions(connection: sqlite3.Connection, table: Table, keys: Sequence[Key]) -> dict[Key, int]:
    statement = f"SELECT {'revision' if table.has_revision else 1} FROM ({table.select('?')})"
    return {key: found[0] for key in keys for found in connection.execute(statement, key)}


async def _run(thread: ThreadPoolExecutor, work: Callable[[], T]) -> T:
    return await asyncio.get_running_loop().run_in_executor(thread, work)


def _failed(error: sqlite3.Error) -> Unavailable:
    log.error("database_failed", cause=str(error))
    return backend.full() if getattr(error, "sqlite_errorcode", None) in _NO_ROOM else backend.unreachable()
