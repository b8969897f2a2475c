"""Steps on related tasks that are stored in one commit, such as a node's end and the start of the next."""

import asyncio
from collections.abc import Callable
from typing import Any, NamedTuple, Self

from msgspec.structs import replace

from waypost.v1.messages_pb2 import Message
from waypost_broker.contexts import rules
from waypost_broker.contexts.reads import read_context
from waypost_broker.store.change import Change
from waypost_broker.store.rows import ContextRow, TaskRow
from waypost_broker.store.store import Store
from waypost_broker.tasks.machine import Step


class Input(NamedTuple):
    """What an agent would be given."""

    data: bytes
    schema_id: str = ""
    context: ContextRow | None = None


class _Turn(asyncio.Lock):
    users = 0


class Turns:
    """One step at a time on each task. It spares this node races with itself, and proves nothing."""

    def __init__(self) -> None:
        self._turns: dict[str, _Turn] = {}

    async def take(self, task_id: str) -> None:
        turn = self._turns.get(task_id) or self._turns.setdefault(task_id, _Turn())
        turn.users += 1
        try:
            await turn.acquire()
        except asyncio.CancelledError:
            self._leave(task_id, turn)
            raise

    def end(self, task_id: str) -> None:
        turn = self._turns[task_id]
        turn.release()
        self._leave(task_id, turn)

    def _leave(self, task_id: str, turn: _Turn) -> None:
        turn.users -= 1
        if not turn.users:
            del self._turns[task_id]


class Joint:
    """Every task that is looked at is also written, so a row from the cache is proved by the commit."""

    __slots__ = (
        "_actor",
        "_taken",
        "_turns",
        "arrivals",
        "first",
        "given",
        "notes",
        "on_outcome",
        "steps",
        "store",
    )

    def __init__(self, store: Store, turns: Turns, first: Step) -> None:
        self.store = store
        self.first = first
        self.steps = {first.task.task_id: first}
        self.given: Input | None = None
        """What a caller submits the first task with."""
        self.arrivals: list[tuple[Step, Input, list[Message]]] = []
        """New tasks that a worker could be given at once."""
        self.on_outcome: list[Callable[[BaseException | None], None]] = []
        """Told None once the commit is on disk, or else its error."""
        self.notes: dict[str, Any] = {}
        """What has been read or worked out about a task or a context, by its id."""
        self._actor = first.actor
        self._turns = turns
        self._taken: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for task_id in self._taken:
            self._turns.end(task_id)

    def add(self, task: TaskRow, actor: str = "") -> Step:
        step = self.steps[task.task_id] = Step(task, actor or self._actor, self.first.now)
        return step

    async def child(self, task_id: str) -> Step:
        """Turns are taken upwards only, so that no two joints wait for each other."""
        if step := self.steps.get(task_id):
            return step
        task = await self.store.cached(TaskRow, self.first.task.tenant, task_id)
        assert task
        return self.add(task)

    async def parent(self, task_id: str) -> Step:
        if task_id not in self.steps:
            await self._turns.take(task_id)
            self._taken.append(task_id)
        return await self.child(task_id)

    async def context(self, context_id: str) -> tuple[ContextRow | None, bytes]:
        """The context and its data as the steps so far would leave them."""
        changes, subject = [step.change for step in self.steps.values()], rules.subject(context_id)
        rows = [
            row
            for change in changes
            for row in change.rows
            if isinstance(row, ContextRow) and row.context_id == context_id
        ]
        written = [event for change in changes for event in change.events if event.subject == subject]
        if written:
            found, data = None, max(written, key=lambda event: event.number).payload or b""
        else:
            if context_id not in self.notes:
                self.notes[context_id] = await read_context(self.store, self.first.task.tenant, context_id)
            found, data = self.notes[context_id]
        return max(rows, key=lambda row: row.revision, default=found), data

    def change(self) -> Change:
        whole = Change()
        for step in self.steps.values():
            if not step.content:
                step.task.updated_at = step.before.updated_at
            whole.extend(step.change)
        contexts = [row for row in whole.rows if isinstance(row, ContextRow)]
        if len(contexts) > 1:
            whole.rows = [row for row in whole.rows if not isinstance(row, ContextRow)] + _squashed(contexts)
        if whole.confirms:
            written = {*self.steps, *(row.context_id for row in contexts)}
            names = {
                getattr(row, "task_id", "") or getattr(row, "context_id", "") or id(row): row
                for row in whole.confirms
            }
            whole.confirms = [row for name, row in names.items() if name not in written]
        # Several steps may write one context, and its versions must reach the log in order.
        if len(contexts) > 1:
            whole.events.sort(key=lambda event: event.number if event.kind == "written" else 0)
        return whole


def _squashed(contexts: list[ContextRow]) -> list[ContextRow]:
    """A commit moves a row on by one revision, however often the steps changed it."""
    last: dict[str, ContextRow] = {}
    for row in sorted(contexts, key=lambda row: row.revision):
        last[row.context_id] = replace(row, revision=last.get(row.context_id, row).revision)
    return list(last.values())
