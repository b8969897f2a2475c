"""What a task shares with the one that it was started for: its identity, deadline, budget and end."""

import asyncio
from typing import NamedTuple

from waypost.errors import InvalidTransition, PermissionDenied, TooLarge
from waypost_broker import checks
from waypost_broker import trace_context as tracing
from waypost_broker.gate import grants
from waypost_broker.gate.call import Caller
from waypost_broker.store.change import Conflict
from waypost_broker.store.rows import TaskRow
from waypost_broker.store.store import Store
from waypost_broker.tasks import views
from waypost_broker.tasks.joint import Joint
from waypost_broker.tasks.ledger import Ledger
from waypost_broker.tasks.machine import CHILDREN_TO_RECALL, HAS_CHILDREN, TERMINAL, Step, cause
from waypost_broker.tasks.sweeps import AT_ONCE, Sweep

MAX_TOKENS = 10**12
MAX_DEPTH = 16


def inherit(child: TaskRow, parent: TaskRow) -> None:
    if parent.depth >= MAX_DEPTH:
        message = f"Tasks and runs may start one another {MAX_DEPTH} levels deep."
        raise TooLarge(message, limit="task_depth", maximum=MAX_DEPTH)
    child.parent_id, child.depth = parent.task_id, parent.depth + 1
    child.deadline = min(child.deadline, parent.deadline)
    child.requesters = with_requester(parent, parent.owner)
    child.end_user, child.scopes = parent.end_user, parent.scopes
    tracing.inherit(child, parent)
    if parent.token_budget:
        left = max(1, parent.token_budget - parent.tokens)
        child.token_budget = min(child.token_budget or left, left)


def with_requester(task: TaskRow, name: str) -> tuple[str, ...]:
    """Only people can approve, so only they are kept."""
    known = task.requesters
    return (*known, name) if name.startswith("user:") and name not in known else known


class Standing(NamedTuple):
    """For whom a call is made."""

    parent: TaskRow | None
    end_user: str
    scopes: tuple[str, ...]

    def scopes_for(self, asked: str | None) -> tuple[str, ...]:
        return self.scopes if asked is None else grants.narrowed(self.scopes, asked.split())


async def standing_of(store: Store, caller: Caller, parent_id: str) -> Standing:
    """Work for a task has that task's scopes, and never the agent's own."""
    if caller.task_id and parent_id not in ("", caller.task_id):
        raise PermissionDenied(f"This token acts only for the task {caller.task_id}.")
    if not (parent_id := parent_id or caller.task_id):
        return Standing(None, caller.name if caller.is_person else "", await grants.own_scopes(store, caller))
    found = await store.get(TaskRow, caller.tenant, checks.text(parent_id, "parent_task_id", 255))
    parent = views.visible(caller, found, parent_id)
    if caller.viewer not in (None, parent.agent_type):
        raise PermissionDenied("Only the agent of a task may start work on its behalf.")
    _check_is_worked_on(parent)
    views.check_works_on(caller, parent, parent.attempt)
    return Standing(parent, parent.end_user, grants.common(parent.scopes, caller.scopes))


async def place(joint: Joint, standing: Standing, scope: str | None) -> None:
    """Give the joint's new task its parent, if any, and the identity that follows the work."""
    task = joint.first.task
    if standing.parent:
        await _adopt(joint, standing.parent)
    task.end_user = standing.end_user
    task.scopes = standing.scopes_for(scope)


async def _adopt(joint: Joint, parent: TaskRow) -> None:
    if parent.offspring:
        joint.first.change.confirms.append(parent)
    else:
        seen, parent = parent, (await joint.parent(parent.task_id)).task
        if parent.attempt != seen.attempt:
            raise Conflict(parent)
        parent.offspring = parent.offspring or HAS_CHILDREN
        _check_is_worked_on(parent)
    inherit(joint.first.task, parent)


def _check_is_worked_on(parent: TaskRow) -> None:
    if not parent.node:
        raise InvalidTransition(
            f"The parent task {parent.task_id} is {parent.state}, and no agent is working on it.",
            state=parent.state,
        )


async def charge(joint: Joint, tokens: int) -> None:
    """The ledger ends each task that this takes over its budget."""
    task = joint.first.task
    while True:
        task.tokens = min(task.tokens + tokens, 1000 * MAX_TOKENS)
        if not task.parent_id:
            return
        task = (await joint.parent(task.parent_id)).task


class Recalls(Sweep):
    """Cancels the descendants of a task that did not complete."""

    def __init__(self, store: Store, ledger: Ledger) -> None:
        super().__init__(
            store,
            ledger,
            "tasks_to_recall",
            lambda task: task.offspring == CHILDREN_TO_RECALL,
            self._recall_children,
        )
        self._ledger = ledger

    async def _recall_children(self, parent: TaskRow) -> None:
        async def recall(step: Step) -> None:
            recall_child(step, f"The task {parent.task_id}, which it was started for, was given up.")

        async def unmark(step: Step) -> None:
            step.task.offspring = 0

        scope, after = {"tenant": parent.tenant, "parent_id": parent.task_id, "limit": AT_ONCE}, ""
        while children := await self._store.rows(TaskRow, "task_children", after=after, **scope):
            await asyncio.gather(
                *(self._ledger.advance_as_broker(child.tenant, child.task_id, recall) for child in children)
            )
            after = children[-1].task_id
        await self._ledger.advance_as_broker(parent.tenant, parent.task_id, unmark)


def recall_child(step: Step, why: str) -> None:
    """A child that has ended may have left children of its own."""
    if step.task.state not in TERMINAL:
        step.end("canceled", cause("CANCELED", why))
    elif step.task.offspring:
        step.task.offspring = CHILDREN_TO_RECALL
