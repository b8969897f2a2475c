"""One delivery to an agent that the broker calls, and the reports that it makes in that agent's name."""

import asyncio
import contextlib
import time
from collections.abc import Iterator
from typing import Any

from google.protobuf.message import Message as Protobuf

from waypost.v1.messages_pb2 import ROLE_AGENT, ROLE_USER, Message
from waypost.v1.session_pb2 import Delivery
from waypost.v1.tasks_pb2 import ReportTaskRequest
from waypost_broker.artifacts.inlining import Inliner
from waypost_broker.dispatch.reports import TaskReports
from waypost_broker.gate.call import AGENT, Arrival, Call, Caller
from waypost_broker.jwts.issuer import Holder, Issuer, needs_token
from waypost_broker.outbound.target import Target
from waypost_broker.store.patience import patiently
from waypost_broker.store.store import Store


class Attempt:
    def __init__(
        self,
        store: Store,
        reports: TaskReports,
        inliner: Inliner,
        issuer: Issuer,
        target: Target,
        delivery: Delivery,
    ) -> None:
        self.target = target
        self.delivery = delivery
        self.over = asyncio.Event()
        """Set once this node has stored the attempt's end, whoever asked for it."""
        self.work: asyncio.Task[None] | None = None
        self._store = store
        self._reports = reports
        self._inliner = inliner
        self._issuer = issuer
        self._token, self._renew_at = "", 0.0
        self._holds = 0
        self._recalled = False

    @property
    def turn(self) -> int:
        """Counts from 1, and rises with each answer."""
        return 1 + sum(message.role == ROLE_AGENT for message in self.delivery.messages)

    @property
    def opening(self) -> Message | None:
        """The message that the task was submitted with, if any."""
        messages = self.delivery.messages
        return messages[0] if messages and messages[0].role == ROLE_USER else None

    @property
    def has_data(self) -> bool:
        return bool(self.delivery.context_id) or self.delivery.input != b"null"

    async def fill(self, content: Protobuf) -> None:
        """Put back the content of the task's stored parts, which the agent has no way to ask for."""
        reader = Caller(self.target.agent.tenant, self.target.agent.agent_type, AGENT)
        await patiently(lambda: self._inliner.fill(content, reader, self.delivery.task_id))

    async def token_header(self) -> dict[str, str]:
        """For each request, because an attempt can outlast a token."""
        if not needs_token(self.delivery):
            return {}
        if self._renew_at <= time.monotonic():
            await self._issuer.load()
            holder = Holder(self.target.agent.tenant, tuple(self.delivery.scopes))
            self._token = self._issuer.task_token(self.delivery, holder).token
            self._renew_at = time.monotonic() + self._issuer.settings.task_token_seconds / 2
        return {"X-Task-Token": self._token}

    def recall(self) -> None:
        self._recalled = True
        if self.work and not self._holds:
            self.work.cancel()

    @contextlib.contextmanager
    def uninterrupted(self) -> Iterator[None]:
        """A recall waits for the block to end."""
        self._holds += 1
        try:
            yield
        finally:
            self._holds -= 1
            if self._recalled:
                self.recall()

    async def report(self, **report: Any) -> None:
        """Takes one field of ReportTaskRequest. Raises the broker's refusal."""
        request = ReportTaskRequest(task_id=self.delivery.task_id, attempt=self.delivery.attempt, **report)
        agent = self.target.agent
        caller = Caller(agent.tenant, agent.agent_type, AGENT)
        call = Call(self._store, caller, Arrival("stand-in", self.delivery.trace_id, 0), queued=True)
        with self.uninterrupted():
            await patiently(lambda: self._reports.report_task(call, request, standing_in=True))
