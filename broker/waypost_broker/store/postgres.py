"""PostgreSQL, which several nodes can share.

A batch is one statement outside any transaction block. It costs one round trip, and a node that is
paused holds no lock, because the server finishes the statement without it.
"""

import asyncio
import functools
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

import asyncpg

from waypost.errors import InvalidRequest, Unavailable
from waypost_broker.logs import log
from waypost_broker.store import backend
from waypost_broker.store.backend import Batch, Blocked, OutcomeUnknown, Refused
from waypost_broker.store.connector import FAILURES, Connector, unusable
from waypost_broker.store.rows import Row
from waypost_broker.store.tables import Key, Table
from waypost_broker.store.wakeups import Hear, Say

_TIMEOUT_SECONDS = 10
MIGRATION_LOCK = 0x77617970
_LOCK_TIMEOUT = "200ms"
_IDLE_TIMEOUT = "10s"
_MIGRATION_SECONDS = 3600
_OLDEST_VERSION = 13
# JIT adds seconds to some queries. A stricter isolation aborts a batch that has waited for another's row.
_NEEDED_SETTINGS = {"jit": "off", "default_transaction_isolation": "read committed"}
_OPTIONS: dict[str, Any] = {
    # A standby's reads are out of date.
    "target_session_attrs": "primary",
    "command_timeout": _TIMEOUT_SECONDS,
    "statement_cache_size": 512,
    "max_cached_statement_lifetime": 0,
    "max_cacheable_statement_size": 0,
    "server_settings": {
        "application_name": "waypost",
        "lock_timeout": _LOCK_TIMEOUT,
        "idle_in_transaction_session_timeout": _IDLE_TIMEOUT,
        **_NEEDED_SETTINGS,
    },
}
# Behind a pooler each statement may meet another server, so nothing is prepared or set for a session.
_POOLED_OPTIONS = _OPTIONS | {"statement_cache_size": 0, "server_settings": {"application_name": "waypost"}}
_BAD_CONTENT = (
    asyncpg.IntegrityConstraintViolationError,
    asyncpg.CardinalityViolationError,
    asyncpg.DataError,
    asyncpg.ProgramLimitExceededError,
)


class Postgres:
    placeholder = "$"
    shared = True

    def __init__(self, connector: Connector, pool: "asyncpg.Pool[asyncpg.Record]", pooled: bool) -> None:
        self._connector = connector
        self._pooled = pooled
        self._pool = pool
        self._writer: asyncpg.Connection[asyncpg.Record] | None = None

    @classmethod
    async def open(cls, url: str, pooled: bool = False) -> "Postgres":
        connector = Connector(url, **(_POOLED_OPTIONS if pooled else _OPTIONS))
        pool = await asyncpg.create_pool(connect=connector.connect, min_size=0, max_size=8, reset=_keep_state)
        try:
            async with pool.acquire() as connection:
                await check_server(connection)
                if pooled:
                    await _check_role_settings(connection)
                await _migrate(connection)
        except BaseException as error:
            pool.terminate()
            if isinstance(error, FAILURES):
                raise unusable(error) from None
            raise
        return cls(connector, pool, pooled)

    async def write(self, batch: Batch) -> None:
        writes, confirms = (tuple(sorted(part, key=_name)) for part in (batch.writes, batch.confirms))
        arguments = [_records(table, batch.writes[table]) for table in writes]
        arguments += [_records(table, batch.confirms[table]) for table in confirms]
        connection = await self._write_connection()
        try:
            await connection.execute(_batch_statement(writes, confirms, self._pooled), *arguments)
        except (asyncpg.LockNotAvailableError, asyncpg.DeadlockDetectedError) as error:
            raise Blocked(str(error)) from error
        except asyncpg.DiskFullError as error:
            raise _failed(error) from error
        except _BAD_CONTENT as error:
            raise Refused(type(error).__name__) from error
        except FAILURES as error:
            connection.terminate()
            raise OutcomeUnknown from _failed(error)

    async def _write_connection(self) -> "asyncpg.Connection[asyncpg.Record]":
        if self._writer is None or self._writer.is_closed():
            try:
                self._writer = await self._connector.connect()
            except FAILURES as error:
                raise _failed(error) from error
        return self._writer

    async def revisions(self, table: Table, keys: Sequence[Key]) -> dict[Key, int]:
        columns = ", ".join(table.key_columns)
        arrays = ", ".join(
            f"${n}::{'bigint' if isinstance(part, int) else 'text'}[]" for n, part in enumerate(keys[0], 1)
        )
        records = await self.fetch(
            f"SELECT {columns}, {'revision' if table.has_revision else 1} FROM {table.name}"
            f" JOIN unnest({arrays}) AS wanted ({columns}) USING ({columns})",
            list(zip(*keys, strict=True)),
        )
        return {tuple(key): revision for *key, revision in records}

    async def fetch(self, sql: str, arguments: Sequence[Any]) -> Sequence[Any]:
        async with self._connection() as connection:
            records: Sequence[Any] = await connection.fetch(sql, *arguments)
            return records

    async def execute(self, sql: str, arguments: Sequence[Any]) -> int:
        async with self._connection() as connection:
            return int((await connection.execute(sql, *arguments)).split()[-1])

    @asynccontextmanager
    async def _connection(self) -> AsyncIterator[Any]:
        cancellations = _cancellations()
        try:
            async with self._pool.acquire(timeout=_TIMEOUT_SECONDS) as connection:
                yield connection
        except asyncpg.DataError:
            raise InvalidRequest("A name or id holds what cannot be stored, such as a NUL.") from None
        except FAILURES as error:
            # If the server does not confirm a query's cancellation, the pool raises a timeout in its place.
            if _cancellations() > cancellations:
                raise asyncio.CancelledError from error
            raise _failed(error) from error

    @asynccontextmanager
    async def wakeups(self, hear: Hear) -> AsyncIterator[Say]:
        try:
            connection = await self._connector.connect()
            try:
                await connection.execute("SET synchronous_commit = off")
                await connection.add_listener("waypost", lambda _, __, ___, message: hear(str(message)))
                yield functools.partial(connection.execute, "SELECT pg_notify('waypost', $1)")
            finally:
                connection.terminate()
        except FAILURES as error:
            raise _failed(error) from error

    async def close(self) -> None:
        self._pool.terminate()
        if self._writer:
            self._writer.terminate()


async def check_server(connection: Any) -> None:
    """Refuses a server or a database that would break a guarantee later."""
    if (version := connection.get_server_version().major) < _OLDEST_VERSION:
        raise Unavailable(f"PostgreSQL {version} is too old. Use {_OLDEST_VERSION} or later.")
    # SQL_ASCII stores the bytes as they come.
    if (encoding := await connection.fetchval("SHOW server_encoding")) not in ("UTF8", "SQL_ASCII"):
        raise Unavailable(
            f"The database's encoding {encoding} cannot hold all text. Create one with ENCODING 'UTF8'."
        )
    if await connection.fetchval("SHOW synchronous_commit") == "off":
        raise Unavailable("PostgreSQL has synchronous_commit off, which loses commits in a crash.")
    # Not refused, because a server with storage of its own kind may be durable without it.
    if await connection.fetchval("SHOW fsync") == "off":
        log.warning("database_not_durable", warning="PostgreSQL has fsync off.")


async def _check_role_settings(connection: Any) -> None:
    for name, value in _NEEDED_SETTINGS.items():
        if await connection.fetchval(f"SHOW {name}") != value:
            raise Unavailable(
                f"Behind a pooler, the broker cannot set {name}."
                f" Run ALTER ROLE CURRENT_USER SET {name} = '{value}', and have the pooler reconnect."
            )


async def _migrate(connection: Any) -> None:
    async with connection.transaction():
        await connection.execute(
            "SET LOCAL lock_timeout = 0; SET LOCAL statement_timeout = 0;"
            f" SET LOCAL idle_in_transaction_session_timeout = '{_IDLE_TIMEOUT}'"
        )
        await connection.execute(
            "SELECT pg_advisory_xact_lock($1)", MIGRATION_LOCK, timeout=_MIGRATION_SECONDS
        )
        try:
            await connection.execute(backend.MIGRATIONS_TABLE)
            for script in backend.migrations_after(await connection.fetchval(backend.STORED_VERSION)):
                await connection.execute(script, timeout=_MIGRATION_SECONDS)
        except (
            asyncpg.DuplicateTableError,
            asyncpg.UndefinedColumnError,
            asyncpg.DatatypeMismatchError,
        ) as error:
            raise Unavailable(
                f"The database holds another program's tables: {error}. Give Waypost one of its own."
            ) from None


async def _keep_state(_: Any) -> None:
    """No query changes a connection's state, so the pool's round trip to reset it is not needed."""


def _cancellations() -> int:
    task = asyncio.current_task()
    return task.cancelling() if task else 0


def _name(table: Table) -> str:
    return table.name


def _records(table: Table, rows: list[Row]) -> list[tuple[Any, ...]]:
    # Nodes lock rows in the same order, so they do not deadlock.
    return table.records(sorted(rows, key=table.key) if table.has_revision else rows)


@functools.cache
def _batch_statement(writes: tuple[Table, ...], confirms: tuple[Table, ...], pooled: bool) -> str:
    """Each parameter is an array of a table's own row type, which asyncpg encodes faster than columns."""
    parts = [table.insert(f"SELECT * FROM unnest(${n}::{table.name}[])") for n, table in enumerate(writes, 1)]
    for n, table in enumerate(confirms, len(writes) + 1):
        same_key = " AND ".join(f"stored.{column} = seen.{column}" for column in table.key_columns)
        parts.append(
            f"UPDATE {table.name} AS stored"
            " SET revision = CASE WHEN stored.revision = seen.revision THEN seen.revision END"
            f" FROM unnest(${n}::{table.name}[]) AS seen WHERE {same_key}"
        )
    # The main query runs before the parts, because it reads none of them. It needs a column: asyncpg 0.32
    # writes past the end of a record that has none.
    setting = f"set_config('lock_timeout', '{_LOCK_TIMEOUT}', true)" if pooled else "1"
    return f"WITH {', '.join(f'part_{n} AS ({part})' for n, part in enumerate(parts))} SELECT {setting}"


def _failed(error: Exception) -> Unavailable:
    log.error("database_failed", cause=f"{type(error).__name__}: {error}")
    return backend.full() if isinstance(error, asyncpg.DiskFullError) else backend.unreachable()
