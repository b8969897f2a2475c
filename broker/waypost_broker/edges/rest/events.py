"""Sends a streaming RPC as server-sent events."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable
from typing import Any

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from waypost.errors import Unavailable

EVENT_STREAM = "text/event-stream"
STOPPING = "waypost.stopping"
"""The scope key of an asyncio.Event that the server sets when streams should end."""


class EventStream(Response):
    def __init__(
        self,
        items: AsyncGenerator[Any, None],
        frame: Callable[[Any], bytes],
        refusal_frame: Callable[[Exception], bytes],
        keepalive_seconds: float,
    ) -> None:
        self.media_type = EVENT_STREAM
        self.init_headers({"Cache-Control": "no-cache", "X-Accel-Buffering": "no"})
        self._items = items
        self._frame = frame
        self._keepalive_seconds = keepalive_seconds
        self._refusal_frame = refusal_frame
        self._written_at = time.monotonic()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            last = await self._relay_until_over(scope[STOPPING], receive, send)
        finally:
            await self._items.aclose()
        await send({"type": "http.response.body", "body": last})

    async def _relay_until_over(self, stopping: asyncio.Event, receive: Receive, send: Send) -> bytes:
        relay = asyncio.create_task(self._relay(send))
        # The body has been read, so the only message still to come is the disconnect.
        disconnect = asyncio.ensure_future(receive())
        stop = asyncio.create_task(stopping.wait())
        endings = (relay, disconnect, stop)
        try:
            while not any(ending.done() for ending in endings):
                quiet_for = time.monotonic() - self._written_at
                if quiet_for >= self._keepalive_seconds:
                    await self._write(send, b": keep-alive\n\n")
                else:
                    wait = self._keepalive_seconds - quiet_for
                    await asyncio.wait(endings, timeout=wait, return_when=asyncio.FIRST_COMPLETED)
            if relay.done():
                return relay.result()
            if stop.done():
                return self._refusal_frame(Unavailable("The broker is stopping. Resume with Last-Event-ID."))
            return b""
        finally:
            for ending in endings:
                ending.cancel()
            await asyncio.wait(endings)

    async def _relay(self, send: Send) -> bytes:
        try:
            async for item in self._items:
                await self._write(send, self._frame(item))
        except Exception as fault:
            return self._refusal_frame(fault)
        return b""

    async def _write(self, send: Send, chunk: bytes) -> None:
        await send({"type": "http.response.body", "body": chunk, "more_body": True})
        self._written_at = time.monotonic()
