"""One authenticated A2A request to one agent, and its way to the gate."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

from waypost.errors import NotFound
from waypost.v1 import tasks_pb2 as pb
from waypost_broker import checks
from waypost_broker.a2a.cards import Cards
from waypost_broker.a2a.tasks import TaskWriter
from waypost_broker.a2a.versions import LEGACY
from waypost_broker.api import BY_REQUEST
from waypost_broker.artifacts.inlining import Inliner
from waypost_broker.edges.a2a.errors import TaskNotFound, recast
from waypost_broker.edges.a2a.parameters import Parameters
from waypost_broker.gate.call import Arrival, Proof
from waypost_broker.gate.gate import Gate
from waypost_broker.store.rows import AgentRow


@dataclass(slots=True)
class Exchange:
    """It makes one change at most, because the request's nonce is stored with that change."""

    gate: Gate
    cards: Cards
    inliner: Inliner
    proof: Proof
    arrival: Arrival
    agent: AgentRow
    parameters: Parameters
    packed: bool

    @property
    def is_legacy(self) -> bool:
        return self.parameters.version == LEGACY

    def writer(self) -> TaskWriter:
        return TaskWriter(packed=self.packed, extended=self.parameters.extended)

    async def call(self, request: Any) -> Any:
        method = BY_REQUEST[type(request)]
        if method.mutates:
            request.idempotency_key = self.parameters.idempotency_key
        return await self.gate.call(method, request, self.proof, self.arrival)

    async def watch(self, task_id: str, after: int) -> AsyncGenerator[pb.TaskEvent, None]:
        request = pb.WatchTaskRequest(task_id=task_id, after=after)
        return self._filled(
            await self.gate.open_stream(BY_REQUEST[type(request)], request, self.proof, self.arrival)
        )

    async def _filled(self, events: AsyncGenerator[pb.TaskEvent, None]) -> AsyncGenerator[pb.TaskEvent, None]:
        async with aclosing(events):
            async for event in events:
                await self.inliner.fill(event, self.proof.caller, event.task_id)
                yield event

    async def task(self, task_id: str, as_of_event: int = 0, wait_seconds: float = 0) -> pb.Task:
        """Another agent's task is not there, as on a server of its own."""
        checks.text(checks.required(task_id, "id"), "id", 255)
        try:
            task: pb.Task = await self.call(
                pb.GetTaskRequest(task_id=task_id, as_of_event=as_of_event, wait_seconds=wait_seconds)
            )
        except NotFound as error:
            raise recast(error, TaskNotFound) from None
        if task.agent_type != self.agent.agent_type:
            raise TaskNotFound(f"{self.agent.agent_type} has no task {checks.quoted(task_id)}.")
        await self.inliner.fill(task, self.proof.caller, task_id)
        return task
