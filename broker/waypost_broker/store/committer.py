"""Group commit: all waiting changes go in one transaction, and one that cannot go fails alone."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from waypost.errors import Internal, InvalidRequest, Overloaded, StorageFull, Unavailable
from waypost_broker import metrics
from waypost_broker.logs import log
from waypost_broker.lull import Lull
from waypost_broker.store.backend import Backend, Batch, Blocked, Refused, full, unreachable
from waypost_broker.store.change import Change, Conflict
from waypost_broker.store.rows import Row
from waypost_broker.store.tables import TABLES, Key, Table
from waypost_broker.store.writer import WriterSlot

_MAX_BATCH_CHANGES = 512
_MAX_BATCH_BYTES = 2**23
_MAX_PENDING_BYTES = 2**28


class _Outcome(asyncio.Future[None]):
    """A change cannot be withdrawn, so a task that is cancelled learns of that only once this is done."""

    def cancel(self, msg: object = None) -> bool:
        return False


class _Pending(NamedTuple):
    change: Change
    done: asyncio.Future[None]
    size: int
    places: list[tuple[Table, Key]]
    """Of its rows."""


class Committer:
    def __init__(
        self, backend: Backend, slot: WriterSlot, max_pending: int, on_stored: Callable[[list[Change]], None]
    ) -> None:
        self._backend = backend
        self._slot = slot
        self._max_pending = max_pending
        self._on_stored = on_stored
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[_Pending] = deque()
        self._waiting_bytes = 0
        self._just_written: dict[tuple[Table, Key], int] = {}
        self._has_work = asyncio.Event()
        self._is_closed = False
        self.lull = Lull()
        self._running = asyncio.create_task(self._run())

    def close(self) -> None:
        self._is_closed = True
        self._running.cancel()
        _fail(list(self._waiting), unreachable)

    def backlog(self) -> int:
        return len(self._waiting)

    def submit(self, change: Change) -> asyncio.Future[None]:
        """Resolves once the change is on disk."""
        if self._is_closed:
            raise unreachable()
        if len(self._waiting) >= self._max_pending or self._waiting_bytes > _MAX_PENDING_BYTES:
            raise Overloaded(
                "Too many changes wait for the database. Try again later.", retry_after_seconds=1
            )
        size = 0
        for event in change.events:
            size += len(event.payload or b"")
        done = _Outcome(loop=self._loop)
        self._waiting.append(_Pending(change, done, size, list(map(_place, change.rows))))
        self._waiting_bytes += size
        self._has_work.set()
        return done

    async def _run(self) -> None:
        while await self._has_work.wait():
            await self.lull.wait(self.backlog)
            group = self._next_group()
            if not self._waiting:
                self._has_work.clear()
            try:
                await self._store(group)
            except StorageFull:
                _fail(group, full)
            except Unavailable:
                _fail(group, unreachable)
            except asyncio.CancelledError:
                _fail(group, unreachable)
                raise
            except Exception:
                log.exception("commit_failed")
                _fail(group, lambda: Internal("The change could not be stored."))

    def _next_group(self) -> list[_Pending]:
        """The oldest changes that share no row. One that does waits, in case the first of them fails."""
        group: list[_Pending] = []
        postponed: list[_Pending] = []
        written: set[tuple[Table, Key]] = set()
        confirmed: dict[tuple[Table, Key], int] = {}
        size = 0
        while self._waiting and len(group) + len(postponed) < _MAX_BATCH_CHANGES and size < _MAX_BATCH_BYTES:
            pending = self._waiting.popleft()
            change, places = pending.change, pending.places
            seen = {_place(row): _revision(row) for row in change.confirms} if change.confirms else {}
            if (
                not written.isdisjoint(places)
                or (confirmed and not confirmed.keys().isdisjoint(places))
                or (
                    seen
                    and any(place in written or confirmed.get(place, n) != n for place, n in seen.items())
                )
            ):
                postponed.append(pending)
                continue
            self._waiting_bytes -= pending.size
            if not self._just_written.keys().isdisjoint(places) and (lost := self._known_loser(change)):
                _fail([pending], lambda: Conflict(lost))
                continue
            written.update(places)
            confirmed.update(seen)
            size += pending.size
            group.append(pending)
        self._waiting.extendleft(reversed(postponed))
        return group

    def _known_loser(self, change: Change) -> Row | None:
        """Spares the database a batch that is sure to be rolled back."""
        for row in change.rows:
            place = _place(row)
            if place[0].has_revision and self._just_written.get(place, 0) >= _revision(row):
                return row
        return None

    async def _store(self, group: list[_Pending]) -> None:
        while group:
            changes = [pending.change for pending in group]
            started = time.perf_counter()
            try:
                await self._slot.append(
                    _batch(changes), [event for change in changes for event in change.events]
                )
            except Refused as refusal:
                rest = await self._without_conflicts(group)
                if len(rest) == len(group) and not await self._slot.was_taken():
                    await self._store_apart(group, refusal)
                    return
                group = rest
            else:
                metrics.COMMIT_SECONDS.observe(time.perf_counter() - started)
                metrics.COMMITTED_CHANGES.inc(len(group))
                self._just_written = {
                    place: row.revision  # type: ignore[attr-defined]
                    for pending in group
                    for place, row in zip(pending.places, pending.change.rows, strict=True)
                    if place[0].has_revision
                }
                # The authors resume before the watchers, who then find all that they keep up to date.
                for pending in group:
                    pending.done.set_result(None)
                self._on_stored(changes)
                return

    async def _without_conflicts(self, group: list[_Pending]) -> list[_Pending]:
        keys: dict[Table, list[Key]] = {}
        for pending in group:
            for table, key in map(_place, (*pending.change.rows, *pending.change.confirms)):
                keys.setdefault(table, []).append(key)
        try:
            stored = {table: await self._backend.revisions(table, wanted) for table, wanted in keys.items()}
        except (InvalidRequest, UnicodeError):
            # A key is malformed, and halving the group will find whose.
            return group

        def differs(row: Row, expected: int) -> bool:
            table, key = _place(row)
            return not row.overwrites and stored[table].get(key, 0) != expected

        rest = []
        for pending in group:
            lost = [row for row in pending.change.confirms if differs(row, _revision(row))]
            lost += [row for row in pending.change.rows if differs(row, _revision(row) - 1)]
            if not lost:
                rest.append(pending)
            else:
                # The gate adds its rows last, and a repeated request outranks any other conflict.
                pending.done.set_exception(Conflict(lost[-1]))
        return rest

    async def _store_apart(self, group: list[_Pending], refusal: Refused) -> None:
        if len(group) > 1:
            await self._store(group[: len(group) // 2])
            await self._store(group[len(group) // 2 :])
        elif isinstance(refusal, Blocked):
            _fail(group, lambda: Unavailable("The record is locked in the database. Try again."))
        else:
            log.error("change_refused_by_database", cause=str(refusal))
            _fail(group, lambda: Internal("The change could not be stored."))


def _place(row: Row) -> tuple[Table, Key]:
    table = TABLES[type(row)]
    return table, table.key(row)


def _revision(row: Row) -> int:
    return getattr(row, "revision", 1)


def _batch(changes: list[Change]) -> Batch:
    batch = Batch()
    for change in changes:
        for row in change.rows:
            batch.writes.setdefault(TABLES[type(row)], []).append(row)
        for row in change.confirms:
            batch.confirms.setdefault(TABLES[type(row)], []).append(row)
    return batch


def _fail(group: list[_Pending], error: Callable[[], Exception]) -> None:
    for pending in group:
        if not pending.done.done():
            pending.done.set_exception(error())
