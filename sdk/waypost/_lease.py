"""An attempt's right to report on its task."""

import asyncio
import math
from collections.abc import Callable
from typing import Any

from waypost._calls import Rpc
from waypost._client import Client
from waypost.errors import LeaseLost
from waypost.v1 import tasks_pb2 as pb
from waypost.v1.session_pb2 import Delivery

_REPORT = Rpc(pb.DESCRIPTOR, "ReportTask", pb.ReportTaskResponse)
_COMPLETE = Rpc(pb.DESCRIPTOR, "ReportTask", pb.ReportTaskResponse, keyed=False)


class Lease:
    def __init__(self, client: Client, delivery: Delivery, on_loss: Callable[[], object]) -> None:
        self.client = client
        self.delivery = delivery
        self.lost = False
        self._on_loss = on_loss
        self._turn = asyncio.Lock()

    def lose(self) -> None:
        if not self.lost:
            self.lost = True
            self._on_loss()

    async def report(self, **report: Any) -> None:
        """Send one report after those before it. No timeout: a lease ends with its connection."""
        async with self._turn:
            if self.lost:
                raise LeaseLost(f"attempt {self.delivery.attempt} no longer holds {self.delivery.task_id}")
            try:
                await self._send(report)
            except LeaseLost:
                self.lose()
                raise

    async def release(self) -> None:
        """Hand the task back, even though the handler has been told that it is lost."""
        await self._send({"release": True})

    async def _send(self, report: dict[str, Any]) -> None:
        request = pb.ReportTaskRequest(task_id=self.delivery.task_id, attempt=self.delivery.attempt, **report)
        # The attempt number already stops a repeat of a last report, and a key costs the broker a row.
        is_fenced = bool(self.client._session.target.key) and "complete" in report
        await self.client._call(_COMPLETE if is_fenced else _REPORT, request, math.inf)
