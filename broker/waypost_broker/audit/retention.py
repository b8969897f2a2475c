"""Erases the content of tasks that ended long ago. The log keeps the hashes, and a record of each erasure.

That record, `task-erasure/ID`, is how every node hears that a task is gone, through the store's `on_commit`
and `on_news`. It is stored before any payload is removed, and only erased tasks are ever deleted.
"""

import asyncio
import contextlib
from collections.abc import Iterable

from msgspec.structs import replace

from waypost.v1.approvals_pb2 import Approval
from waypost.v1.errors_pb2 import Error
from waypost_broker import clock, metrics, payloads
from waypost_broker.approvals.entries import subject as approval_subject
from waypost_broker.artifacts import records
from waypost_broker.audit.history import EVENTS_AT_ONCE, erasure_subject
from waypost_broker.gate.call import BROKER
from waypost_broker.store import sets
from waypost_broker.store.change import Change, Conflict
from waypost_broker.store.rows import (
    ApprovalRow,
    ArtifactRow,
    Checkpoint,
    ContextRow,
    EffectRow,
    Event,
    TaskRow,
)
from waypost_broker.store.sets import Name
from waypost_broker.store.store import Store
from waypost_broker.tasks import machine
from waypost_broker.tasks.lineage import MAX_DEPTH
from waypost_broker.tasks.machine import TERMINAL
from waypost_broker.tools import effects

RECORDED, DONE = 1, 2
"""Values of a task's `erased`. In case of a crash, the first lasts until its payloads are gone."""

_TASKS_AT_ONCE = 256
_BYTES_AT_ONCE = 2**25

Tasks = dict[Name, TaskRow]


class Retention:
    def __init__(self, store: Store, keep_seconds: float) -> None:
        self._store = store
        self._keep_seconds = keep_seconds

    async def erase_due(self) -> None:
        ended_before = clock.after(-self._keep_seconds)
        span = {"after_time": 0, "after": "", "ended_before": ended_before, "limit": _TASKS_AT_ONCE}
        recorded: Tasks = {}
        while page := _first_few(await self._store.rows(TaskRow, "tasks_to_erase", **span)):
            span |= {"after_time": page[-1].updated_at, "after": page[-1].task_id}
            # The database works on the last page while this node decides on the next.
            finishing = asyncio.ensure_future(self._finish(recorded, ended_before))
            try:
                recorded = await self._begin(page)
                await finishing
            finally:
                finishing.cancel()
        await self._finish(recorded, ended_before)

    async def _begin(self, page: list[TaskRow]) -> Tasks:
        """Returns those whose erasure is on record."""
        fresh = by_name(task for task in page if not task.erased)
        for name in await self._needed(fresh):
            del fresh[name]
        try:
            await self._record(fresh)
        except Conflict:
            # Most likely another node is at this page. If not, the next pass takes it.
            return {}
        return fresh | by_name(task for task in page if task.erased)

    async def _needed(self, tasks: Tasks) -> set[Name]:
        """By a waiter, a person who must resolve it, a webhook, or a task above it that is still open."""
        needed = {name for name, task in tasks.items() if task.awaited}
        for effect in await sets.rows(self._store, EffectRow, "wanted_effects", keyed(tasks)):
            if effect.state == effects.UNKNOWN:
                needed.add((effect.tenant, effect.task_id))
        hooked = [name for name, task in tasks.items() if task.webhook_changes]
        needed |= await sets.found(self._store, "with_active_webhooks", hooked)
        return needed | await self._below_open_tasks(tasks)

    async def _below_open_tasks(self, tasks: Tasks) -> set[Name]:
        held: set[Name] = set()
        above = {name: (task.tenant, task.parent_id) for name, task in tasks.items() if task.parent_id}
        for _ in range(MAX_DEPTH):
            parents = await sets.fetch(self._store, "wanted_parents", set(above.values()))
            still_open = {(tenant, name) for tenant, name, state, _ in parents if state not in TERMINAL}
            held.update(name for name, parent in above.items() if parent in still_open)
            higher = {(tenant, name): (tenant, next_id) for tenant, name, _, next_id in parents if next_id}
            if not (above := {name: higher[parent] for name, parent in above.items() if parent in higher}):
                break
        return held

    async def _record(self, tasks: Tasks) -> None:
        """Store the word that they are erased, with their rows emptied."""
        if not tasks:
            return
        change, now = Change(map(_emptied_task, tasks.values())), clock.now()
        for name in await sets.found(self._store, "with_checkpoints", tasks):
            change.rows.append(Checkpoint(*name, b""))
        subjects = [(tenant, task_id, erasure_subject(task_id)) for tenant, task_id in tasks]
        for entry in await approvals_of(self._store, tasks):
            change.rows.append(_emptied(entry))
            subjects.append((entry.tenant, entry.task_id, f"approval-erasure/{entry.approval_id}"))
        for tenant, task_id, subject in subjects:
            detail = payloads.encode({"task_id": task_id, "erase_after_seconds": self._keep_seconds}).decode()
            change.events.append(Event(tenant, subject, 1, "erased", BROKER, now, detail=detail))
        await self._store.commit(change)
        metrics.TASKS_ERASED.inc(len(tasks))

    async def _finish(self, tasks: Tasks, ended_before: int) -> None:
        store, change, now = self._store, Change(), clock.now()
        lengths = {(task.tenant, machine.subject(task.task_id)): task.last_event for task in tasks.values()}
        for entry in await approvals_of(store, tasks):
            lengths[entry.tenant, approval_subject(entry.approval_id)] = entry.revision
        await sets.erase_payloads(store, lengths)
        notes = [
            (tenant, f"task-effect/{task_id}/{number}")
            for tenant, task_id, count in await sets.fetch(store, "effect_record_counts", keyed(tasks))
            for number in range(1, count + 1)
        ]
        await sets.execute(store, "erase_effect_notes", notes)
        for part in await sets.rows(store, ArtifactRow, "spent_parts", tasks):
            change.extend(records.recorded(replace(part, expires_at=now), "settings", BROKER))
        # One that the broker made for a run holds the run's input, so it expires with its last task.
        used = {(task.tenant, task.context_id) for task in tasks.values() if task.context_id}
        for context in await sets.rows(store, ContextRow, "spent_contexts", used, ended_before=ended_before):
            change.rows.append(replace(context, revision=context.revision + 1, expires_at=now))
        with contextlib.suppress(Conflict):
            if change.rows:
                await store.commit(change)
            await sets.execute(store, "finish_erasure", tasks)


def by_name(tasks: Iterable[TaskRow]) -> Tasks:
    return {(task.tenant, task.task_id): task for task in tasks}


def keyed(tasks: Tasks) -> list[Name]:
    return [name for name, task in tasks.items() if task.business_key]


async def approvals_of(store: Store, tasks: Tasks) -> list[ApprovalRow]:
    askers = [
        name for name, task in tasks.items() if task.approval_id or task.flow_version or task.business_key
    ]
    return await sets.rows(store, ApprovalRow, "wanted_approvals", askers)


def _first_few(tasks: list[TaskRow]) -> list[TaskRow]:
    """As many as one statement can erase without keeping writers waiting."""
    events = size = 0
    for count, task in enumerate(tasks):
        events, size = events + task.last_event, size + task.stored_bytes
        if count and (events > EVENTS_AT_ONCE or size > _BYTES_AT_ONCE):
            return tasks[:count]
    return tasks


def _emptied_task(task: TaskRow) -> TaskRow:
    if error := task.error:
        reason = Error.FromString(error).reason
        error = Error(reason=reason, message="Retention has erased the cause.").SerializeToString()
    return replace(task, revision=task.revision + 1, erased=RECORDED, metadata=b"", trace="", error=error)


def _emptied(entry: ApprovalRow) -> ApprovalRow:
    request = Approval.FromString(entry.request)
    request.erased = True
    for field in ("description", "input", "message", "metadata"):
        request.ClearField(field)
    return replace(entry, revision=entry.revision + 1, request=request.SerializeToString(), comment="")
