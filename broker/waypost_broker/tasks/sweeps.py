"""Work that a commit leaves for later by marking a task. The mark stays until any node has done it."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from waypost_broker.background import Background
from waypost_broker.store.rows import TaskRow
from waypost_broker.store.store import Store
from waypost_broker.tasks.ledger import Ledger
from waypost_broker.tasks.machine import Step

AT_ONCE = 256
_SWEEP_SECONDS = 1


class Sweep:
    def __init__(
        self,
        store: Store,
        ledger: Ledger,
        query: str,
        is_marked: Callable[[TaskRow], bool],
        handle: Callable[[TaskRow], Awaitable[None]],
    ) -> None:
        self._store = store
        self._query = query
        self._is_marked = is_marked
        self._handle = handle
        self._background = Background()
        self._woken = asyncio.Event()
        ledger.on_step.append(self._notice)

    def start(self) -> None:
        self._background.repeat(self._sweep, 0.01)

    async def close(self) -> None:
        await self._background.close()

    def _notice(self, step: Step) -> None:
        if self._is_marked(step.task):
            self._woken.set()

    async def _sweep(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_SWEEP_SECONDS):
                await self._woken.wait()
        self._woken.clear()
        while marked := await self._store.rows(TaskRow, self._query, limit=AT_ONCE):
            await asyncio.gather(*map(self._handle, marked))
