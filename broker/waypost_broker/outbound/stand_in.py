"""Stands in as one agent's worker: takes its deliveries, has a driver do them, and probes its health."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from operator import attrgetter
from typing import Protocol

from waypost.errors import ArtifactLost, LeaseLost, WaypostError, WrongArtifactStore
from waypost.v1.session_pb2 import Delivery
from waypost.v1.tasks_pb2 import Failure
from waypost_broker.background import Background
from waypost_broker.dispatch.dispatcher import Dispatcher
from waypost_broker.logs import log
from waypost_broker.outbound.attempt import Attempt
from waypost_broker.outbound.target import CallFailed, Target
from waypost_broker.store.rows import AgentRow, TenantRow
from waypost_broker.tasks.machine import Step

_PROBE_TIMEOUT_SECONDS = 5


class Driver(Protocol):
    """Speaks one kind of agent's protocol."""

    async def work(self, attempt: Attempt) -> None:
        """Returns when the attempt is over. CallFailed, or a refused report, fails it."""

    async def is_alive(self, target: Target, seconds: float) -> bool: ...

    async def abandon(self, target: Target, task_id: str) -> None:
        """The task was cancelled or has failed, with or without a live attempt. It may be repeated."""


class StandIn:
    def __init__(
        self,
        target: Target,
        dispatcher: Dispatcher,
        background: Background,
        driver: Callable[[AgentRow], Awaitable[Driver]],
        new_attempt: Callable[[Target, Delivery], Attempt],
    ) -> None:
        agent = target.agent
        self.target = target
        self.active = False
        self.worker = dispatcher.attach(agent.tenant, agent.agent_type, self._deliver, self._recall)
        self._dispatcher = dispatcher
        self._background = background
        self._driver = driver
        self._new_attempt = new_attempt
        self._settings = target.config.http_agents
        self._attempts: dict[tuple[str, int], Attempt] = {}
        self._probing: asyncio.Task[None] | None = None

    def point_at(self, agent: AgentRow, tenant: TenantRow) -> None:
        """A row that is older than the one that it has is passed over."""
        old, newer = self.target, attrgetter("revision")
        agent, tenant = max(agent, old.agent, key=newer), max(tenant, old.tenant, key=newer)
        self.target = old._replace(agent=agent, tenant=tenant)
        if (agent.endpoint, tenant.suspended) != (
            old.agent.endpoint,
            old.tenant.suspended,
        ) or not self._probing:
            self.retire()
            if agent.endpoint and not tenant.suspended:
                self._activate()
                self._probing = self._background.spawn(self._probe())

    def retire(self) -> None:
        self._deactivate()
        if self._probing:
            self._probing.cancel()

    def observe(self, step: Step) -> None:
        task = step.task
        # The dispatcher recalls no attempt that its own agent has ended.
        attempt = self._attempts.get((task.task_id, step.before.attempt))
        if attempt and not step.holds(attempt.delivery.attempt):
            attempt.over.set()
        if task.attempt and task.state in ("canceled", "failed") and task.state != step.before.state:
            # An attempt stays with its server when the agent moves.
            target = self.target
            if attempt and attempt.target.agent.endpoint != target.agent.endpoint:
                target = attempt.target
            self._background.spawn(self._abandon(target, task.task_id))

    async def abandon_again(self, task_ids: list[str]) -> None:
        for task_id in task_ids:
            await self._abandon(self.target, task_id)

    async def _abandon(self, target: Target, task_id: str) -> None:
        await (await self._driver(target.agent)).abandon(target, task_id)

    def _activate(self) -> None:
        self.active = True
        self._dispatcher.grant(self.worker, self._settings.concurrency - len(self._attempts))

    def _deactivate(self) -> None:
        self.active = False
        self._dispatcher.drain(self.worker)

    async def _probe(self) -> None:
        # Loaded now, so that the first task need not wait for it.
        await self._driver(self.target.agent)
        misses, loop = 0, asyncio.get_running_loop()
        due = loop.time()
        while True:
            due = max(due + self._settings.probe_seconds, loop.time())
            await asyncio.sleep(due - loop.time())
            target = self.target
            driver = await self._driver(target.agent)
            misses = 0 if await driver.is_alive(target, _PROBE_TIMEOUT_SECONDS) else misses + 1
            if (alive := misses < self._settings.probe_misses) != self.active:
                log.info("agent_active" if alive else "agent_inactive", agent_type=target.agent.agent_type)
                self._activate() if alive else self._deactivate()

    def _deliver(self, delivery: Delivery) -> None:
        key = (delivery.task_id, delivery.attempt)
        attempt = self._attempts[key] = self._new_attempt(self.target, delivery)
        attempt.work = self._background.spawn(self._work(attempt))
        attempt.work.add_done_callback(lambda _: self._ended(key))

    def _recall(self, task_id: str, number: int) -> None:
        if attempt := self._attempts.get((task_id, number)):
            attempt.recall()

    def _ended(self, key: tuple[str, int]) -> None:
        del self._attempts[key]
        if self.active:
            self._dispatcher.grant(self.worker, 1)

    async def _work(self, attempt: Attempt) -> None:
        facts = {"task_id": attempt.delivery.task_id, "trace_id": attempt.delivery.trace_id}
        try:
            driver = await self._driver(attempt.target.agent)
            await attempt.fill(attempt.delivery)
            await driver.work(attempt)
            return
        except LeaseLost:
            return
        except CallFailed as error:
            failure = Failure(message=str(error), permanent=error.permanent)
        except (ArtifactLost, WrongArtifactStore) as error:
            failure = Failure(message=error.message)
        except WaypostError as refusal:
            log.info("agent_reply_refused", reason=refusal.reason, **facts)
            failure = Failure(message=f"The agent's reply was refused: {refusal.message}", permanent=True)
        except Exception:
            # Left alone, the task would stay working until its deadline.
            log.exception("agent_call_failed", **facts)
            failure = Failure(message="The broker failed. Its log has the cause under the task's id.")
        failure.message = attempt.target.redacted(failure.message)
        with contextlib.suppress(WaypostError):
            await attempt.report(fail=failure)
