"""Counts what one tenant holds of a quota, with no row that every commit would have to change."""

import asyncio
import time
from typing import Literal

from waypost_broker.store.store import Store

Held = Literal["open_tasks", "artifact_bytes"]
"""The name of a quota, and of the query that counts it."""

_FRESH_SECONDS = 1
_PAUSE_SECONDS = 0.1


async def count_held(store: Store, quota: Held, tenant: str) -> int:
    [(count,)] = await store.fetch(quota, tenant=tenant)
    return int(count)


class Holding:
    """The database's last count, and what this node has let in since. It misses only other nodes' part."""

    def __init__(self, store: Store, quota: Held, tenant: str) -> None:
        self._store = store
        self._quota = quota
        self._tenant = tenant
        self._counted = self._stored_since = self._storing = 0
        self._counted_at = -float("inf")
        self._counting = asyncio.Lock()

    async def has_room(self, maximum: int, amount: int) -> bool:
        now = time.monotonic()
        if now - self._counted_at > _FRESH_SECONDS or self._taken() + amount > maximum:
            await self._count_after(now)
        return self._taken() + amount <= maximum

    async def take(self, maximum: int, amount: int = 1) -> bool:
        """Follow True with `settle`."""
        if fits := await self.has_room(maximum, amount):
            self._storing += amount
        return fits

    def settle(self, error: BaseException | None, amount: int = 1) -> None:
        self._storing -= amount
        self._stored_since += amount if error is None else 0

    def _taken(self) -> int:
        return self._counted + self._stored_since + self._storing

    async def _count_after(self, moment: float) -> None:
        """Callers share a count, and a tenant that insists at its limit cannot keep the database busy."""
        async with self._counting:
            if self._counted_at <= moment:
                await asyncio.sleep(max(0, self._counted_at + _PAUSE_SECONDS - time.monotonic()))
                started_at, included = time.monotonic(), self._stored_since
                self._counted = await count_held(self._store, self._quota, self._tenant)
                self._stored_since -= included
                self._counted_at = started_at
