"""The one interface to the database: reads, commits, and word of what has been committed."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from waypost.errors import Unavailable
from waypost_broker import clock
from waypost_broker.background import Background
from waypost_broker.cache import BoundedCache
from waypost_broker.config import Limits
from waypost_broker.logs import log
from waypost_broker.store import tables
from waypost_broker.store.backend import Backend, migration_files
from waypost_broker.store.change import Change
from waypost_broker.store.committer import Committer
from waypost_broker.store.follower import Follower
from waypost_broker.store.rows import Event, Row, Writer
from waypost_broker.store.tables import TABLES, Key
from waypost_broker.store.wakeups import Channel
from waypost_broker.store.writer import WriterSlot

R = TypeVar("R", bound=Row)
Listener = Callable[[Sequence[Event]], None]

_CHANGES_TO_A_READ = 16
_PURGE_SECONDS = 30
_PURGE_ROWS = 2000
_LEAST_PATIENCE_SECONDS = 1
_CACHED = {row_type.subject_kind: row_type for row_type in TABLES if row_type.subject_kind}


class Store:
    def __init__(self, backend: Backend, limits: Limits, lease_seconds: float) -> None:
        self._backend = backend
        self._slot = WriterSlot(backend, lambda: self.rows(Writer, "writers"), lease_seconds)
        self._committer = Committer(backend, self._slot, limits.pending_changes, self._stored)
        self._background = Background()
        self._impatience = Background()
        self._batches_stored = 0
        self._selects = {row_type: table.select(backend.placeholder) for row_type, table in TABLES.items()}
        self._caches: dict[type[Row], BoundedCache[Key, Any]] = {
            row_type: BoundedCache(limits.cache_bytes) for row_type in _CACHED.values()
        }
        self._reading: dict[tuple[type[Row], Key], object] = {}
        self._overtaken: set[tuple[type[Row], Key]] = set()
        """Rows in the news since this node's last commit. The reply to its next may be older than that."""
        self._reads_under_way = 0
        self.node = self._slot.node
        self.lull = self._committer.lull
        self.follower = Follower(self.node, self.rows, self._announce)
        self.on_commit: list[Listener] = []
        """Told of the events that this node has just stored."""
        self.on_news: list[Listener] = []
        """Told, in outline, of all other events: those of other nodes, and of commits that were in doubt."""

    async def start(self, wakeups: Channel | None = None) -> None:
        await self.settle()
        await self.follower.start(self._backend.shared, self._slot.lease_seconds, wakeups)
        self._background.repeat(self._purge, _PURGE_SECONDS)
        if self._backend.shared:
            self._background.repeat(self.settle, self._slot.lease_seconds / 3)

    async def close(self) -> None:
        await self._background.close()
        await self.follower.close()
        self._slot.lease_seconds = 0
        await self._try_to_settle()
        await self._disconnect()
        await self._impatience.close()

    def lose_patience(self, seconds: float) -> None:
        """For a node that stops, whose parts would each wait out their own timeouts on a silent database.

        Once that has stored nothing for this long, all commits and reads fail at once.
        """
        if self._backend.shared:
            self._impatience.spawn(self._disconnect_when_stuck(max(seconds, _LEAST_PATIENCE_SECONDS)))

    async def _disconnect_when_stuck(self, seconds: float) -> None:
        before = None
        while before != self._batches_stored:
            before = self._batches_stored
            self._impatience.spawn(self._try_to_settle())
            await asyncio.sleep(seconds)
        log.warning("database_abandoned")
        await self._disconnect()

    async def _try_to_settle(self) -> None:
        with contextlib.suppress(Unavailable):
            await self.settle()

    async def _disconnect(self) -> None:
        self._committer.close()
        await self._backend.close()

    def commit(self, change: Change) -> asyncio.Future[None]:
        """Await it until the change is on disk. Raises Conflict, or Unavailable if it may or may not be."""
        return self._committer.submit(change)

    async def settle(self) -> None:
        """Renew this node's lease. Afterwards no earlier commit of this node is still in doubt."""
        await self.commit(Change())

    def backlog(self) -> int:
        """The work that waits for the database, in changes. Reads share no batch, so they count more."""
        return self._committer.backlog() + _CHANGES_TO_A_READ * self._reads_under_way

    def peek(self, row_type: type[R], *key: Any) -> R | None:
        """The row as last seen, which may be out of date, if it is in the cache."""
        return self._caches[row_type].get(key)

    async def cached(self, row_type: type[R], *key: Any) -> R | None:
        return self._caches[row_type].get(key) or await self.get(row_type, *key)

    async def get(self, row_type: type[R], *key: Any) -> R | None:
        """The row as the database has it."""
        place = (row_type, key)
        ticket = self._reading.setdefault(place, object())
        try:
            records = await self._read(self._selects[row_type], key)
        finally:
            # A change during the read takes the ticket, so that an outdated row is not cached.
            if undisturbed := self._reading.get(place) is ticket:
                del self._reading[place]
        row: R | None = TABLES[row_type].row(records[0]) if records else None
        if row_type in self._caches:
            if row and undisturbed:
                self._remember(key, row)
            elif row != self._caches[row_type].get(key):
                self._caches[row_type].drop(key)
        return row

    async def rows(self, row_type: type[R], query: str, **parameters: Any) -> list[R]:
        return list(map(TABLES[row_type].row, await self.fetch(query, **parameters)))

    async def fetch(self, query: str, **parameters: Any) -> Sequence[Sequence[Any]]:
        return await self._read(*self._bind(query, parameters))

    async def execute(self, query: str, **parameters: Any) -> int:
        return await self._backend.execute(*self._bind(query, parameters))

    async def heads(self) -> dict[int, int]:
        """Each writer's last position, at one moment."""
        return {slot.writer: slot.position for slot in await self.rows(Writer, "writers")}

    async def is_outdated(self) -> bool:
        """Whether a newer Waypost has migrated the database since this node started."""
        [(stored,)] = await self.fetch("storage_format")
        return bool(stored > len(migration_files()))

    async def _read(self, sql: str, arguments: Sequence[Any]) -> Sequence[Sequence[Any]]:
        self._reads_under_way += 1
        try:
            return await self._backend.fetch(sql, arguments)
        finally:
            self._reads_under_way -= 1

    def _bind(self, query: str, parameters: dict[str, Any]) -> tuple[str, list[Any]]:
        unset = frozenset(name for name, value in parameters.items() if value is None)
        sql, names = tables.query(query, unset, self._backend.placeholder)
        return sql, [parameters[name] for name in names]

    def _stored(self, changes: list[Change]) -> None:
        self._batches_stored += 1
        events: list[Event] = []
        for change in changes:
            events += change.events
            for row in change.rows:
                if row.subject_kind:
                    key = TABLES[type(row)].key(row)
                    self._remember(key, row)
                    if self._reading:
                        self._reading.pop((type(row), key), None)
                    if self._overtaken and (type(row), key) in self._overtaken:
                        self._caches[type(row)].drop(key)
        self._overtaken.clear()
        if events:
            self.follower.note_own(events)
            for listener in self.on_commit:
                listener(events)

    def _remember(self, key: Key, row: Row) -> None:
        """An erased row may be deleted with no event, and a write over a cached copy would bring it back."""
        if getattr(row, "erased", 0):
            self._caches[type(row)].drop(key)
        else:
            self._caches[type(row)].put(key, row, row.weight())

    def _announce(self, events: Sequence[Event]) -> None:
        for event in events:
            self._forget(event)
        for listener in self.on_news:
            listener(events)

    def _forget(self, event: Event) -> None:
        kind, _, name = event.subject.partition("/")
        if row_type := _CACHED.get(kind.partition("-")[0]):
            key = (event.tenant, name)[-row_type.key_length :]
            self._caches[row_type].drop(key)
            self._reading.pop((row_type, key), None)
            self._overtaken.add((row_type, key))

    async def _purge(self) -> None:
        for query in ("purge_receipts", "purge_nonces"):
            while await self.execute(query, now=clock.now(), limit=_PURGE_ROWS) == _PURGE_ROWS:
                pass
        await self.execute("purge_presence", long_ago=clock.after(-86400))
