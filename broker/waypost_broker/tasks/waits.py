"""Tasks that wait for another task: an agent's for its child, and a repeated tool call for the first."""

import asyncio
from collections.abc import Awaitable, Callable

from waypost.errors import PermissionDenied
from waypost.v1.tasks_pb2 import TaskEvent
from waypost_broker import checks
from waypost_broker.hub import read_page
from waypost_broker.store.rows import TaskRow
from waypost_broker.store.store import Store
from waypost_broker.tasks import machine
from waypost_broker.tasks.joint import Joint
from waypost_broker.tasks.ledger import Ledger
from waypost_broker.tasks.machine import HAS_WAITERS, PAUSED, TERMINAL, TOOL, WAITERS_TO_WAKE, Step, cause
from waypost_broker.tasks.sweeps import AT_ONCE, Sweep


async def entry_awaited(store: Store, task: TaskRow) -> str:
    """The entry of the inbox that a task waits for, itself or through others."""
    if machine.is_held(task):
        return task.approval_id
    if task.state != "input-required" or not (task.awaiting or task.flow_version):
        return ""
    events = await read_page(store, task.tenant, machine.subject(task.task_id), task.last_event - 1, 1)
    return machine.approval_in(TaskEvent.FromString(events[0].payload or b"").message) if events else ""


def enlist(joint: Joint, seen: TaskRow) -> None:
    """The very row that the waiter saw is written too, so the commit fails if that task has moved on."""
    awaited = (joint.steps.get(seen.task_id) or joint.add(seen)).task
    awaited.awaited = awaited.awaited or HAS_WAITERS


async def wait_for_child(joint: Joint, child_id: str) -> None:
    step = joint.first
    child = await joint.store.get(TaskRow, step.task.tenant, checks.text(child_id, "wait_for", 255))
    if not child or child.parent_id != step.task.task_id:
        raise PermissionDenied("A task can wait only for one that was started on its behalf.")
    if entry_id := await entry_awaited(joint.store, child):
        enlist(joint, child)
        step.wait_for(child_id, entry_id)
    else:
        step.release(cause("RELEASED", f"{child_id} no longer waits for a person."))


class Waits(Sweep):
    def __init__(
        self, store: Store, ledger: Ledger, follow: Callable[[Joint, Step, TaskRow], Awaitable[None]]
    ) -> None:
        super().__init__(
            store, ledger, "tasks_to_wake_for", lambda task: task.awaited == WAITERS_TO_WAKE, self._tell
        )
        self._ledger = ledger
        self._follow = follow

    async def _tell(self, awaited: TaskRow) -> None:
        async def tell(joint: Joint) -> None:
            step = joint.first
            if step.task.awaiting != awaited.task_id or step.task.state in TERMINAL:
                return
            if step.task.agent_type.startswith(TOOL):
                await self._follow(joint, step, awaited)
            elif awaited.state in TERMINAL or (
                awaited.state in PAUSED
                and await entry_awaited(self._store, awaited) != await entry_awaited(self._store, step.task)
            ):
                step.wake()

        async def unmark(step: Step) -> None:
            if step.before.revision == awaited.revision:
                step.task.awaited = HAS_WAITERS

        scope, after = {"tenant": awaited.tenant, "awaiting": awaited.task_id, "limit": AT_ONCE}, ""
        while waiters := await self._store.fetch("task_waiters", after=after, **scope):
            await asyncio.gather(
                *(
                    self._ledger.advance_jointly_as_broker(awaited.tenant, task_id, tell)
                    for (task_id,) in waiters
                )
            )
            after = waiters[-1][0]
        await self._ledger.advance_as_broker(awaited.tenant, awaited.task_id, unmark)
