"""Copies the log to Kafka. One node at a time holds the row that says how far that has come."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Sequence

from msgspec.structs import replace

from waypost_broker import clock, metrics
from waypost_broker.audit import progress
from waypost_broker.config import Kafka
from waypost_broker.kafka.clients import NotSent, Publisher, Record
from waypost_broker.kafka.cloudevents import records_of
from waypost_broker.logs import log
from waypost_broker.store import sets
from waypost_broker.store.change import Change, Conflict
from waypost_broker.store.rows import Event, ExportRow, Writer
from waypost_broker.store.store import Store
from waypost_broker.tasks import machine
from waypost_broker.tasks.feed import Entry, Positions, Window, merge
from waypost_broker.trace_context import Place, span_in

_WINDOW_EVENTS = 500
_WINDOW_BYTES = 2_000_000
_EVENTS_PER_TURN = 25
_GATHER_SECONDS = 0.02
_IDLE_SECONDS = 1
_STAND_BACK_SECONDS = 2


class Export:
    """A node that has lost the row may still send. That only repeats events, so it is not fenced."""

    def __init__(self, kafka: Kafka, store: Store) -> None:
        self._kafka = kafka
        self._store = store
        self._with_content = int(bool(kafka.task_content and kafka.task_topic))
        self._publisher = Publisher(kafka)
        self._news = asyncio.Event()
        store.on_commit.append(self._wake)
        store.on_news.append(self._wake)

    def _wake(self, _: Sequence[Event]) -> None:
        self._news.set()

    async def work(self) -> None:
        """Export for as long as this node can hold the row."""
        with contextlib.suppress(Conflict):
            if not (row := await self._claim()):
                return
            try:
                while True:
                    self._news.clear()
                    row, is_behind = await self._send_next(row)
                    if is_behind:
                        continue
                    with contextlib.suppress(TimeoutError):
                        async with asyncio.timeout(_IDLE_SECONDS):
                            await self._news.wait()
                    # Each round costs a commit, which a busy broker should share among many events.
                    await asyncio.sleep(_GATHER_SECONDS)
            except NotSent:
                # Another node may be able to reach Kafka.
                await self._save(replace(row, node=""))
                await asyncio.sleep(_STAND_BACK_SECONDS)

    async def _claim(self) -> ExportRow | None:
        row = await self._store.get(ExportRow, progress.NAME) or ExportRow(progress.NAME, 0)
        if row.node == self._store.node:
            return row
        slots = await self._store.rows(Writer, "writers")
        if any(slot.node == row.node and slot.lease_until > clock.now() for slot in slots):
            return None
        row = await self._save(replace(row, node=self._store.node))
        log.info("kafka_export_claimed")
        return row

    async def _save(self, row: ExportRow) -> ExportRow:
        await self._store.commit(Change([row := replace(row, revision=row.revision + 1)]))
        return row

    async def _send_next(self, row: ExportRow) -> tuple[ExportRow, bool]:
        """The row as it is afterwards, and whether more is waiting."""
        # The heads are of one moment, so whatever an event follows is below them too.
        before, heads = progress.positions(row), await self._store.heads()
        windows = {
            writer: await self._window(writer, before.get(writer, 0), head)
            for writer, head in heads.items()
            if before.get(writer, 0) < head
        }
        cursor = dict(before)
        events = list(merge(windows, cursor))
        if cursor == before:
            return row, False
        spans = await self._spans(events)
        records: list[list[Record]] = []
        for count, event in enumerate(events, 1):
            records += records_of(event, spans.get((event.tenant, event.subject)), self._kafka)
            if count % _EVENTS_PER_TURN == 0:
                await asyncio.sleep(0)
        await self._publisher.send(records)
        metrics.KAFKA_EXPORTED.inc(len(records))
        # Positions have no gaps. This is said before the row moves, so that a crash cannot hide it.
        if missed := _distance(before, cursor) - len(events):
            metrics.KAFKA_MISSED.inc(missed)
            log.warning("kafka_records_missed", count=missed)
        return await self._save(progress.moved(row, cursor)), _distance(cursor, heads) > 0

    async def _spans(self, events: list[Event]) -> dict[sets.Name, Place]:
        """Those of the tasks that are traced, by subject."""
        tasks = {(event.tenant, event.subject.partition("/")[2]) for event in events if event.agent_type}
        return {
            (tenant, machine.subject(task_id)): span_in(trace, task_id)
            for tenant, task_id, trace in await sets.fetch(self._store, "wanted_traces", tasks)
        }

    async def _window(self, writer: int, after: int, head: int) -> Window:
        span = {"writer": writer, "after": after, "content": self._with_content}
        sizes = await self._store.fetch("export_sizes", through=head, limit=_WINDOW_EVENTS, **span)
        through, total = head, 0
        for count, (position, size) in enumerate(sizes, 1):
            total += size
            if total > _WINDOW_BYTES or count == _WINDOW_EVENTS:
                through = position
                break
        entries: deque[Entry] = deque()
        for earlier_writer, earlier_position, *columns in await self._store.fetch(
            "export_events", through=through, **span
        ):
            is_elsewhere = earlier_writer not in (None, writer)
            entries.append(
                Entry(Event(*columns), (earlier_writer, earlier_position) if is_elsewhere else None)
            )
        return Window(entries, through)

    async def measure_lag(self) -> None:
        exported = await progress.exported(self._store)
        metrics.KAFKA_EXPORT_LAG.set(_distance(exported, await self._store.heads()))

    async def close(self) -> None:
        await self._publisher.close()


def _distance(start: Positions, end: Positions) -> int:
    return sum(position - start.get(writer, 0) for writer, position in end.items())
