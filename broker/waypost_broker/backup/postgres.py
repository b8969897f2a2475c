"""Reads a whole PostgreSQL database as of one moment, and fills an empty one."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

import asyncpg

from waypost.errors import InvalidRequest, NotFound
from waypost_broker.backup import layout
from waypost_broker.backup.layout import Record, Source
from waypost_broker.store import backend
from waypost_broker.store.connector import FAILURES, Connector, unusable
from waypost_broker.store.postgres import MIGRATION_LOCK, check_server

_ROWS_AT_ONCE = 200
_IS_IN_USE = "SELECT to_regclass('migrations') IS NOT NULL"
_NO_TIME_LIMITS = (
    "SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = 0;"
    " SET LOCAL idle_in_transaction_session_timeout = 0"
)


class Snapshot:
    def __init__(self, connection: Any, storage_format: int) -> None:
        self._connection = connection
        self.storage_format = storage_format
        backend.migrations_after(storage_format)

    async def rows(self, table: str) -> AsyncIterator[Record]:
        query = layout.select(table, self.storage_format)
        async for record in self._connection.cursor(query, prefetch=_ROWS_AT_ONCE):
            yield tuple(record)


class PostgresDatabase:
    def __init__(self, url: str) -> None:
        self._url = url

    @contextlib.asynccontextmanager
    async def snapshot(self) -> AsyncIterator[Snapshot]:
        async with self._transaction(server=None, isolation="repeatable_read", readonly=True) as connection:
            if not await connection.fetchval(_IS_IN_USE):
                raise NotFound("No broker has used this PostgreSQL database.")
            yield Snapshot(connection, await connection.fetchval(backend.STORED_VERSION))

    async def describe(self) -> tuple[str, int]:
        """The server's version, and the storage format, which is 0 if no broker has used it."""
        async with self._transaction(readonly=True) as connection:
            await check_server(connection)
            is_used = await connection.fetchval(_IS_IN_USE)
            storage_format = await connection.fetchval(backend.STORED_VERSION) if is_used else 0
            return f"PostgreSQL {connection.get_server_version().major}", storage_format

    async def require_empty(self) -> None:
        async with self._transaction() as connection:
            await _require_empty(connection)

    async def load(self, storage_format: int, source: Source) -> None:
        """In one transaction, for which a node that starts meanwhile waits."""
        async with self._transaction() as connection:
            await connection.execute("SELECT pg_advisory_xact_lock($1)", MIGRATION_LOCK)
            await _require_empty(connection)
            await connection.execute(backend.MIGRATIONS_TABLE)
            for script in backend.migrations_after(0)[:storage_format]:
                await connection.execute(script)
            for table, columns in layout.tables_of(storage_format).items():
                await connection.execute(f"DELETE FROM {table}")
                try:
                    await connection.copy_records_to_table(table, records=source(table), columns=columns)
                except (asyncpg.DataError, TypeError, OverflowError) as error:
                    raise InvalidRequest(f"PostgreSQL cannot hold a value in {table}: {error}.") from None
                await connection.execute(f"ANALYZE {table}")

    @contextlib.asynccontextmanager
    async def _transaction(self, server: str | None = "primary", **options: Any) -> AsyncIterator[Any]:
        """With no kind of server, the URL decides, and a standby will do."""
        try:
            connection = await Connector(
                self._url, statement_cache_size=0, target_session_attrs=server
            ).connect()
        except FAILURES as error:
            raise unusable(error) from None
        try:
            async with connection.transaction(**options):
                await connection.execute(_NO_TIME_LIMITS)
                yield connection
        except (asyncpg.PostgresError, asyncpg.InterfaceError, ConnectionError) as error:
            raise unusable(error) from None
        finally:
            connection.terminate()


async def _require_empty(connection: Any) -> None:
    await check_server(connection)
    if await connection.fetchval(_IS_IN_USE):
        raise InvalidRequest(
            "A broker has used this PostgreSQL database, and it is never overwritten. Create an empty one."
        )
