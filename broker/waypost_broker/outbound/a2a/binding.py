"""What the three bindings have in common."""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from typing import Any, Literal, Protocol, TypeVar

from a2a.types import a2a_pb2 as a2a

from waypost.errors import TooLarge
from waypost_broker.config import Limits
from waypost_broker.outbound.target import CallFailed

T = TypeVar("T")

Operation = Literal["send", "stream", "get", "subscribe", "cancel"]
STREAMING = ("stream", "subscribe")


class NotFound(CallFailed):
    """The server has no such task, or no such route."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause, permanent=True)


class Binding(Protocol):
    packed: bool
    """As for ContentWriter."""

    def call(
        self, operation: Operation, request: Any, headers: Mapping[str, str]
    ) -> AsyncGenerator[a2a.StreamResponse, None]:
        """The replies to a 1.0 request, each of them `timely`. Raises CallFailed or TooLarge."""

    async def close(self) -> None: ...


async def timely(replies: AsyncGenerator[T, None], seconds: float) -> AsyncGenerator[T, None]:
    """Bounds the wait for each reply, and not the time that the broker then spends on it."""
    async with aclosing(replies):
        while True:
            try:
                async with asyncio.timeout(seconds):
                    reply = await anext(replies)
            except StopAsyncIteration:
                return
            except TimeoutError:
                raise CallFailed(f"The endpoint did not answer within {seconds:g} s.") from None
            yield reply


def garbage(problem: object) -> CallFailed:
    return CallFailed(f"The endpoint's reply is not A2A: {' '.join(str(problem).split())}")


def oversized(limits: Limits) -> TooLarge:
    return TooLarge(f"It is over {limits.task_bytes} bytes.", limit="task_bytes", maximum=limits.task_bytes)


def as_update(reply: a2a.Task | a2a.SendMessageResponse | a2a.StreamResponse) -> a2a.StreamResponse:
    if isinstance(reply, a2a.Task):
        return a2a.StreamResponse(task=reply)
    if isinstance(reply, a2a.StreamResponse):
        return reply
    if reply.HasField("message"):
        return a2a.StreamResponse(message=reply.message)
    return a2a.StreamResponse(task=reply.task)
