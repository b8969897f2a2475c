"""Fills a store with copies of one context and one task, each with its events chained into the log."""

import asyncio
import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from waypost_broker import clock
from waypost_broker.config import Limits
from waypost_broker.hub import read_page
from waypost_broker.store.backend import Batch, Blocked
from waypost_broker.store.postgres import Postgres
from waypost_broker.store.rows import ContextRow, Event, Row, TaskRow, Writer
from waypost_broker.store.store import Store
from waypost_broker.store.tables import TABLES
from waypost_broker.store.writer import WriterSlot
from waypost_broker.tasks.machine import new_id

_TENANT = "default"
_BATCH = 500
# While one waits for the database, the next makes its batch.
_WRITERS = 3
_LEASE_SECONDS = 60
_ATTEMPTS = 50
_APART = clock.SECOND // 1000


@dataclass
class Copies:
    """Oldest first."""

    context_ids: list[str] = field(default_factory=list)
    task_ids: list[str] = field(default_factory=list)


async def copy(url: str, context_id: str, task_id: str, count: int) -> Copies:
    """No broker may be running, or it would read every event as news."""
    store, copies = Store(await Postgres.open(url), Limits(), _LEASE_SECONDS), Copies()
    try:
        batches = _batches(*await _originals(store, context_id, task_id), count, copies)
        async with asyncio.TaskGroup() as writers:
            for _ in range(_WRITERS):
                writers.create_task(_write(url, store, batches))
    finally:
        await store.close()
    return copies


async def _originals(
    store: Store, context_id: str, task_id: str
) -> tuple[ContextRow, list[Event], TaskRow, list[Event]]:
    context, task = (
        await store.get(ContextRow, _TENANT, context_id),
        await store.get(TaskRow, _TENANT, task_id),
    )
    assert context and task
    versions = await read_page(store, _TENANT, f"context/{context_id}", 0)
    return context, versions, task, await read_page(store, _TENANT, f"task/{task_id}", 0)


def _batches(
    context: ContextRow, versions: list[Event], task: TaskRow, steps: list[Event], count: int, copies: Copies
) -> Iterator[tuple[Batch, list[Event]]]:
    for first in range(0, count, _BATCH):
        contexts: list[Row] = []
        tasks: list[Row] = []
        events: list[Event] = []
        for number in range(first, min(first + _BATCH, count)):
            earlier = (count - number) * _APART
            # A day that is past, whose numbers the broker will not give out.
            copies.context_ids.append(name := f"{context.domain}_20200101_{number:09}")
            at = context.created_at - earlier
            contexts.append(replace(context, context_id=name, created_at=at, updated_at=at))
            events += _moved(versions, f"context/{name}", earlier)
            copies.task_ids.append(name := new_id("task", at := task.created_at - earlier))
            times = {"created_at": at, "updated_at": task.updated_at - earlier}
            tasks.append(replace(task, task_id=name, conversation_id=name, **times))
            events += _moved(steps, f"task/{name}", earlier)
        yield Batch({TABLES[ContextRow]: contexts, TABLES[TaskRow]: tasks}), events


def _moved(events: Sequence[Event], subject: str, earlier: int) -> list[Event]:
    return [replace(event, subject=subject, at=event.at - earlier) for event in events]


async def _write(url: str, store: Store, batches: Iterator[tuple[Batch, list[Event]]]) -> None:
    backend = await Postgres.open(url)
    slot = WriterSlot(backend, lambda: store.rows(Writer, "writers"), _LEASE_SECONDS)
    try:
        for batch, events in batches:
            await _append(slot, batch, events)
        slot.lease_seconds = 0
        await slot.append(Batch(), [])
    finally:
        await backend.close()


async def _append(slot: WriterSlot, batch: Batch, events: list[Event]) -> None:
    """On a busy disk, one writer can hold the lock that extends a table for longer than another waits."""
    for _ in range(_ATTEMPTS - 1):
        with contextlib.suppress(Blocked):
            return await slot.append(batch, events)
    return await slot.append(batch, events)
