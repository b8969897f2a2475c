"""JSON-RPC over HTTP: pooled, bounded, following no redirect, and knowing whether a request left.

The library's own client reads a reply of any size, follows redirects, and reports a request that never left
in the same way as one whose reply was lost.
"""

import contextlib
from collections.abc import AsyncIterator, Mapping
from types import SimpleNamespace
from typing import Any

import aiohttp
import msgspec
from mcp.shared.inbound import encode_header_value

from waypost._version import __version__
from waypost_broker.net.addresses import PrivateAddress, is_public
from waypost_broker.net.connector import connector, why_unreachable
from waypost_broker.net.http import read_body
from waypost_broker.net.sse import EventReader, EventTooLarge
from waypost_broker.outbound.mcp.failures import (
    BadStatus,
    Delivery,
    Dropped,
    NoAnswer,
    Refused,
    RpcError,
    Unusable,
)
from waypost_broker.outbound.mcp.scrubbing import without_credential
from waypost_broker.tools.upstream import Json, Link

EVENT_STREAM = "text/event-stream"

# Servers keep a stream alive with events of other kinds, such as `ping`.
_EVENT_KINDS = (b"message", b"endpoint")

# A call that meets a connection just as its server closes it has an unknown outcome. So we close first:
# gunicorn waits 2 s, and uvicorn, Node and Apache wait 5 s.
_IDLE_CONNECTION_SECONDS = 1.5
# Not 302, 303, 408, 409 or any 5xx: a proxy or a handler may send those after the work was done.
_NOT_HANDLED = frozenset(
    {301, 307, 308, 400, 401, 403, 404, 405, 406, 407, 411, 413, 414, 415, 421, 429, 431}
)
_HEADERS = {
    "accept": f"application/json, {EVENT_STREAM}",
    "content-type": "application/json",
    "user-agent": f"waypost/{__version__}",
}


class Wire:
    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        tracing = aiohttp.TraceConfig()
        tracing.on_request_headers_sent.append(_note_delivery)
        self._http = {
            public_only: aiohttp.ClientSession(
                connector=connector(is_public if public_only else None, _IDLE_CONNECTION_SECONDS),
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(),
                trace_configs=[tracing],
            )
            for public_only in (False, True)
        }

    @contextlib.asynccontextmanager
    async def open(
        self,
        verb: str,
        url: str,
        link: Link,
        headers: Mapping[str, str],
        message: Json | None = None,
        delivery: Delivery | None = None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A successful reply with its body unread. The caller bounds every wait."""
        headers = {name: encode_header_value(value) for name, value in link.headers.items()} | dict(headers)
        if link.credential:
            name, value = link.credential
            if not value.strip().isprintable():
                raise Unusable("cannot be sent its secret, which has a character that no header may hold")
            headers[name] = value.strip()
        if delivery and delivery.clearance and not await delivery.clearance():
            raise Unusable("was not sent the request, which had been stopped")
        try:
            async with self._http[link.public_only].request(
                verb,
                url,
                headers=_HEADERS | headers,
                data=msgspec.json.encode(message) if message else None,
                allow_redirects=False,
                trace_request_ctx=delivery,
            ) as reply:
                if reply.status >= 300:
                    if delivery and reply.status in _NOT_HANDLED:
                        delivery.possible = False
                    raise await self._refusal(reply, link, message)
                yield reply
        except aiohttp.ClientConnectorError as error:
            hint = ", and the tenant has no `private_network`" * isinstance(error.os_error, PrivateAddress)
            raise NoAnswer(f"cannot be reached: {why_unreachable(error)}{hint}") from None
        except (aiohttp.ClientError, OSError):
            raise Dropped("closed the connection before it had answered") from None

    async def messages(
        self, reply: aiohttp.ClientResponse, link: Link, reader: EventReader | None = None
    ) -> AsyncIterator[Json]:
        if reply.content_type == EVENT_STREAM:
            async for data in self.events(reply, reader or self.event_reader()):
                yield decode(data, link)
        elif len(body := await read_body(reply, self._max_bytes)) > self._max_bytes:
            raise self._too_large()
        elif body:
            yield decode(body, link)

    def event_reader(self) -> EventReader:
        return EventReader(self._max_bytes, _EVENT_KINDS)

    async def events(self, reply: aiohttp.ClientResponse, reader: EventReader) -> AsyncIterator[bytes]:
        try:
            while piece := await reply.content.readany():
                for data in reader.feed(piece):
                    yield data
        except EventTooLarge:
            raise self._too_large() from None

    async def close(self) -> None:
        for http in self._http.values():
            await http.close()

    async def _refusal(self, reply: aiohttp.ClientResponse, link: Link, request: Json | None) -> Exception:
        if reply.status not in _NOT_HANDLED:
            return BadStatus(reply.status)
        if reply.status in (400, 404) and request and "id" in request:
            with contextlib.suppress(NoAnswer):
                answer = decode(await read_body(reply, self._max_bytes), link)
                if answer.get("id") == request["id"] and is_error(answer):
                    return RpcError(answer["error"])
        return Refused(reply.status)

    def _too_large(self) -> Unusable:
        return Unusable(f"sent a message of over {self._max_bytes} bytes (tools.reply_bytes)")


def decode(data: bytes, link: Link) -> Json:
    try:
        return without_credential(msgspec.json.decode(data, type=dict), link)
    except (ValueError, RecursionError):
        raise NoAnswer("answered with something that is not JSON-RPC") from None


def is_error(message: Json) -> bool:
    return isinstance(error := message.get("error"), dict) and isinstance(error.get("code"), int)


async def _note_delivery(_session: Any, context: SimpleNamespace, _headers: Any) -> None:
    if context.trace_request_ctx:
        context.trace_request_ctx.possible = True
