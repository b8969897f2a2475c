"""Applies steps to stored tasks: one at a time on this node, and by compare-and-swap across nodes."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar, cast

from google.protobuf.message import Message
from msgspec.structs import replace

from waypost.errors import Unavailable, WaypostError
from waypost.v1.tasks_pb2 import TaskEvent
from waypost_broker import metrics
from waypost_broker.gate.call import ADMIN, BROKER, DEFAULT_TENANT, Call, Caller
from waypost_broker.gate.tenancy import OTHERS
from waypost_broker.store.change import Conflict
from waypost_broker.store.rows import TaskRow
from waypost_broker.store.store import Store
from waypost_broker.tasks import views
from waypost_broker.tasks.joint import Joint, Turns
from waypost_broker.tasks.machine import TERMINAL, TRANSITIONS, Step

T = TypeVar("T")
News = Sequence[tuple[str, TaskEvent | None]]

_transitions = metrics.TASK_TRANSITIONS.counts


class Ledger:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._turns = Turns()
        self.reactions: list[Callable[[Joint, Step, News], Awaitable[None]]] = []
        """Told of new events of runs, nodes, held tasks and side effects. What they add shares the commit."""
        self.admissions: list[Callable[[Joint, str], Awaitable[None]]] = []
        """Told the tenant of a joint that starts a task, which they may refuse."""
        self.additions: list[Callable[[Joint, Call | None], Awaitable[None]]] = []
        """They see all of a joint's events, and may add rows or refuse it."""
        self.before_commit: list[Callable[[Joint], None]] = []
        self.on_step: list[Callable[[Step], None]] = []

    async def advance(self, call: Call, task_id: str, decide: Callable[[Step], Awaitable[T]]) -> T:
        """Store the step that `decide` builds, if it changes anything. It may be asked again after a race."""
        return await self._in_turn(call.caller, task_id, lambda joint: decide(joint.first), call)

    async def advance_jointly(self, call: Call, task_id: str, decide: Callable[[Joint], Awaitable[T]]) -> T:
        return await self._in_turn(call.caller, task_id, decide, call)

    async def advance_for_approver(
        self, call: Call, task_id: str, decide: Callable[[Step], Awaitable[T]]
    ) -> T:
        return await self.advance_jointly_for_approver(call, task_id, lambda joint: decide(joint.first))

    async def advance_jointly_for_approver(
        self, call: Call, task_id: str, decide: Callable[[Joint], Awaitable[T]]
    ) -> T:
        """An approver acts on a task that they could not otherwise see."""
        return await self._in_turn(replace(call.caller, oversees=True), task_id, decide, call)

    async def advance_as_broker(self, tenant: str, task_id: str, decide: Callable[[Step], Awaitable[T]]) -> T:
        return await self.advance_jointly_as_broker(tenant, task_id, lambda joint: decide(joint.first))

    async def advance_jointly_as_broker(
        self, tenant: str, task_id: str, decide: Callable[[Joint], Awaitable[T]]
    ) -> T:
        return await self._in_turn(Caller(tenant, BROKER, ADMIN), task_id, decide, None)

    def joint(self, step: Step) -> Joint:
        """For a new task. Enter it, and call `store` inside."""
        return Joint(self._store, self._turns, step)

    async def store(self, joint: Joint, call: Call | None, respond: Callable[[], T]) -> T:
        """The response is made once all is decided. Raises Conflict."""
        try:
            if task := _started(joint):
                for admit in self.admissions:
                    await admit(joint, task.tenant)
            await self._react(joint)
            for addition in self.additions:
                await addition(joint, call)
            for hook in self.before_commit:
                hook(joint)
            response, change = respond(), joint.change()
            await (call.commit(change, cast(Message, response)) if call else self._store.commit(change))
        except BaseException as error:
            for told in joint.on_outcome:
                told(error)
            if isinstance(error, Conflict) and isinstance(error.row, TaskRow) and len(joint.steps) > 1:
                await self._store.get(TaskRow, error.row.tenant, error.row.task_id)
            raise
        # The other steps' tokens are the same ones, charged to the task's ancestors.
        if tokens := (task := joint.first.task).tokens - joint.first.before.tokens:
            metrics.REPORTED_TOKENS.labels(task.agent_type if task.tenant == DEFAULT_TENANT else OTHERS).inc(
                tokens
            )
        for step in joint.steps.values():
            agent_type = step.task.agent_type if step.task.tenant == DEFAULT_TENANT else OTHERS
            for kind, _ in step.content:
                if kind in TRANSITIONS:
                    _transitions[agent_type, kind] += 1
            for listener in self.on_step:
                listener(step)
        for told in joint.on_outcome:
            told(None)
        return response

    async def _react(self, joint: Joint) -> None:
        if len(joint.steps) == 1 and _stands_alone(joint.first.task):
            return
        seen: dict[Step, int] = {}
        # Budgets come last, so that a run records the output that broke its own.
        while steps := [step for step in joint.steps.values() if len(step.content) > seen.get(step, 0)] or [
            step for step in joint.steps.values() if step.end_if_over_budget()
        ]:
            for step in steps:
                task, news = step.task, step.content[seen.get(step, 0) :]
                seen[step] = len(step.content)
                if _concerns_others(task):
                    for reaction in self.reactions:
                        await reaction(joint, step, news)
                if task.write_output and task.state in TERMINAL and not task.output_version:
                    await _free_context(joint, step)

    async def _in_turn(
        self, caller: Caller, task_id: str, decide: Callable[[Joint], Awaitable[T]], call: Call | None
    ) -> T:
        await self._turns.take(task_id)
        try:
            cached = self._store.peek(TaskRow, caller.tenant, task_id)
            while True:
                found = cached or await self._store.get(TaskRow, caller.tenant, task_id)
                # Only a commit proves a cached row current. Anything else is decided again on a fresh one.
                is_fresh, cached = cached is None, None
                step = Step(views.visible(caller, found, task_id), caller.name)
                try:
                    with self.joint(step) as joint:
                        result = await decide(joint)
                        if step.is_change or len(joint.steps) > 1:
                            await self.store(joint, call, lambda: result)  # noqa: B023
                        elif not is_fresh:
                            continue
                    return result
                except Conflict:
                    continue
                except WaypostError as refusal:
                    if is_fresh or isinstance(refusal, Unavailable):
                        raise
        finally:
            self._turns.end(task_id)


def _concerns_others(task: TaskRow) -> bool:
    return bool(task.node_id or task.flow_version or task.approval_id or task.business_key)


def _stands_alone(task: TaskRow) -> bool:
    return not (task.token_budget or task.write_output or _concerns_others(task))


def _started(joint: Joint) -> TaskRow | None:
    """A run's nodes were let in with it."""
    for step in joint.steps.values():
        if not (step.before.revision or step.task.node_id):
            return step.task
    return None


async def _free_context(joint: Joint, step: Step) -> None:
    """The task was its context's declared producer, and has ended without an output."""
    context, _ = await joint.context(step.task.context_id)
    if context and context.producer_task == step.task.task_id:
        step.change.rows.append(
            replace(context, revision=context.revision + 1, producer_task="", producer="")
        )
