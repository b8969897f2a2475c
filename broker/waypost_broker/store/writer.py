"""This node's slot in the log: its place in the hash chain, and its lease on being alive."""

import asyncio
import random
import secrets
import time
from collections.abc import Awaitable, Callable, Sequence
from hashlib import sha256

from msgspec.structs import replace

from waypost.errors import Unavailable
from waypost_broker import clock
from waypost_broker.store import chain
from waypost_broker.store.backend import Backend, Batch, OutcomeUnknown, Refused, unreachable
from waypost_broker.store.rows import Event, Writer
from waypost_broker.store.tables import TABLES

_WRITERS, _EVENTS = TABLES[Writer], TABLES[Event]
_SETTLE_SECONDS = 2
_SALT_BYTES = 16


class WriterSlot:
    """Every batch moves the slot's row on by compare-and-swap, so moving it fences out a batch in doubt."""

    def __init__(
        self, backend: Backend, read_slots: Callable[[], Awaitable[list[Writer]]], lease_seconds: float
    ) -> None:
        self.node = secrets.token_hex(8)
        self.lease_seconds = lease_seconds
        self._backend = backend
        self._read_slots = read_slots
        self._row: Writer | None = None

    async def append(self, batch: Batch, events: Sequence[Event]) -> None:
        """Chain the events and store them with the batch. Raises Refused or Unavailable."""
        slot = self._row or await self._claim()
        position, head = slot.position, slot.head
        salts, used = secrets.token_bytes(_SALT_BYTES * len(events)), 0
        for event in events:
            position += 1
            event.salt = salts[used : (used := used + _SALT_BYTES)]
            event.writer, event.position = slot.writer, position
            event.payload_hash = event.payload_hash or sha256(event.payload or b"").digest()
            try:
                event.hash = head = chain.link(head, event)
            except (TypeError, UnicodeError) as error:
                raise Refused(type(error).__name__) from error
        lease_until = clock.after(self.lease_seconds)
        moved = Writer(
            slot.writer, slot.revision + 1, self.node, lease_until, random.getrandbits(62), position, head
        )
        batch.writes[_WRITERS] = [moved]
        if events:
            batch.writes[_EVENTS] = list(events)
        try:
            await self._backend.write(batch)
        except OutcomeUnknown:
            self._row = None
            if not await self._was_stored(moved):
                raise unreachable() from None
        else:
            self._row = moved

    async def was_taken(self) -> bool:
        """Whether another node took the slot while this one was paused. The next batch claims a new one."""
        held = self._row
        if (
            held
            and (await self._backend.revisions(_WRITERS, [(held.writer,)]))[(held.writer,)] != held.revision
        ):
            self._row = None
        return self._row is None

    async def _was_stored(self, moved: Writer) -> bool:
        give_up_at = time.monotonic() + _SETTLE_SECONDS
        while True:
            try:
                return (await self._claim()).batch == moved.batch
            except Unavailable:
                if time.monotonic() > give_up_at:
                    raise
                await asyncio.sleep(0.1)

    async def _claim(self) -> Writer:
        for _ in range(10):
            slots = await self._read_slots()
            own = [slot for slot in slots if slot.node == self.node]
            free = [slot for slot in slots if slot.lease_until < clock.now() or not self._backend.shared]
            slot = (*own, *free, Writer(len(slots) + 1, 0, "", 0, 0, 0, b""))[0]
            claimed = replace(
                slot, revision=slot.revision + 1, node=self.node, lease_until=clock.after(self.lease_seconds)
            )
            try:
                await self._backend.write(Batch({_WRITERS: [claimed]}))
            except Refused:
                continue
            except OutcomeUnknown:
                break
            self._row = claimed
            return claimed
        raise unreachable()
