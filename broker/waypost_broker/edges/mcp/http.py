"""/mcp and /mcp/{server}: checks each HTTP request, and only then hands it to the library's server."""

import asyncio
import contextlib
from collections.abc import Mapping
from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Message, Receive, Scope, Send

from waypost.errors import MethodNotAllowed, PermissionDenied, WaypostError
from waypost_broker import payloads
from waypost_broker.api import TOOL_CALLERS
from waypost_broker.config import Config
from waypost_broker.edges.mcp.exchange import EXCHANGE, Exchange, facts
from waypost_broker.edges.rest import intake
from waypost_broker.edges.rest.events import STOPPING
from waypost_broker.edges.rest.replies import JSON, refusal_headers
from waypost_broker.gate.call import Caller, HttpRequest, arrive
from waypost_broker.gate.gate import Gate
from waypost_broker.gate.tethers import Tethers
from waypost_broker.lazy import load
from waypost_broker.loopback import is_loopback

if TYPE_CHECKING:
    from waypost_broker.edges.mcp.server import McpServer

_EDGE = "mcp"
_VERBS = ["DELETE", "GET", "POST"]
_ACTED_ON = ("x-parent-task-id", "x-dev-user")
# Written out, because the library is slow to import and a refusal should not wait for it.
_INVALID_REQUEST, _INTERNAL_ERROR = -32600, -32603


class McpEndpoint:
    def __init__(self, gate: Gate, tethers: Tethers, config: Config, public_url: str) -> None:
        self.routes = [Route(path, self) for path in ("/mcp", "/mcp/", "/mcp/{server}")]
        self._gate = gate
        self._tethers = tethers
        self._config = config
        own = "/".join(public_url.split("/")[:3])
        self._origins = {origin.lower().rstrip("/") for origin in (own, *config.mcp.allowed_origins)}
        self._server: McpServer | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, headers = Request(scope, receive), intake.joined_headers(scope)
        tether, cut = contextlib.ExitStack(), asyncio.Event()
        try:
            self._check_origin(scope["scheme"], headers)
            if request.method not in _VERBS:
                raise MethodNotAllowed(f"MCP takes POST, not {request.method}.", allowed=_VERBS)
            body = await intake.read_body(request, headers, self._config.limits.request_bytes)
            arrival = arrive(_EDGE, headers.items())
            acted_on = tuple(name for name in _ACTED_ON if name in headers)
            url = intake.url_as_written(scope, headers)
            proof = await self._gate.authenticator.http(
                HttpRequest(request.method, url, headers, body, acted_on)
            )
            await self._check_caller(proof.caller)
            module = await load("edges.mcp.server")
            server = self._server = self._server or module.McpServer(self._config)
            # The stream of a POST follows a task, and that watch has a tether of its own.
            if request.method == "GET":
                tether.enter_context(self._tethers.hold(proof.caller, lambda _: cut.set()))
        except Exception as error:
            await self._refusal(self._gate.refusal(error, None, arrive(_EDGE)))(scope, receive, send)
            return
        scope[EXCHANGE] = Exchange(
            self._gate, proof, arrival, scope["path_params"].get("server", ""), headers, body, scope[STOPPING]
        )
        connection = _Connection(scope, receive, send, cut)
        with tether:
            await server.serve(scope, connection.receive, connection.send)
        await connection.finish()

    async def close(self) -> None:
        if self._server:
            await self._server.close()

    async def _check_caller(self, caller: Caller) -> None:
        """The library answers some requests, such as `initialize`, with no call through the gate."""
        await self._gate.check_tenant(caller)
        if caller.roles.isdisjoint(TOOL_CALLERS):
            roles = sorted(TOOL_CALLERS)
            raise PermissionDenied(f"MCP needs the role {' or '.join(roles)}.", roles=roles)

    def _check_origin(self, scheme: str, headers: Mapping[str, str]) -> None:
        """A page that rebinds its name to the broker's address has an Origin that agrees with the Host."""
        if self._config.server.dev:
            intake.refuse_foreign_site(scheme, headers)
        if (origin := headers.get("origin")) is None or origin.lower() in self._origins:
            return
        if not (is_loopback(host := headers.get("host", "")) and origin == f"{scheme}://{host}"):
            raise PermissionDenied("The request's Origin is not the broker's, nor in mcp.allowed_origins.")

    def _refusal(self, error: WaypostError) -> Response:
        headers = refusal_headers(error) | {"X-Trace-ID": error.trace_id}
        code = _INVALID_REQUEST if error.http_status < 500 else _INTERNAL_ERROR
        fault = {"code": code, "message": error.message, "data": facts(error)}
        body = payloads.encode({"jsonrpc": "2.0", "id": None, "error": fault})
        return Response(body, error.http_status, headers, JSON)


class _Connection:
    """Gives the library the body that was read, and ends a session's own stream on a cut or a stop."""

    def __init__(self, scope: Scope, receive: Receive, send: Send, cut: asyncio.Event) -> None:
        self._exchange: Exchange = scope[EXCHANGE]
        self._is_endless = scope["method"] == "GET"
        self._receive = receive
        self._send = send
        self._cut = cut
        self._is_read = False
        self._is_open = False

    async def receive(self) -> Message:
        if not self._is_read:
            self._is_read = True
            return {"type": "http.request", "body": self._exchange.body}
        if not self._is_endless:
            return await self._receive()
        # The only message still to come is the disconnect.
        endings = (
            asyncio.ensure_future(self._receive()),
            asyncio.ensure_future(self._exchange.stopping.wait()),
            asyncio.ensure_future(self._cut.wait()),
        )
        try:
            await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for ending in endings:
                ending.cancel()
        return {"type": "http.disconnect"}

    async def send(self, message: Message) -> None:
        if is_start := message["type"] == "http.response.start":
            trace = (b"x-trace-id", self._exchange.arrival.trace_id.encode())
            message["headers"] = [*message["headers"], trace]
        self._is_open = is_start or message.get("more_body", False)
        await self._send(message)

    async def finish(self) -> None:
        if self._is_open:
            await self._send({"type": "http.response.body"})
