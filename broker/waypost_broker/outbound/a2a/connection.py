"""One A2A server, over whichever binding its card offers, with every wait bounded."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any

from a2a.types import a2a_pb2 as a2a

from waypost._tracing import headers_of
from waypost.errors import TooLarge
from waypost_broker.a2a.versions import CURRENT, extensions_header
from waypost_broker.lazy import load
from waypost_broker.net.http import HttpClient
from waypost_broker.outbound.a2a import dialects, interfaces
from waypost_broker.outbound.a2a.binding import STREAMING, Binding, Operation, garbage
from waypost_broker.outbound.a2a.http_binding import HttpBinding
from waypost_broker.outbound.a2a.share import Share
from waypost_broker.outbound.attempt import Attempt
from waypost_broker.outbound.target import Target


class Connection:
    def __init__(
        self,
        target: Target,
        card: a2a.AgentCard,
        binding: Binding,
        headers: dict[str, str],
        attempt: Attempt | None,
    ) -> None:
        agent = target.agent
        self.capabilities = card.capabilities
        self.packed = binding.packed
        self._target = target
        self._binding = binding
        self._headers = headers
        self._attempt = attempt
        self._streamed = 0
        self._tenant = next(
            interface.tenant
            for interface in interfaces.usable(card)
            if (interface.url, interface.protocol_binding) == (agent.endpoint, agent.binding)
        )

    def send(self, request: a2a.SendMessageRequest) -> AsyncGenerator[a2a.StreamResponse, None]:
        return self._updates("stream" if self.capabilities.streaming else "send", request)

    def subscribe(self, task_id: str) -> AsyncGenerator[a2a.StreamResponse, None]:
        return self._updates("subscribe", a2a.SubscribeToTaskRequest(id=task_id))

    async def get(self, task_id: str) -> a2a.Task:
        task = await self._task("get", a2a.GetTaskRequest(id=task_id, history_length=0))
        if task.id != task_id or not task.status.state:
            raise garbage("it is not the task that was asked for, or has no state.")
        return task

    async def cancel(self, task_id: str) -> None:
        await self._task("cancel", a2a.CancelTaskRequest(id=task_id))

    async def aclose(self) -> None:
        await self._binding.close()

    async def _task(self, operation: Operation, request: Any) -> a2a.Task:
        async with aclosing(self._updates(operation, request)) as updates:
            return (await anext(updates)).task

    async def _updates(self, operation: Operation, request: Any) -> AsyncGenerator[a2a.StreamResponse, None]:
        """At least one."""
        request.tenant = self._tenant
        headers = self._headers | (await self._attempt.token_header() if self._attempt else {})
        async with aclosing(self._binding.call(operation, request, headers)) as replies:
            if (update := await anext(replies, None)) is None:
                raise garbage("it is empty.")
            while update is not None:
                if not update.WhichOneof("payload"):
                    raise garbage("it holds no task, message or update.")
                self._count(operation)
                yield update
                # Replies that are already buffered would otherwise keep the loop from other agents.
                await asyncio.sleep(0)
                update = await anext(replies, None)

    def _count(self, operation: Operation) -> None:
        """Updates that say nothing new make no event, and so would meet no other limit."""
        self._streamed += operation in STREAMING
        if self._streamed > (maximum := self._target.config.limits.task_events):
            raise TooLarge(f"It has over {maximum} updates.", limit="task_events", maximum=maximum)


async def connect(
    client: HttpClient,
    target: Target,
    card: a2a.AgentCard,
    share: Share,
    extensions: Sequence[str] = (),
    attempt: Attempt | None = None,
) -> Connection:
    headers = target.authorization | (headers_of(attempt.delivery) if attempt else {})
    if extensions:
        headers[extensions_header(target.agent.protocol_version)] = ",".join(extensions)
    if target.agent.binding == interfaces.GRPC:
        binding = (await load("outbound.a2a.grpc_binding")).GrpcBinding(target)
    else:
        binding = HttpBinding(client, target, await _dialect(target), share)
    return Connection(target, card, binding, headers, attempt)


async def _dialect(target: Target) -> dialects.Dialect:
    is_rest = target.agent.binding == interfaces.REST
    if target.agent.protocol_version == CURRENT:
        return dialects.Rest() if is_rest else dialects.JsonRpc()
    legacy = await load("outbound.a2a.legacy_dialects")
    dialect: dialects.Dialect = legacy.LegacyRest() if is_rest else legacy.LegacyJsonRpc()
    return dialect
