"""A2A over HTTP. The SDK's transports would read a reply of any size, and round large integers."""

import asyncio
import functools
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from typing import Any

from a2a.types import a2a_pb2 as a2a
from google.protobuf import json_format, message
from msgspec.structs import replace

from waypost.errors import InvalidRequest, MalformedInput, TooLarge
from waypost_broker import payloads
from waypost_broker.a2a import json_form
from waypost_broker.net import sse
from waypost_broker.net.http import HttpClient, NoReply, read_body
from waypost_broker.outbound.a2a.binding import STREAMING, NotFound, Operation, garbage, oversized, timely
from waypost_broker.outbound.a2a.dialects import Dialect
from waypost_broker.outbound.a2a.share import Share
from waypost_broker.outbound.target import CallFailed, Target

_EVENT_STREAM = "text/event-stream"
_INLINE_BYTES = 2**15
_PIECE_BYTES = 2**14
_MAX_BRACKETS = 1_000_000
_TASK_NOT_FOUND = -32001
# JSON-RPC's codes for a request that is wrong, and A2A's for one that the server will not serve.
_REFUSALS = (-32700, -32600, -32601, -32602, -32002, -32003, -32004, -32005, -32008, -32009)
_UNREADABLE = (ValueError, TypeError, OverflowError, RecursionError, json_format.Error, message.Error)


class HttpBinding:
    packed = True

    def __init__(self, client: HttpClient, target: Target, dialect: Dialect, share: Share) -> None:
        self._client = client
        self._target = target
        self._dialect = dialect
        self._share = share
        self._limits = target.config.limits

    async def call(
        self, operation: Operation, request: Any, headers: Mapping[str, str]
    ) -> AsyncGenerator[a2a.StreamResponse, None]:
        try:
            async with aclosing(
                timely(self._documents(operation, request, headers), self._target.seconds)
            ) as documents:
                async for document in documents:
                    read = functools.partial(self._read, operation, document)
                    yield await self._share.run(read, is_long=len(document) > _INLINE_BYTES)
        except NoReply as error:
            raise CallFailed(str(error)) from None
        except sse.EventTooLarge:
            raise oversized(self._limits) from None

    async def close(self) -> None:
        """The client is shared."""

    async def _documents(
        self, operation: Operation, request: Any, given: Mapping[str, str]
    ) -> AsyncGenerator[bytes, None]:
        target, max_bytes = self._target, self._limits.task_bytes
        verb, url, plain = self._dialect.write(target.agent.endpoint, operation, request)
        headers = {
            "A2A-Version": target.agent.protocol_version,
            **given,
            "Accept": _EVENT_STREAM if operation in STREAMING else "application/json",
        }
        if plain is not None:
            headers["Content-Type"] = "application/json"
        body = b"" if plain is None else payloads.encode(plain)
        async with self._client.open(
            verb, url, headers, body, allow_private=target.allows_private, seconds=None
        ) as reply:
            if not 200 <= reply.status < 300:
                failure = target.bad_status(reply.status, await read_body(reply, 2**14))
                raise NotFound(str(failure)) if reply.status == 404 else failure
            if reply.content_type == _EVENT_STREAM:
                events = sse.EventReader(max_bytes)
                async for piece in reply.content.iter_chunked(_PIECE_BYTES):
                    for data in await self._share.run(functools.partial(events.feed, piece)):
                        yield data
                    await asyncio.sleep(0)
                return
            if len(document := await read_body(reply, max_bytes)) > max_bytes:
                raise oversized(self._limits)
        yield document

    def _read(self, operation: Operation, document: bytes) -> a2a.StreamResponse:
        # The decoder holds the GIL throughout, and would take seconds and a gigabyte over a reply of `[],`.
        if document.count(b"[") + document.count(b"{") > _MAX_BRACKETS:
            message = f"It has over {_MAX_BRACKETS} opening brackets."
            raise TooLarge(message, limit="a2a_brackets", maximum=_MAX_BRACKETS)
        try:
            reply = json_form.load(document, replace(self._limits, document_bytes=self._limits.task_bytes))
            if not isinstance(reply, dict):
                raise garbage("it is not a JSON object.")
            if error := reply.get("error"):
                raise _failure(error if isinstance(error, dict) else {"message": error})
            return self._dialect.read(operation, reply)
        except (InvalidRequest, MalformedInput) as refusal:
            raise garbage(refusal.message) from None
        except _UNREADABLE as problem:
            raise garbage(problem) from None


def _failure(error: dict[str, Any]) -> CallFailed:
    """Of JSON-RPC's error, or of the one that ends an HTTP+JSON stream."""
    code = error.get("code")
    cause = f"The endpoint answered with error {code}: {error.get('message')}"
    if code in (_TASK_NOT_FOUND, 404):
        return NotFound(cause)
    return CallFailed(cause, permanent=code in _REFUSALS)
