"""Applies steps to stored tasks: one at a time on this node, and by compare-and-swap across nodes."""

import asyncio
import functools
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from msgspec.structs import replace

from waypost.errors import Unavailable, WaypostError
from waypost_broker import metrics
from waypost_broker.gate.call import BROKER, Call, Caller
from waypost_broker.store.change import Conflict
from waypost_broker.store.rows import ContextRow, TaskRow
from waypost_broker.store.store import Store
from waypost_broker.tasks import views
from waypost_broker.tasks.machine import TERMINAL, TRANSITIONS, Step

T = TypeVar("T")

_transitions = functools.cache(metrics.TASK_TRANSITIONS.labels)


class _Turn(asyncio.Lock):
    users = 0


class Ledger:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._turns: dict[str, _Turn] = {}
        self.on_step: list[Callable[[Step], None]] = []

    async def advance(self, call: Call, task_id: str, decide: Callable[[Step], Awaitable[T]]) -> T:
        """Store the step that `decide` builds, if it has any event. It may be asked again after a race."""
        return await self._in_turn(call.caller, task_id, decide, call)

    async def advance_as_broker(self, tenant: str, task_id: str, decide: Callable[[Step], Awaitable[T]]) -> T:
        return await self._in_turn(Caller(tenant, BROKER, "admin"), task_id, decide, None)

    async def store(self, step: Step, call: Call | None, response: Any) -> None:
        task = step.task
        if task.write_output and task.state in TERMINAL and not task.output_version:
            context = await self._store.get(ContextRow, task.tenant, task.context_id)
            if context and context.producer_task == task.task_id:
                step.change.rows.append(
                    replace(context, revision=context.revision + 1, producer_task="", producer="")
                )
        await (call.commit(step.change, response) if call else self._store.commit(step.change))
        for event in step.change.events:
            if event.kind in TRANSITIONS:
                _transitions(task.agent_type, event.kind).inc()
        for listener in self.on_step:
            listener(step)

    async def _in_turn(
        self, caller: Caller, task_id: str, decide: Callable[[Step], Awaitable[T]], call: Call | None
    ) -> T:
        turn = self._turns.get(task_id) or self._turns.setdefault(task_id, _Turn())
        turn.users += 1
        try:
            async with turn:
                return await self._apply(caller, task_id, decide, call)
        finally:
            turn.users -= 1
            if not turn.users:
                del self._turns[task_id]

    async def _apply(
        self, caller: Caller, task_id: str, decide: Callable[[Step], Awaitable[T]], call: Call | None
    ) -> T:
        cached = self._store.peek(TaskRow, caller.tenant, task_id)
        while True:
            found = cached or await self._store.get(TaskRow, caller.tenant, task_id)
            # Only a commit proves a cached row current. Any other outcome is decided again on a fresh one.
            is_fresh, cached = cached is None, None
            step = Step(views.visible(caller, found, task_id), caller.name)
            try:
                result = await decide(step)
                if step.change.events:
                    await self.store(step, call, result)
                elif not is_fresh:
                    continue
                return result
            except Conflict:
                continue
            except WaypostError as refusal:
                if is_fresh or isinstance(refusal, Unavailable):
                    raise
