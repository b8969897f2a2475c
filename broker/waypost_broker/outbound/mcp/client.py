"""Finds out which revision a server speaks, and finds out again when the server has changed."""

import re
from dataclasses import dataclass

from mcp_types import CONNECTION_CLOSED, UNSUPPORTED_PROTOCOL_VERSION

from waypost_broker.background import Background
from waypost_broker.cache import BoundedCache
from waypost_broker.config import Tools
from waypost_broker.outbound.mcp.current import CurrentServer
from waypost_broker.outbound.mcp.failures import (
    BadStatus,
    Delivery,
    Dropped,
    HandshakeRefused,
    NoAnswer,
    Refused,
    RpcError,
)
from waypost_broker.outbound.mcp.older import OlderServers, is_from_older_client, is_parked
from waypost_broker.outbound.mcp.sessions import Session, SseSession
from waypost_broker.outbound.mcp.wire import Wire
from waypost_broker.tools.upstream import Json, Link, Notify

_REMEMBERED_SERVERS = 10_000
_LEAVE_SECONDS = 1.0
_SAYS_NOTHING_OF_THE_REVISION = (429, 502, 503, 504)
# Older servers have no code for this, and many send it with HTTP 400 in place of 404.
_STALE = re.compile(r"session id|session not found|not initialized|protocol version", re.IGNORECASE)


@dataclass(eq=False)
class _Older:
    """Its sessions are forgotten with it: a server that has lost one has usually lost them all."""

    kind: type[Session]
    can_ask: bool = False
    """A server that keeps no session has nowhere to take the answer to a question."""


@dataclass(eq=False)
class _Current:
    server: CurrentServer
    older: _Older | None = None
    """The same server on an older revision, once that has been tried."""


class McpClient:
    def __init__(self, config: Tools) -> None:
        self._wire = Wire(config.reply_bytes)
        self._background = Background()
        self._older = OlderServers(self._wire, self._background, config)
        self._known: BoundedCache[tuple[str, str, str], _Current | _Older] = BoundedCache(_REMEMBERED_SERVERS)

    async def request(
        self, link: Link, method: str, params: Json, delivery: Delivery, notify: Notify | None
    ) -> Json:
        """Raises NoAnswer and RpcError. The caller bounds the time."""
        try:
            if is_parked(params):
                return await self._older.resume(link, method, params, delivery, notify)
            return await self._request(link, method, params, delivery, notify)
        except RpcError as error:
            # The official servers say this of the requests that they cut short when they stop.
            if (error.code, str(error)) == (CONNECTION_CLOSED, "Connection closed"):
                raise NoAnswer("stopped before it had answered") from None
            raise

    async def close(self) -> None:
        self._older.close()
        await self._background.close(_LEAVE_SECONDS)
        await self._wire.close()

    async def _request(
        self, link: Link, method: str, params: Json, delivery: Delivery, notify: Notify | None
    ) -> Json:
        key = link.tenant, link.server, link.url

        async def send(server: _Current | _Older) -> Json:
            if isinstance(server, _Current):
                if not (is_from_older_client(params) and (older := await self._as_older(link, server))):
                    return await server.server.request(link, method, params, delivery, notify)
                server = older
            return await self._older.request(server.kind, server, link, method, params, delivery, notify)

        if known := self._known.get(key):
            try:
                return await send(known)
            except (Refused, Dropped, RpcError) as error:
                if not _may_send_again(error, method, delivery):
                    raise
        if not (server := self._known.get(key)) or server is known:
            server = await self._identify(link)
            self._known.put(key, server)
        return await send(server)

    async def _identify(self, link: Link) -> _Current | _Older:
        current = CurrentServer(self._wire, self._background)
        try:
            if await current.is_spoken(link):
                return _Current(current)
        except RpcError:
            pass
        except (Refused, BadStatus) as refusal:
            # Older servers refuse a request that comes before `initialize` with any status, such as 422.
            if refusal.status in _SAYS_NOTHING_OF_THE_REVISION:
                raise
        try:
            return await self._greet(link, Session)
        except Refused as refusal:
            if not refusal.may_be_stale:
                raise
            try:
                return await self._greet(link, SseSession)
            except Refused:
                hint = "Give the URL of its MCP endpoint, which usually ends in /mcp"
                raise (refusal if refusal.status == 400 else NoAnswer(f"{refusal}. {hint}")) from None

    async def _greet(self, link: Link, kind: type[Session]) -> _Older:
        server = _Older(kind)
        server.can_ask = await self._older.greet(kind, server, link)
        return server

    async def _as_older(self, link: Link, server: _Current) -> _Older | None:
        """Where a server speaks both, many of its tools ask their questions only in the older way."""
        if not server.older:
            try:
                server.older = await self._greet(link, Session)
            except (Refused, HandshakeRefused) as refusal:
                if isinstance(refusal, Refused) and not refusal.may_be_stale:
                    raise
                server.older = _Older(Session)
        return server.older if server.older.can_ask else None


def _may_send_again(error: Exception, method: str, delivery: Delivery) -> bool:
    if delivery.possible and method == "tools/call":
        return False
    if isinstance(error, RpcError):
        is_stale = error.code == UNSUPPORTED_PROTOCOL_VERSION or bool(_STALE.search(str(error)))
        return is_stale and not delivery.possible
    return not isinstance(error, Refused) or error.may_be_stale
