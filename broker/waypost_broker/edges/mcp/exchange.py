"""One authenticated MCP request, and its way to the gate."""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from waypost.errors import WaypostError
from waypost.v1.errors_pb2 import Error
from waypost.v1.tasks_pb2 import TaskEvent, WatchTaskRequest
from waypost_broker.api import BY_REQUEST
from waypost_broker.gate.call import Arrival, Proof
from waypost_broker.gate.gate import Gate

EXCHANGE = "waypost.mcp"
"""The scope key of the request's Exchange."""

Json = dict[str, Any]


@dataclass(slots=True)
class Exchange:
    gate: Gate
    proof: Proof
    arrival: Arrival
    server: str
    """The one that the path names, if any."""
    headers: Mapping[str, str]
    body: bytes
    stopping: asyncio.Event

    @property
    def parent_task_id(self) -> str:
        return self.headers.get("x-parent-task-id", "")

    def full_name(self, name: str) -> str:
        return f"{self.server}__{name}" if self.server else name

    def shown_name(self, name: str) -> str:
        return name.removeprefix(f"{self.server}__") if self.server else name

    async def call(self, request: Any) -> Any:
        method, proof = BY_REQUEST[type(request)], self.proof
        response = await self.gate.call(method, request, proof, self.arrival)
        if method.mutates and proof.nonce:
            # It is stored with the first change, which a replay of the request would not get past.
            self.proof = msgspec.structs.replace(proof, nonce="")
        return response

    async def watch(self, task_id: str, after: int) -> AsyncGenerator[TaskEvent, None]:
        request = WatchTaskRequest(task_id=task_id, after=after)
        return await self.gate.open_stream(BY_REQUEST[WatchTaskRequest], request, self.proof, self.arrival)


def facts(error: WaypostError | Error) -> Json:
    details = (
        error.details if isinstance(error, WaypostError) else msgspec.json.decode(error.details or b"{}")
    )
    trace = {"trace_id": error.trace_id} if error.trace_id else {}
    return {"reason": error.reason, "message": error.message, "details": details, **trace}
