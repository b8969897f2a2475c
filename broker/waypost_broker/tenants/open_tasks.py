"""Counts one tenant's open tasks, with no row that every commit would have to change."""

import asyncio
import time

from waypost_broker.store.store import Store

_FRESH_SECONDS = 1
_PAUSE_SECONDS = 0.1


async def count_open(store: Store, tenant: str) -> int:
    [(count,)] = await store.fetch("open_tasks", tenant=tenant)
    return int(count)


class OpenTasks:
    """The database's last count, and what this node has let in since. It misses only other nodes' tasks."""

    def __init__(self, store: Store, tenant: str) -> None:
        self._store = store
        self._tenant = tenant
        self._counted = self._stored_since = self._storing = 0
        self._counted_at = -float("inf")
        self._counting = asyncio.Lock()

    async def take_place(self, maximum: int) -> bool:
        """Follow True with `settle`."""
        now = time.monotonic()
        if now - self._counted_at > _FRESH_SECONDS or self._taken() >= maximum:
            await self._count_after(now)
        if self._taken() >= maximum:
            return False
        self._storing += 1
        return True

    def settle(self, error: BaseException | None) -> None:
        self._storing -= 1
        self._stored_since += error is None

    def _taken(self) -> int:
        return self._counted + self._stored_since + self._storing

    async def _count_after(self, moment: float) -> None:
        """Callers share a count, and a tenant that insists at its limit cannot keep the database busy."""
        async with self._counting:
            if self._counted_at <= moment:
                await asyncio.sleep(max(0, self._counted_at + _PAUSE_SECONDS - time.monotonic()))
                started_at, included = time.monotonic(), self._stored_since
                self._counted = await count_open(self._store, self._tenant)
                self._stored_since -= included
                self._counted_at = started_at
