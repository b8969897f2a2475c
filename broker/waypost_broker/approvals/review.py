"""Voids the pending approvals whose contexts have changed under them."""

import asyncio
from collections.abc import Sequence

from msgspec.structs import replace

from waypost.errors import Unavailable
from waypost_broker.approvals import basis
from waypost_broker.background import Background
from waypost_broker.refusals import error_message
from waypost_broker.store.rows import ApprovalRow, ContextRow, Event
from waypost_broker.store.store import Store
from waypost_broker.tasks.ledger import Ledger
from waypost_broker.tasks.machine import Step, is_held

_AT_ONCE = 256
_RETRY_SECONDS = 0.5


class Review:
    """It only makes the void prompt. A decision and a delivery each check for themselves."""

    def __init__(self, store: Store, ledger: Ledger) -> None:
        self._store = store
        self._ledger = ledger
        self._background = Background()
        self._due: set[tuple[str | None, str | None]] = set()
        self._woken = asyncio.Event()
        store.on_commit.append(self._notice)

    def start(self) -> None:
        # A crash may have come between a write and its review.
        self._due.add((None, None))
        self._woken.set()
        self._background.repeat(self._review_due, 0.01)

    async def close(self) -> None:
        await self._background.close()

    async def moved(self, tenant: str | None, context_id: str | None = None) -> None:
        scope = {"tenant": tenant, "context_id": context_id, "limit": _AT_ONCE}
        while True:
            held = await self._store.fetch("moved_approvals", **scope)
            await asyncio.gather(*(self.task(*place) for place in held))
            if len(held) < _AT_ONCE:
                return

    async def task(self, tenant: str, task_id: str) -> None:
        await self._ledger.advance_as_broker(tenant, task_id, self._review)

    async def _review(self, step: Step) -> None:
        task = step.task
        if not is_held(task) or step.expire_if_overdue():
            return
        entry = await self._store.get(ApprovalRow, task.tenant, task.approval_id)
        if not (entry and entry.context_id and entry.state == "pending"):
            return
        if not (context := await basis.standing_context(self._store, entry)):
            step.end("failed", error_message(basis.changed(entry)))
        elif context.version != entry.context_version:
            step.change.rows.append(
                replace(entry, revision=entry.revision + 1, context_version=context.version)
            )

    def _notice(self, events: Sequence[Event]) -> None:
        for event in events:
            if event.kind in ("written", "deleted", "expired") and event.subject.startswith("context"):
                context_id = event.subject.partition("/")[2]
                context = self._store.peek(ContextRow, event.tenant, context_id)
                if not context or context.guarded:
                    self._due.add((event.tenant, context_id))
                    self._woken.set()

    async def _review_due(self) -> None:
        await self._woken.wait()
        self._woken.clear()
        while self._due:
            place = self._due.pop()
            try:
                await self.moved(*place)
            except Unavailable:
                self._due.add(place)
                await asyncio.sleep(_RETRY_SECONDS)
