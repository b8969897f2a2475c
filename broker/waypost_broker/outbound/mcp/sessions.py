"""Sessions with servers on the revisions that have a handshake."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Hashable
from urllib.parse import urljoin

from mcp.shared.inbound import MCP_PROTOCOL_VERSION_HEADER
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS, LATEST_HANDSHAKE_VERSION

from waypost._version import __version__
from waypost_broker.net.addresses import origin
from waypost_broker.outbound.mcp.channel import SESSION_HEADER, Channel, Inbox, as_a_courtesy, is_about
from waypost_broker.outbound.mcp.failures import Delivery, Dropped, NoAnswer, RpcError
from waypost_broker.outbound.mcp.wire import EVENT_STREAM, decode
from waypost_broker.tools.upstream import Json

CLIENT_INFO = {"name": "waypost", "version": __version__}

# Some servers send a stream's headers only with its first event.
_LISTEN_SECONDS = 0.5


class Session(Channel):
    """It serves one request at a time, so whatever the server says in it is about that request."""

    _listening: asyncio.Task[None] | None = None
    is_broken = False
    key: Hashable
    """Requests with the same key may take turns on it."""
    question: Json
    """The server's request that it is parked on."""

    @property
    def has_id(self) -> bool:
        return SESSION_HEADER in self._headers

    async def open(self, capabilities: Json, log_level: str | None) -> None:
        offer = {
            "protocolVersion": LATEST_HANDSHAKE_VERSION,
            "capabilities": capabilities,
            "clientInfo": CLIENT_INFO,
        }
        result = await self.call("initialize", offer)
        if result.get("protocolVersion") not in HANDSHAKE_PROTOCOL_VERSIONS:
            raise NoAnswer("speaks a revision of MCP that the broker does not know")
        self._headers[MCP_PROTOCOL_VERSION_HEADER] = result["protocolVersion"]
        await self.tell({"method": "notifications/initialized"})
        if log_level:
            with contextlib.suppress(RpcError):
                await self.call("logging/setLevel", {"level": log_level})
        # Many servers ask and log on the session's own stream, not on the request's.
        if (capabilities or log_level) and self.has_id:
            listening = asyncio.Event()
            self._listening = self._background.spawn(self._listen(listening))
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(listening.wait(), _LISTEN_SECONDS)

    def close(self) -> None:
        unanswered = self._request
        self.abandon()
        self._background.spawn(as_a_courtesy(self._take_leave(unanswered)))

    async def _take_leave(self, unanswered: Json | None) -> None:
        try:
            if unanswered:
                await self.tell(
                    {"method": "notifications/cancelled", "params": {"requestId": unanswered["id"]}}
                )
        finally:
            if self._listening:
                self._listening.cancel()
        if self.has_id:
            async with self._wire.open("DELETE", self._url, self.link, self._headers):
                pass

    async def _listen(self, listening: asyncio.Event) -> None:
        """A server need not offer this stream."""
        with contextlib.suppress(NoAnswer):
            try:
                async with self._wire.open("GET", self._url, self.link, self._headers) as reply:
                    listening.set()
                    try:
                        await self._relay(self._wire.messages(reply, self.link))
                    finally:
                        self.is_broken = reply.content_type == EVENT_STREAM
            finally:
                listening.set()

    async def _relay(self, messages: AsyncIterator[Json]) -> None:
        async for message in messages:
            if not self._request:
                if "method" in message and "id" in message:
                    await self.decline(message)
            elif is_about(message, self._request):
                await self._hand_over(message)

    async def _hand_over(self, message: Json) -> None:
        """The wait is bounded, since nobody empties the inbox of a request that has ended."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._inbox.put(message), self.link.seconds)


class SseSession(Session):
    """The HTTP+SSE transport of 2024-11-05: one stream brings all messages, and says where ours go."""

    async def open(self, capabilities: Json, log_level: str | None) -> None:
        self._listening = self._background.spawn(self._listen_to_all())
        if isinstance(failure := await self._inbox.get(), Exception):
            raise failure
        await super().open(capabilities, log_level)

    async def _listen_to_all(self) -> None:
        failure: NoAnswer = Dropped("closed its stream before it had answered")
        try:
            async with self._wire.open("GET", self._url, self.link, {"accept": EVENT_STREAM}) as reply:
                if reply.content_type != EVENT_STREAM:
                    raise NoAnswer("does not speak MCP at this address")
                events = self._wire.events(reply, self._wire.event_reader())
                self._url = self._endpoint(await anext(events, b""))
                await self._inbox.put({})
                await self._relay(decode(data, self.link) async for data in events)
        except NoAnswer as error:
            failure = error
        self.is_broken = True
        await self._inbox.put(failure)

    def _endpoint(self, data: bytes) -> str:
        with contextlib.suppress(ValueError):
            url = urljoin(self.link.url, data.decode().strip())
            if origin(url) == origin(self.link.url):
                return url
        raise NoAnswer("asks for its messages at another origin, to which its credential must not go")

    async def _post(self, request: Json, inbox: Inbox, delivery: Delivery | None) -> None:
        if self.is_broken:
            raise Dropped("closed its stream")
        async with self._wire.open("POST", self._url, self.link, self._headers, request, delivery) as reply:
            await reply.content.readany()
