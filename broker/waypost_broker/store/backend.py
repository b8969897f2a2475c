"""What the store asks of a database."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Any, Protocol

from waypost.errors import StorageFull, Unavailable
from waypost_broker.store.rows import Row
from waypost_broker.store.tables import Key, Table


@dataclass(slots=True)
class Batch:
    writes: dict[Table, list[Row]] = field(default_factory=dict)
    confirms: dict[Table, list[Row]] = field(default_factory=dict)


class Refused(Exception):
    """The database rolled the batch back because of something in it."""


class Blocked(Refused):
    """Another connection held one of its rows for too long."""


class OutcomeUnknown(Exception):
    """The batch may or may not have been committed."""


class NewerFormat(Unavailable):
    """A later release has migrated the database, so this one can never start on it."""


class Backend(Protocol):
    """Every method raises Unavailable when the database cannot be reached."""

    placeholder: str
    shared: bool
    """Whether other nodes may use the database at the same time."""

    async def write(self, batch: Batch) -> None:
        """Store all of it durably or none of it. Raises Refused or OutcomeUnknown."""

    async def revisions(self, table: Table, keys: Sequence[Key]) -> dict[Key, int]:
        """The revision of each of these rows that exists; 1 in a table without revisions."""

    async def fetch(self, sql: str, arguments: Sequence[Any]) -> Sequence[Sequence[Any]]: ...

    async def execute(self, sql: str, arguments: Sequence[Any]) -> int:
        """Run a statement in a transaction of its own, and count the rows that it changed."""

    async def close(self) -> None: ...


MIGRATIONS_TABLE = "CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)"
STORED_VERSION = "SELECT coalesce(max(version), 0) FROM migrations"


@functools.cache
def migration_files() -> list[Traversable]:
    return sorted(files(__package__).joinpath("migrations").iterdir(), key=lambda path: path.name)


def migrations_after(stored_version: int) -> list[str]:
    """The scripts that bring a database up to date. Each records itself."""
    paths = migration_files()
    if stored_version > len(paths):
        raise NewerFormat(
            f"The database has storage format {stored_version}, and this Waypost reads up to {len(paths)}."
            " Upgrade Waypost."
        )
    return [
        f"{path.read_text()}\nINSERT INTO migrations VALUES ({version});"
        for version, path in enumerate(paths, 1)
        if version > stored_version
    ]


def full() -> StorageFull:
    return StorageFull(
        "The database's disk is full, or takes no more writes. An operator has to make room.",
        retry_after_seconds=2,
    )


def unreachable() -> Unavailable:
    return Unavailable("The database is not available. Try again.")
