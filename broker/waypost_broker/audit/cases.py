"""Gathers the records of one case: a task, its ancestors and its descendants."""

import asyncio
from typing import Any

from waypost.errors import LogDamaged, TooLarge
from waypost_broker import payloads
from waypost_broker.approvals.entries import subject as approval_subject
from waypost_broker.audit import history
from waypost_broker.audit.history import History
from waypost_broker.contexts import rules
from waypost_broker.store.rows import Event, TaskRow
from waypost_broker.store.store import Store
from waypost_broker.tasks import machine

_MAX_RECORDS = 50_000
_MAX_PAYLOAD_BYTES = 2**25
_CONTEXT_VERSIONS = 10_000
_CHILDREN_AT_ONCE = 256
_BESIDE_A_TASK = ("task-access", "task-effect")
"""Kinds of subject that go on as KIND/TASK_ID/..."""


class Gathering:
    def __init__(self, store: Store, tenant: str, with_payloads: bool) -> None:
        self.subjects: dict[str, dict[int, Event]] = {}
        self._store = store
        self._tenant = tenant
        self._with_payloads = with_payloads
        self._tasks: dict[str, History] = {}
        self._records = self._payload_bytes = 0

    async def add_case(self, task_id: str) -> None:
        below = [task_id]
        while below:
            if (name := below.pop()) not in self._tasks:
                below += (await self._add_task(name)).children
                below += await self._started_by_agents(name)
        # A run that goes on from a failed one has nodes of that one, which thus comes in as their parent.
        above = [past.first.parent_id for past in self._tasks.values()]
        while above:
            if (name := above.pop()) and name not in self._tasks:
                above.append((await self._add_task(name)).first.parent_id)

    async def _started_by_agents(self, parent_id: str) -> list[str]:
        scope = {"tenant": self._tenant, "parent_id": parent_id, "limit": _CHILDREN_AT_ONCE}
        children = [""]
        while rows := await self._store.rows(TaskRow, "task_children", after=children[-1], **scope):
            children += (row.task_id for row in rows)
            _check_count(len(children))
        return children[1:]

    async def _add_task(self, task_id: str) -> History:
        await asyncio.sleep(0)
        if not (row := await self._store.get(TaskRow, self._tenant, task_id)):
            raise LogDamaged(f"The row of task/{task_id} is missing.")
        events = await self._add(subject=machine.subject(task_id))
        events += await self._add(subject=history.erasure_subject(task_id))
        for problem in (await history.examine(self._store, row, events))[1]:
            raise LogDamaged(f"task/{task_id}: {problem}.")
        past = self._tasks[task_id] = History(events)
        await self._add(subject=f"task-webhooks/{task_id}")
        for kind in _BESIDE_A_TASK:
            await self._add(first=f"{kind}/{task_id}/", before=f"{kind}/{task_id}0")
        for approval_id in {past.approval_id, *await approvals_of(self._store, row)} - {""}:
            await self._add(subject=approval_subject(approval_id))
            await self._add(subject=f"approval-erasure/{approval_id}")
        if row.flow_version or row.output_version:
            through = max(row.context_version, row.output_version)
            await self._add(
                subject=rules.subject(row.context_id),
                after=through - (_CONTEXT_VERSIONS if row.flow_version else 1),
                through=through,
                detail=payloads.encode({"task_id": task_id}).decode(),
            )
        return past

    async def _add(self, **given: Any) -> list[Event]:
        scope = dict.fromkeys(("subject", "first", "before", "after", "through", "detail")) | given
        scope |= {"tenant": self._tenant, "limit": _MAX_RECORDS + 1 - self._records}
        found = await self._store.fetch("case_events", payloads=False, **scope)
        self._records += len(found)
        _check_count(self._records)
        if self._with_payloads and found:
            self._payload_bytes += sum(size or 0 for *_, size in found)
            if self._payload_bytes > _MAX_PAYLOAD_BYTES:
                message = f"The case has over {_MAX_PAYLOAD_BYTES} bytes of payloads. Export it without them."
                raise TooLarge(message, limit="case_payload_bytes", maximum=_MAX_PAYLOAD_BYTES)
            found = await self._store.fetch("case_events", payloads=True, **scope)
        events = [Event(*columns) for *columns, _ in found]
        for event in events:
            self.subjects.setdefault(event.subject, {})[event.number] = event
        erased = {
            event.subject: event for event, (*_, size) in zip(events, found, strict=True) if size is None
        }
        for event in erased.values():
            place = {"writer": event.writer, "after": event.position - 1, "through": event.position}
            if await self._store.fetch("unlawful_erasures", **place):
                raise LogDamaged(f"A payload of {event.subject} was removed with no record of it.")
        return events


async def approvals_of(store: Store, task: TaskRow) -> list[str]:
    """Its entries in the inbox: its approval, a stopped run's notice, and a call's unknown outcomes."""
    ids = [task.approval_id] if task.approval_id else []
    if task.flow_version or task.business_key:
        found = await store.fetch("task_approvals", tenant=task.tenant, task_id=task.task_id)
        ids += (name for (name,) in found)
    return list(dict.fromkeys(ids))


def _check_count(records: int) -> None:
    if records > _MAX_RECORDS:
        message = f"The case has over {_MAX_RECORDS} records. Export the tasks below it one at a time."
        raise TooLarge(message, limit="case_records", maximum=_MAX_RECORDS)
