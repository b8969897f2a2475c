"""Matches waiting tasks with the workers on this node. The queue itself is the database."""

import asyncio
import functools
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from waypost.errors import Unavailable, WaypostError
from waypost.v1.session_pb2 import Delivery
from waypost_broker import clock
from waypost_broker.background import Background
from waypost_broker.config import Tasks
from waypost_broker.dispatch.handoff import Handoff
from waypost_broker.gate.call import BROKER
from waypost_broker.gate.freezes import Freezes
from waypost_broker.refusals import error_message
from waypost_broker.store.patience import patiently
from waypost_broker.store.rows import Event, TaskRow
from waypost_broker.store.store import Store
from waypost_broker.tasks.joint import Joint
from waypost_broker.tasks.ledger import Ledger
from waypost_broker.tasks.machine import TOOL, TRANSITIONS, Step, cause

_MAX_CREDIT = 10_000
_LEASES_AT_ONCE = 256
_RETRY_SECONDS = 0.5


@dataclass(eq=False, slots=True)
class Worker:
    queue: "_Queue"
    deliver: Callable[[Delivery], None]
    recall: Callable[[str, int], None]
    credit: int = 0
    drains: int = 0
    attached: bool = True
    attempts: dict[str, int] = field(default_factory=dict)
    """The attempt that it holds of each task."""


@dataclass(frozen=True, slots=True)
class Claim:
    """One unit of a worker's credit, set aside while a lease is being stored."""

    worker: Worker
    drains: int


@dataclass(eq=False, slots=True)
class _Queue:
    tenant: str
    agent_type: str
    idle: deque[Worker] = field(default_factory=deque)
    """The workers with credit, in the order of their turns."""
    backlog: bool = True
    """Whether the database may hold a task that is ready."""
    pumping: bool = False
    frozen: bool = False
    alarm: asyncio.TimerHandle | None = None
    alarm_at: int = 0


class Dispatcher:
    def __init__(
        self, store: Store, ledger: Ledger, handoff: Handoff, freezes: Freezes, policy: Tasks
    ) -> None:
        self._store = store
        self._ledger = ledger
        self._handoff = handoff
        self._freezes = freezes
        self._policy = policy
        self._queues: dict[tuple[str, str], _Queue] = {}
        self._holders: dict[str, Worker] = {}
        self._background = Background()
        self._is_leasing = True
        ledger.before_commit.append(self._lease_at_once)
        ledger.on_step.append(self._observe_step)
        store.on_news.append(self._notice)
        freezes.on_change.append(self._freeze)

    def stop_leasing(self) -> None:
        self._is_leasing = False
        for queue in self._queues.values():
            queue.idle.clear()

    async def close(self, grace_seconds: float) -> None:
        self.stop_leasing()
        await self._background.close(grace_seconds)

    def attach(
        self,
        tenant: str,
        agent_type: str,
        deliver: Callable[[Delivery], None],
        recall: Callable[[str, int], None],
    ) -> Worker:
        # A frozen tool's calls are not left to wait: its sender fails them.
        frozen = self._freezes.holds(tenant, agent_type) and not agent_type.startswith(TOOL)
        queue = self._queues.setdefault((tenant, agent_type), _Queue(tenant, agent_type, frozen=frozen))
        return Worker(queue, deliver, recall)

    def grant(self, worker: Worker, credit: int) -> None:
        if credit > 0 and worker.attached and self._is_leasing:
            if not worker.credit:
                worker.queue.idle.append(worker)
            worker.credit = min(worker.credit + credit, _MAX_CREDIT)
            self._start_pump(worker.queue)

    def drain(self, worker: Worker) -> None:
        if worker in worker.queue.idle:
            worker.queue.idle.remove(worker)
        worker.credit = 0
        worker.drains += 1

    def detach(self, worker: Worker, crashed: bool) -> None:
        """A crash counts as a failed attempt, or a task that kills its workers would go round for ever."""
        self.drain(worker)
        worker.attached = False
        for task_id, attempt in worker.attempts.items():
            del self._holders[task_id]
            self._background.spawn(self._take_back(worker.queue.tenant, task_id, attempt, crashed))
        worker.attempts.clear()

    def _freeze(self, tenant: str, target: str, is_frozen: bool) -> None:
        if target.startswith(TOOL) or not (queue := self._queues.get((tenant, target))):
            return
        queue.frozen = is_frozen
        self._wake_at(queue, 0)
        for task_id, worker in list(self._holders.items()) if is_frozen else ():
            if worker.queue is queue:
                del self._holders[task_id]
                attempt = worker.attempts.pop(task_id)
                worker.recall(task_id, attempt)
                self._background.spawn(self._take_back(tenant, task_id, attempt, False))

    def _lease_at_once(self, joint: Joint) -> None:
        """A new task goes to a free worker in the commit that stores it, unless older tasks are waiting."""
        for step, given, messages in joint.arrivals:
            queue = self._queues.get((step.task.tenant, step.task.agent_type))
            if (
                step.task.state == "submitted"
                and queue
                and queue.idle
                and not (queue.backlog or queue.pumping or queue.frozen)
            ):
                delivery = self._handoff.lease(step, given, messages)
                joint.on_outcome.append(functools.partial(self._conclude, _next_claim(queue), delivery))

    def _conclude(self, claim: Claim, delivery: Delivery, error: BaseException | None) -> None:
        if error:
            self._give_up(claim, delivery if isinstance(error, Unavailable) else None)
        else:
            self._hand_over(claim, delivery)

    def _hand_over(self, claim: Claim, delivery: Delivery) -> None:
        worker = claim.worker
        # A worker that drained meanwhile is about to hang up, which would count against the task.
        if claim.drains == worker.drains and not worker.queue.frozen:
            worker.attempts[delivery.task_id] = delivery.attempt
            self._holders[delivery.task_id] = worker
            worker.deliver(delivery)
        else:
            self._give_up(claim)
            self._background.spawn(
                self._take_back(worker.queue.tenant, delivery.task_id, delivery.attempt, False)
            )

    def _give_up(self, claim: Claim, in_doubt: Delivery | None = None) -> None:
        """`in_doubt` is a delivery whose lease may have been stored."""
        if claim.drains == claim.worker.drains:
            self.grant(claim.worker, 1)
        if in_doubt:
            self._background.spawn(self._undo_lease(claim.worker.queue.tenant, in_doubt))

    def _observe_step(self, step: Step) -> None:
        # The actor of a step that only changes a webhook did not put the task in its state.
        if step.content:
            self._observe(step.task, step.actor)

    def _observe(self, task: TaskRow, actor: str = BROKER) -> None:
        worker = self._holders.get(task.task_id)
        held = worker.attempts[task.task_id] if worker else 0
        if worker and (task.attempt > held or (task.attempt == held and task.state != "working")):
            del self._holders[task.task_id], worker.attempts[task.task_id]
            # Any other ending is a report of the worker's own.
            if actor == BROKER or task.state in ("canceled", "working"):
                worker.recall(task.task_id, held)
        if task.state == "submitted" and (queue := self._queues.get((task.tenant, task.agent_type))):
            self._wake_at(queue, task.ready_at)

    def _notice(self, events: Sequence[Event]) -> None:
        for event in events:
            if event.agent_type and event.kind in TRANSITIONS and event.kind != "working":
                if (task_id := event.subject.removeprefix("task/")) in self._holders:
                    self._background.spawn(self._observe_stored(event.tenant, task_id))
                if event.kind == "submitted" and (
                    queue := self._queues.get((event.tenant, event.agent_type))
                ):
                    self._wake_at(queue, 0)

    async def _observe_stored(self, tenant: str, task_id: str) -> None:
        while task_id in self._holders:
            try:
                if task := await self._store.get(TaskRow, tenant, task_id):
                    self._observe(task)
                return
            except Unavailable:
                await asyncio.sleep(_RETRY_SECONDS)

    def _wake_at(self, queue: _Queue, moment: int) -> None:
        if moment <= clock.now():
            queue.backlog = True
            self._start_pump(queue)
        elif not queue.alarm or moment < queue.alarm_at:
            if queue.alarm:
                queue.alarm.cancel()
            delay = clock.seconds_until(moment) + 0.002
            queue.alarm, queue.alarm_at = (
                asyncio.get_running_loop().call_later(delay, self._ring, queue),
                moment,
            )

    def _ring(self, queue: _Queue) -> None:
        queue.alarm = None
        self._wake_at(queue, 0)

    def _start_pump(self, queue: _Queue) -> None:
        if queue.backlog and queue.idle and not (queue.pumping or queue.frozen):
            queue.pumping = True
            self._background.spawn(self._pump(queue))

    async def _pump(self, queue: _Queue) -> None:
        try:
            while queue.backlog and queue.idle and not queue.frozen:
                queue.backlog = False
                try:
                    # A node that is behind may not know that a worker's credential has ended.
                    await self._store.follower.catch_up()
                    await self._lease_ready(queue)
                except Unavailable:
                    queue.backlog = True
                    await asyncio.sleep(_RETRY_SECONDS)
        finally:
            queue.pumping = False

    async def _lease_ready(self, queue: _Queue) -> None:
        scope = {"tenant": queue.tenant, "agent_type": queue.agent_type, "now": clock.now()}
        wanted = min(sum(worker.credit for worker in queue.idle), _LEASES_AT_ONCE)
        tasks = await self._store.rows(TaskRow, "ready_tasks", limit=wanted + 1, **scope)
        leases = []
        for task in tasks[:wanted]:
            if queue.idle:
                leases.append(self._background.spawn(self._lease(_next_claim(queue), task.task_id)))
        if len(leases) < len(tasks):
            queue.backlog = True
        else:
            [(next_ready_at,)] = await self._store.fetch("next_ready_at", **scope)
            if next_ready_at:
                self._wake_at(queue, next_ready_at)
        if leases:
            await asyncio.wait(leases)

    async def _lease(self, claim: Claim, task_id: str) -> None:
        queue, delivery = claim.worker.queue, None

        async def decide(step: Step) -> None:
            nonlocal delivery
            delivery = None
            if step.task.state != "submitted" or step.expire_if_overdue():
                return
            if step.task.ready_at > step.now:
                self._wake_at(queue, step.task.ready_at)
                return
            try:
                delivery = await self._handoff.lease_queued(step)
            except Unavailable:
                raise
            except WaypostError as refusal:
                step.end("failed", error_message(refusal))

        try:
            await self._ledger.advance_as_broker(queue.tenant, task_id, decide)
        except Exception as error:
            self._give_up(claim, delivery)
            self._wake_at(queue, clock.after(_RETRY_SECONDS))
            if not isinstance(error, Unavailable):
                raise
        else:
            self._hand_over(claim, delivery) if delivery else self._give_up(claim)

    async def _undo_lease(self, tenant: str, delivery: Delivery) -> None:
        await patiently(self._store.settle)
        if await patiently(lambda: self._store.get(TaskRow, tenant, delivery.task_id)):
            await self._take_back(tenant, delivery.task_id, delivery.attempt, False)

    async def _take_back(self, tenant: str, task_id: str, attempt: int, crashed: bool) -> None:
        async def decide(step: Step) -> None:
            # If a lease in doubt was never stored, the same attempt may since have gone to another worker.
            if step.holds(attempt) and step.task.node == self._store.node and task_id not in self._holders:
                if crashed:
                    step.fail_attempt(cause("WORKER_LOST", "The worker's connection ended."), self._policy)
                else:
                    step.release(cause("RELEASED", "The broker took the task back from its worker."))

        await patiently(lambda: self._ledger.advance_as_broker(tenant, task_id, decide))


def _next_claim(queue: _Queue) -> Claim:
    worker = queue.idle.popleft()
    worker.credit -= 1
    if worker.credit:
        queue.idle.append(worker)
    return Claim(worker, worker.drains)
