"""Takes an agent's tasks from a session, as many at a time as it has credit for."""

import asyncio
import contextlib

from waypost._attempt import AsyncHandler, Attempt
from waypost._client import Client
from waypost._lease import Lease
from waypost._session import log
from waypost.errors import WaypostError
from waypost.v1.session_pb2 import Delivery, Recall, WorkerUpdate

_PARTING_SECONDS = 5
_CLEAN_UP_SECONDS = 1


class Worker:
    def __init__(self, client: Client, agent_type: str, handler: AsyncHandler, concurrency: int) -> None:
        self._client = client
        self._session = client._session
        self._agent_type = agent_type
        self._handler = handler
        self._concurrency = concurrency
        self._attempts: dict[tuple[str, int], Attempt] = {}
        self._draining = False
        self._deliveries_stopped = False
        self.refusal: Exception | None = None
        self.ended = asyncio.Event()

    def connected(self) -> None:
        # Handlers that lost their lease with the last connection may still be running.
        if not self._draining:
            credit = self._concurrency - len(self._attempts)
            self._session.update_worker(WorkerUpdate(agent_type=self._agent_type, credit=credit))

    def disconnected(self) -> None:
        for attempt in self._attempts.values():
            attempt.lease.lose()

    def deliver(self, delivery: Delivery) -> None:
        name = (delivery.task_id, delivery.attempt)
        self._attempts[name] = attempt = Attempt(self._client, delivery, self._handler)
        attempt.running.add_done_callback(lambda _: self._forget(name))
        self._return_credit(0)

    def recall(self, recall: Recall) -> None:
        if attempt := self._attempts.get((recall.task_id, recall.attempt)):
            attempt.lease.lose()

    def refused(self, error: Exception) -> None:
        log.error("agent %s has stopped taking tasks: %s", self._agent_type, error)
        self.refusal = error
        self.ended.set()

    async def drain(self) -> None:
        """Take no more tasks, and return when those under way have ended."""
        await self._stop_deliveries()
        while self._attempts:
            await asyncio.wait([attempt.running for attempt in self._attempts.values()])

    async def release_all(self) -> None:
        """Cancel the handlers that still run, and hand their tasks back without using up an attempt."""
        leases = self._cancel_handlers()
        await self._stop_deliveries()
        leases += self._cancel_handlers()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_PARTING_SECONDS):
                await asyncio.gather(*(lease.release() for lease in leases), return_exceptions=True)
        if self._attempts:
            await asyncio.wait(
                [attempt.running for attempt in self._attempts.values()], timeout=_CLEAN_UP_SECONDS
            )

    async def _stop_deliveries(self) -> None:
        self._draining = True
        if self._session.connected and not self._deliveries_stopped:
            self._session.update_worker(WorkerUpdate(agent_type=self._agent_type, drain=True))
            # A round trip lets the deliveries that were already on their way arrive.
            with contextlib.suppress(WaypostError, TimeoutError):
                async with asyncio.timeout(_PARTING_SECONDS):
                    await self._client.get_caller()
        self._deliveries_stopped = True

    def _cancel_handlers(self) -> list[Lease]:
        leases = [attempt.lease for attempt in self._attempts.values() if not attempt.lease.lost]
        for lease in leases:
            lease.lose()
        return leases

    def _forget(self, name: tuple[str, int]) -> None:
        del self._attempts[name]
        self._return_credit(1)

    def _return_credit(self, credit: int) -> None:
        """It is worth a frame of its own only once the broker has less than half of the credit left."""
        if not self._draining:
            self._session.return_credit(
                self._agent_type, credit, self._concurrency // 2 - len(self._attempts)
            )
