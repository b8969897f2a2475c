"""Carries one request at a time to a server, and hands over what the server says meanwhile."""

import asyncio
import contextlib
import itertools
from collections.abc import Coroutine, Mapping
from typing import Any

from mcp_types import METHOD_NOT_FOUND

from waypost_broker.background import Background
from waypost_broker.outbound.mcp.failures import Delivery, Dropped, NoAnswer, RpcError
from waypost_broker.outbound.mcp.wire import Wire, is_error
from waypost_broker.tools.upstream import Json, Link, Notify

SESSION_HEADER = "mcp-session-id"

_NOTIFICATIONS = ("notifications/progress", "notifications/message")
_INBOX_MESSAGES = 16
# A stream that is read to its end leaves its connection fit for the next request.
_DRAIN_SECONDS = 1.0
_COURTESY_SECONDS = 5.0
_RESUME_SECONDS = (0.05, 1.0)
"""The least wait before a broken stream is resumed, and the wait if the server names none."""

Inbox = asyncio.Queue[Json | Exception]
_ids = itertools.count(1)


class Channel:
    """As it stands, it is all that the current revision needs. `Session` adds what the older ones do."""

    def __init__(self, wire: Wire, background: Background, link: Link, headers: Mapping[str, str]) -> None:
        self.link = link
        self._wire = wire
        self._background = background
        self._url = link.url
        self._headers = dict(headers)
        self._request: Json | None = None
        """The one that waits for its response."""
        self._inbox = Inbox(_INBOX_MESSAGES)
        self._reading: asyncio.Task[None] | None = None

    def send(self, method: str, params: Json, delivery: Delivery | None = None) -> None:
        self._request = {"jsonrpc": "2.0", "id": next(_ids), "method": method, "params": params}
        self._inbox = Inbox(_INBOX_MESSAGES)
        self._reading = self._spawn_reader(self._post(self._request, self._inbox, delivery))

    async def call(
        self, method: str, params: Json, delivery: Delivery | None = None, notify: Notify | None = None
    ) -> Json:
        """The result of a request during which the server may ask nothing."""
        self.send(method, params, delivery)
        try:
            while "method" in (message := await self.receive(notify)):
                await self.decline(message)
        finally:
            self.abandon()
        return dict(message["result"])

    async def receive(self, notify: Notify | None) -> Json:
        """The next request of the server's, or else the response. Raises RpcError and NoAnswer."""
        while True:
            message = await self._inbox.get()
            if isinstance(message, Exception):
                raise message
            if "method" not in message:
                return self._response(message)
            if "id" in message:
                return message
            if notify and message["method"] in _NOTIFICATIONS and isinstance(message.get("params"), dict):
                await notify({"method": message["method"], "params": message["params"]})

    async def tell(self, message: Json) -> None:
        """Sends a notification or a response."""
        async with self._wire.open(
            "POST", self._url, self.link, self._headers, {"jsonrpc": "2.0", **message}
        ) as reply:
            await reply.content.readany()

    async def decline(self, request: Json) -> None:
        if request["method"] == "ping":
            await self.tell({"id": request["id"], "result": {}})
        else:
            error = {"code": METHOD_NOT_FOUND, "message": "The client cannot answer this now."}
            await self.tell({"id": request["id"], "error": error})

    def abandon(self) -> None:
        """Closes an unanswered request's stream, which on the current revision cancels it."""
        if self._request and self._reading:
            self._reading.cancel()
        self._request = None

    def _response(self, message: Json) -> Json:
        self._request = None
        if self._reading and not self._reading.done():
            asyncio.get_running_loop().call_later(_DRAIN_SECONDS, self._reading.cancel)
        if is_error(message):
            raise RpcError(message["error"])
        if not isinstance(message.get("result"), dict):
            raise NoAnswer("answered with neither a result nor an error")
        return message

    def _spawn_reader(self, reading: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self._background.spawn(_reporting(reading, self._inbox))
        # If it is cancelled before it has started, nothing else would.
        task.add_done_callback(lambda _: reading.close())
        return task

    async def _post(self, request: Json, inbox: Inbox, delivery: Delivery | None) -> None:
        reader, answered = self._wire.event_reader(), False
        opening = self._wire.open("POST", self._url, self.link, self._headers, request, delivery)
        while True:
            try:
                async with opening as reply:
                    if request["method"] == "initialize" and SESSION_HEADER in reply.headers:
                        self._headers[SESSION_HEADER] = reply.headers[SESSION_HEADER]
                    async for message in self._wire.messages(reply, self.link, reader):
                        if not answered and is_about(message, request):
                            answered = "method" not in message
                            await inbox.put(message)
            except Dropped:
                if not reader.last_id:
                    raise
            if answered:
                return
            if not (reader.last_id.isprintable() and reader.last_id and SESSION_HEADER in self._headers):
                raise Dropped("ended its reply before it had answered")
            # An older server may close the stream of a long request, and have the client ask for the rest.
            await asyncio.sleep(max(_RESUME_SECONDS[0], reader.retry_seconds or _RESUME_SECONDS[1]))
            headers = self._headers | {"last-event-id": reader.last_id}
            opening = self._wire.open("GET", self._url, self.link, headers)
            reader.restart()


def is_about(message: Json, request: Json) -> bool:
    """A server that could not read a request's id answers with none."""
    return "method" in message or message.get("id") in (request["id"], None)


async def as_a_courtesy(sending: Coroutine[Any, Any, None]) -> None:
    with contextlib.suppress(NoAnswer, RpcError, TimeoutError):
        async with asyncio.timeout(_COURTESY_SECONDS):
            await sending


async def _reporting(reading: Coroutine[Any, Any, None], inbox: Inbox) -> None:
    try:
        await reading
    except Exception as error:
        await inbox.put(error)
