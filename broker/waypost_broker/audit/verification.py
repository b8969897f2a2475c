"""One check of the whole log against its hashes, its checkpoints and the rows that it accounts for."""

import asyncio
import contextlib
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256

from waypost import _merkle
from waypost.errors import LogDamaged
from waypost.keys import PublicKey
from waypost.v1 import audit_pb2 as pb
from waypost_broker.audit import damage, decisions, floors, history
from waypost_broker.audit.notary import CHECKPOINT_RECORDS, statement
from waypost_broker.store import chain
from waypost_broker.store.rows import Event, LogCheckpointRow, LogFloorRow, LogRemnantRow, TaskRow
from waypost_broker.store.store import Store

_MAX_PROBLEMS = 100
_TASKS_AT_ONCE = 200


class Verification:
    """The chain is shared, so a break in it is everyone's concern. All else is told only to its tenant."""

    def __init__(
        self,
        store: Store,
        tenant: str | None = None,
        keys: Iterable[PublicKey] = (),
        saved: Sequence[LogCheckpointRow] = (),
        keep_seconds: float | None = None,
    ) -> None:
        """With no `tenant`, it covers them all. `saved` are checkpoints from outside the database."""
        self._store = store
        self._tenant = tenant
        self._keys = {key.key_id: key for key in keys}
        self._saved = saved
        self._keep_seconds = keep_seconds
        self._report = pb.VerifyLogResponse(trusted_keys=self._keys)

    def add_problem(self, problem: str) -> None:
        problems = self._report.problems
        if len(problems) < _MAX_PROBLEMS and problem not in problems:
            problems.append(problem)

    async def run(self) -> pb.VerifyLogResponse:
        with self._reading("the log"):
            await self._check_writers()
        with self._reading("the tasks"):
            await self._check_tenants()
        with self._reading("the approvals"):
            scope = {"tenant": self._tenant, "limit": _MAX_PROBLEMS}
            for (approval_id,) in await self._store.fetch("approvals_without_records", **scope):
                self.add_problem(f"approval/{approval_id}: its row has no record")
        self._report.intact = not self._report.problems
        return self._report

    async def check_next(
        self, floor: LogFloorRow, checkpoint: LogCheckpointRow
    ) -> tuple[list[bytes], list[str]]:
        """The problems of the stretch just above a floor, and its hashes after the floor's own."""
        hashes, position = {floor.position: floor.head}, floor.position
        span = {"writer": floor.writer, "through": max(_span(checkpoint), default=0)}
        with self._reading(f"writer {floor.writer}"):
            self._check_floor(floor)
            while position < span["through"] and (
                events := await self._store.rows(Event, "log_page", after=position, **span)
            ):
                self._check_links(events, position, hashes)
                await self._check_beside(events, position)
                position = events[-1].position
            self._check_checkpoint(checkpoint, hashes)
        return list(hashes.values()), list(self._report.problems)

    @contextlib.contextmanager
    def _reading(self, what: str) -> Iterator[None]:
        try:
            with damage.reading(what):
                yield
        except LogDamaged as error:
            self.add_problem(f"{error.message.removesuffix('.')}, so the check of it stopped there")

    async def _check_writers(self) -> None:
        writers, after = {checkpoint.writer for checkpoint in self._saved}, -(2**63)
        while (after := (await self._store.fetch("next_log_writer", after=after))[0][0]) is not None:
            writers.add(after)
        # Writers are numbered with no gaps, and removing all trace of one would hide its whole chain.
        for writer in sorted({*writers, *range(1, len(writers) + 1)}):
            with self._reading(f"writer {writer}"):
                await self._check_writer(writer)

    async def _check_tenants(self) -> None:
        if self._tenant:
            await self._check_tasks(self._tenant)
        else:
            tenant = ""
            while tenant := (await self._store.fetch("next_task_tenant", after=tenant))[0][0]:
                with self._reading(f"the tasks of {tenant}"):
                    await self._check_tasks(tenant)

    def _fault(self, writer: int, position: int, problem: str) -> None:
        self.add_problem(f"writer {writer}, position {position}: {problem}")

    async def _check_writer(self, writer: int) -> None:
        [(end, end_hash, first, last, signed)] = await self._store.fetch("log_extent", writer=writer)
        if end is None:
            self.add_problem(f"writer {writer}: the record of where its log ends is missing")
            end = last
        if first < 1 or last > end:
            self._fault(writer, first if first < 1 else last, "the record is outside its writer's chain")
        waiting = [checkpoint for checkpoint in self._saved if checkpoint.writer == writer]
        stored: list[LogCheckpointRow] = []
        hashes = {0: b""}
        position = covered = 0
        while True:
            known_problems = len(self._report.problems)
            events = await self._store.rows(Event, "log_page", writer=writer, after=position, through=end)
            after, position = position, events[-1].position if events else position
            self._check_links(events, after, hashes)
            if events:
                await self._check_beside(events, after)
            # Those signed since the start are left out: one of them could begin on a page already read.
            span = {"writer": writer, "after": after, "through": min(position, signed)}
            page = await self._store.rows(LogCheckpointRow, "log_checkpoint_page", **span)
            # Read last, because it rises before anything is deleted, and may do so during the check.
            floor = await floors.floor_of(self._store, writer)
            if floor.position > after:
                del self._report.problems[known_problems:]
                await self._check_below(floor, covered, waiting)
                position = covered = floor.position
                hashes, stored = {position: floor.head}, []
                waiting = [checkpoint for checkpoint in waiting if checkpoint.through > position]
                continue
            if not events:
                break
            for checkpoint in page:
                if checkpoint.after != covered:
                    self._fault(writer, covered + 1, "the checkpoint that starts here is missing")
                covered = checkpoint.through
                stored.append(checkpoint)
            self._count(events, signed, stored)
            for checkpoint in (*stored, *waiting):
                if checkpoint.through <= position:
                    self._check_checkpoint(checkpoint, hashes)
            stored, waiting = ([c for c in each if c.through > position] for each in (stored, waiting))
            hashes = {
                place: digest for place, digest in hashes.items() if place > position - CHECKPOINT_RECORDS
            }
            await asyncio.sleep(0)
        if position > end:
            # The floor has passed where the log ended when the check began.
            [(end, *_)] = await self._store.fetch("log_extent", writer=writer)
            end, end_hash = min(end or 0, position), hashes[position]
        if end_hash is not None and (position, hashes[position]) != (end, end_hash):
            self._fault(writer, position + 1, "the log does not end where its writer left it")
        if (promised := max([signed, *(checkpoint.through for checkpoint in waiting)])) > position:
            self._fault(
                writer, position + 1, f"the log was cut here: a checkpoint covers it through {promised}"
            )

    def _check_floor(self, floor: LogFloorRow) -> None:
        key = self._keys.get(floor.key_id)
        if floor.position and not (key and key.verify(floor.signature, floors.floor_statement(floor))):
            self._fault(floor.writer, floor.position, "no trusted key signed the deletion up to here")

    async def _check_below(self, floor: LogFloorRow, after: int, saved: Sequence[LogCheckpointRow]) -> None:
        """That the deletion was allowed, and that each record which is kept is what was signed."""
        store, writer = self._store, floor.writer
        self._check_floor(floor)
        if self._keep_seconds is None:
            self._fault(
                writer, floor.position, "it is deleted up to here, and audit.delete_after_seconds is unset"
            )
        for checkpoint in saved:
            if checkpoint.through == floor.position and checkpoint.head != floor.head:
                self._fault(writer, floor.position, "the log up to here is not what was signed")
            elif checkpoint.through <= floor.position and not floors.is_due(checkpoint, self._keep_seconds):
                self._fault(writer, checkpoint.through, "it is deleted sooner than the settings allow")
        while after < floor.position:
            found = await store.rows(LogRemnantRow, "next_log_remnant", writer=writer, after=after - 1)
            start = min([floor.position, *(remnant.after for remnant in found)])
            for (position,) in await store.fetch(
                "unproved_record", writer=writer, after=after, through=start
            ):
                self._fault(writer, position, "the record is kept without the hashes that prove it")
            if start == floor.position:
                return
            await self._check_remnant(found[0])
            after = max(found[0].through, start + 1)

    async def _check_remnant(self, remnant: LogRemnantRow) -> None:
        writer, position = remnant.writer, remnant.after
        hashes = dict(enumerate(floors.hashes_in(remnant), position))
        # Before the records, since it is deleted after them.
        checkpoint = await self._store.get(LogCheckpointRow, writer, position)
        if checkpoint:
            self._check_checkpoint(checkpoint, hashes)
        signed, span = _span(checkpoint) if checkpoint else (), {"writer": writer, "through": remnant.through}
        while events := await self._store.rows(Event, "log_page", after=position, **span):
            for event in events:
                position = event.position
                if position not in signed or event.hash != hashes.get(position):
                    self._fault(writer, position, "the record is not what was signed")
                else:
                    self._check_links([event], position - 1, hashes)
            self._count(events, remnant.through, [checkpoint] if checkpoint else [])
        await asyncio.sleep(0)

    def _check_links(self, events: Sequence[Event], after: int, hashes: dict[int, bytes]) -> None:
        for event in events:
            if event.position != after + 1:
                self._fault(event.writer, after + 1, "the record is missing")
            elif not _is_linked(hashes[after], event):
                self._fault(event.writer, event.position, "the record does not match its hash")
            elif self._concerns(event.tenant) and not _holds_its_payload(event):
                self._fault(
                    event.writer, event.position, f"the payload does not match its hash, in {event.subject}"
                )
            after = event.position
            hashes[after] = event.hash

    async def _check_beside(self, events: Sequence[Event], after: int) -> None:
        """That each erasure has its record, and each task, approval and effect its row."""
        writer = events[0].writer
        span = {"writer": writer, "after": after, "through": events[-1].position}
        if any(event.payload is None for event in events):
            for position, tenant, subject in await self._store.fetch("unlawful_erasures", **span):
                if self._concerns(tenant):
                    self._fault(
                        writer, position, f"the payload was removed with no record of it, in {subject}"
                    )
        for tenant, subject in await self._store.fetch("tasks_without_rows", **span):
            if self._concerns(tenant):
                self.add_problem(f"{subject}: its row is missing")
        kinds = {event.subject.partition("/")[0] for event in events}
        for kind, problems in (("approval", decisions.of_approvals), ("task-effect", decisions.of_effects)):
            if kind in kinds:
                async for tenant, problem in problems(self._store, span):
                    if self._concerns(tenant):
                        self.add_problem(problem)

    def _count(self, events: Sequence[Event], signed: int, checkpoints: Sequence[LogCheckpointRow]) -> None:
        own = {event.position for event in events if self._concerns(event.tenant)}
        self._report.events += len(own)
        self._report.unsigned_events += sum(position > signed for position in own)
        for checkpoint in checkpoints:
            if not checkpoint.witnessed:
                self._report.unwitnessed_events += len(own.intersection(_span(checkpoint)))

    def _check_checkpoint(self, checkpoint: LogCheckpointRow, hashes: dict[int, bytes]) -> None:
        writer, start = checkpoint.writer, checkpoint.after + 1
        if not (key := self._keys.get(checkpoint.key_id)):
            self.add_problem(
                f"writer {writer}: the key {checkpoint.key_id} signed for it, and is not trusted"
            )
        elif not key.verify(checkpoint.signature, statement(checkpoint)):
            self._fault(writer, start, "the checkpoint that starts here does not match its signature")
            return
        covered = [hashes.get(position, b"") for position in _span(checkpoint)]
        if covered[-1:] != [checkpoint.head] or _merkle.Tree(covered).root != checkpoint.root:
            self._fault(writer, start, f"the log from here to {checkpoint.through} is not what was signed")

    async def _check_tasks(self, tenant: str) -> None:
        store, after = self._store, ""
        while rows := await store.rows(
            TaskRow, "task_page", tenant=tenant, after=after, limit=_TASKS_AT_ONCE
        ):
            rows = history.affordable(rows)
            after = rows[-1].task_id
            events = await history.outlines(store, tenant, rows[0].task_id, after)
            for row in rows:
                for problem in (await history.examine(store, row, events.get(row.task_id, ())))[1]:
                    self.add_problem(f"task/{row.task_id}: {problem}")
            self._report.tasks += len(rows)
            await asyncio.sleep(0)

    def _concerns(self, tenant: str) -> bool:
        return self._tenant is None or tenant == self._tenant


def _span(checkpoint: LogCheckpointRow) -> range:
    """Bounded, whatever a forged checkpoint claims."""
    return range(checkpoint.after + 1, checkpoint.through + 1)[:CHECKPOINT_RECORDS]


def _is_linked(previous: bytes, event: Event) -> bool:
    # SQLite lets a column hold a value of any type.
    return isinstance(previous, bytes) and event.hash == chain.link(previous, event)


def _holds_its_payload(event: Event) -> bool:
    payload = event.payload
    return payload is None or (isinstance(payload, bytes) and sha256(payload).digest() == event.payload_hash)
