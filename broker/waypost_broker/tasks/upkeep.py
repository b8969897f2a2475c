"""Chores that any node does for all: deadlines, the tasks of dead nodes, and the backlog gauge."""

import asyncio
from collections.abc import Awaitable, Callable

from waypost_broker import clock, metrics
from waypost_broker.gate.call import DEFAULT_TENANT
from waypost_broker.gate.tenancy import OTHERS
from waypost_broker.store.rows import TaskRow
from waypost_broker.store.store import Store
from waypost_broker.tasks.ledger import Ledger
from waypost_broker.tasks.machine import Step, cause

_TASKS_AT_ONCE = 256


class TaskUpkeep:
    def __init__(self, store: Store, ledger: Ledger) -> None:
        self._store = store
        self._ledger = ledger

    async def fail_overdue(self) -> None:
        async def expire(step: Step) -> None:
            step.expire_if_overdue()

        await self._sweep("overdue_tasks", lambda _: expire)

    async def rescue_orphans(self) -> None:
        def releasing(orphan: TaskRow) -> Callable[[Step], Awaitable[None]]:
            async def release(step: Step) -> None:
                if step.holds(orphan.attempt):
                    step.release(cause("RELEASED", "The broker that held the task's lease stopped."))

            return release

        await self._sweep("orphaned_tasks", releasing)

    async def measure_backlog(self) -> None:
        counts = await self._store.fetch("task_backlog")
        metrics.TASK_BACKLOG.clear()
        for tenant, agent_type, count in counts:
            labels = (tenant, agent_type) if tenant == DEFAULT_TENANT else (OTHERS, OTHERS)
            metrics.TASK_BACKLOG.labels(*labels).inc(count)

    async def _sweep(
        self, query: str, decider: Callable[[TaskRow], Callable[[Step], Awaitable[None]]]
    ) -> None:
        while True:
            tasks = await self._store.rows(
                TaskRow, query, now=clock.now(), node=self._store.node, limit=_TASKS_AT_ONCE
            )
            await asyncio.gather(
                *(self._ledger.advance_as_broker(task.tenant, task.task_id, decider(task)) for task in tasks)
            )
            if len(tasks) < _TASKS_AT_ONCE:
                return
