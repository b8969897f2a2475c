"""The library's server, with a handler for each operation and sessions for clients on older revisions."""

import asyncio
import functools
from collections.abc import Awaitable, Callable
from typing import Any

import mcp_types as types
from mcp import MCPError
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from starlette.types import Receive, Scope, Send

from waypost._version import __version__
from waypost.errors import WaypostError
from waypost_broker.background import Background
from waypost_broker.cache import BoundedCache
from waypost_broker.config import Config
from waypost_broker.edges.mcp import errors, listing, reading
from waypost_broker.edges.mcp.agent_calls import AgentCalling, is_for_agent
from waypost_broker.edges.mcp.exchange import EXCHANGE, Exchange, Json, facts
from waypost_broker.edges.mcp.peer import Peer
from waypost_broker.edges.mcp.sessions import Sessions, owner
from waypost_broker.edges.mcp.tool_calls import ToolCalling

_REMEMBERED_LOG_LEVELS = 100_000

_Handler = Callable[[Peer], Awaitable[Json]]


class McpServer:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._background = Background()
        self._managers: dict[str, asyncio.Future[Sessions]] = {}
        """One for each tenant, so that none can use up another's sessions."""
        self._log_levels: BoundedCache[str, str] = BoundedCache(_REMEMBERED_LOG_LEVELS)
        # To check a call's headers, the library would list every tool. Our handler checks them instead.
        self._server: Server[Any] = Server(
            "waypost", version=__version__, get_tool_input_schema=lambda _: None
        )
        self._server.middleware.clear()
        handlers: dict[str, _Handler] = {
            "tools/list": listing.list_tools,
            "tools/call": self._call_tool,
            "resources/list": listing.list_resources,
            "resources/templates/list": listing.list_resources,
            "resources/read": reading.read_resource,
            "prompts/list": listing.list_prompts,
            "prompts/get": reading.get_prompt,
            "completion/complete": reading.complete,
            "logging/setLevel": self._set_log_level,
        }
        for method, handler in handlers.items():
            self._server.add_request_handler(
                method, types.RequestParams, functools.partial(self._handle, handler)
            )

    async def serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange: Exchange = scope[EXCHANGE]
        caller = exchange.proof.caller
        scope["user"] = owner(exchange)
        if not (started := self._managers.get(caller.tenant)):
            started = self._managers[caller.tenant] = asyncio.get_running_loop().create_future()
            self._background.spawn(self._manage(started))
        await (await asyncio.shield(started)).handle_request(scope, receive, send)

    async def close(self) -> None:
        await self._background.close()

    async def _manage(self, started: asyncio.Future[Sessions]) -> None:
        manager = Sessions(self._server, self._config)
        async with manager.run():
            started.set_result(manager)
            await asyncio.Event().wait()

    async def _handle(self, handler: _Handler, context: ServerRequestContext[Any], _params: Any) -> Json:
        assert context.request
        exchange: Exchange = context.request.scope[EXCHANGE]
        params = dict(context.params or {})
        if "traceparent" in (meta := params.get("_meta") or {}):
            exchange.arrival.headers = meta.items()
        if context.protocol_version in MODERN_PROTOCOL_VERSIONS:
            log_level = params["_meta"].get(types.LOG_LEVEL_META_KEY)
        else:
            log_level = self._log_levels.get(exchange.headers["mcp-session-id"])
        peer = Peer(context, exchange, params, log_level, self._config.tools.question_seconds)
        try:
            return await handler(peer)
        except MCPError:
            raise
        except Exception as exception:
            error: WaypostError = exchange.gate.refusal(exception, None, exchange.arrival)
            if context.method == "tools/call":
                return errors.error_result(peer, facts(error))
            raise errors.protocol_error(peer, error) from None

    async def _call_tool(self, peer: Peer) -> Json:
        calling = AgentCalling if is_for_agent(peer) else ToolCalling
        return await calling(peer, self._config.mcp, self._background).result()

    async def _set_log_level(self, peer: Peer) -> Json:
        self._log_levels.put(peer.exchange.headers["mcp-session-id"], peer.params["level"])
        return {}
