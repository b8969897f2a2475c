"""Sends a streaming RPC as server-sent events."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable

from google.protobuf.message import Message
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from waypost.errors import Unavailable, WaypostError
from waypost_broker import protojson

EVENT_STREAM = "text/event-stream"
STOPPING = "waypost.stopping"
"""The scope key of an asyncio.Event that the server sets when streams should end."""


class EventStream(Response):
    def __init__(
        self,
        items: AsyncGenerator[Message, None],
        id_field: str,
        keepalive_seconds: float,
        refusal: Callable[[Exception], WaypostError],
    ) -> None:
        self.media_type = EVENT_STREAM
        self.init_headers({"Cache-Control": "no-cache", "X-Accel-Buffering": "no"})
        self._items = items
        self._id_field = id_field
        self._keepalive_seconds = keepalive_seconds
        self._refusal = refusal
        self._written_at = time.monotonic()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            error = await self._relay_until_over(scope[STOPPING], receive, send)
        finally:
            await self._items.aclose()
        last = b"event: error\ndata: %b\n\n" % protojson.encode_refusal(error) if error else b""
        await send({"type": "http.response.body", "body": last})

    async def _relay_until_over(
        self, stopping: asyncio.Event, receive: Receive, send: Send
    ) -> WaypostError | None:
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
                return self._refusal(Unavailable("The broker is stopping. Resume with Last-Event-ID."))
            return None
        finally:
            for ending in endings:
                ending.cancel()
            await asyncio.wait(endings)

    async def _relay(self, send: Send) -> WaypostError | None:
        try:
            async for item in self._items:
                event_id = str(getattr(item, self._id_field)).encode()
                await self._write(send, b"id: %b\ndata: %b\n\n" % (event_id, protojson.encode_line(item)))
        except Exception as fault:
            return self._refusal(fault)
        return None

    async def _write(self, send: Send, chunk: bytes) -> None:
        await send({"type": "http.response.body", "body": chunk, "more_body": True})
        self._written_at = time.monotonic()
