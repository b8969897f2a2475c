"""Real MCP servers on the official library, each on a thread of its own, and the official client."""

import asyncio
import contextlib
import json
import socket
import threading
import uuid
from typing import Annotated, Any

import httpx2
import uvicorn
from mcp import Client, MCPError, types
from mcp.client.streamable_http import streamable_http_client
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from pydantic import Field
from starlette.requests import Request
from starlette.responses import JSONResponse

from tests.flows.support import Team

CURRENT, OLDER, SSE, BOTH = "current", "older", "sse", "both"
COLOUR = {"type": "object", "properties": {"colour": {"type": "string"}}, "required": ["colour"]}


def unique(stem):
    return f"{stem}-{uuid.uuid4().hex[:8]}"


class Upstream:
    """Serves what `build(upstream)` returns, on one revision or on BOTH. It keeps its port across a restart.

    `requests` has the headers and the JSON-RPC message of each POST. `effects` is for the tools to append to.
    """

    def __init__(self, build=None, revision=CURRENT):
        self.revision = revision
        self.requests, self.effects = [], []
        self.port = 0
        self._build = build or shop
        self._thread = None

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/{'sse' if self.revision == SSE else 'mcp'}"

    def received(self, method):
        """The headers of each request with this method."""
        return [headers for headers, message in self.requests if message.get("method") == method]

    def start(self):
        listener = socket.create_server(("127.0.0.1", self.port))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port = listener.getsockname()[1]
        server = self._build(self)
        self._app = server.sse_app() if self.revision == SSE else server.streamable_http_app()
        config = uvicorn.Config(
            self._serve, interface="asgi3", log_config=None, log_level="critical", timeout_graceful_shutdown=0
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    def stop(self):
        """Requests in flight are cut short."""
        if self._thread:
            while not self._server.started:
                self._thread.join(0.01)
            self._server.should_exit = True
            self._thread.join()
            self._thread = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    async def _serve(self, scope, receive, send):
        if scope["type"] != "http" or scope["method"] != "POST":
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        body = await request.body()
        self.requests.append(({**request.headers, "port": scope["client"][1]}, json.loads(body)))
        version = request.headers.get("mcp-protocol-version", HANDSHAKE_PROTOCOL_VERSIONS[0])
        if self.revision != BOTH and (version in HANDSHAKE_PROTOCOL_VERSIONS) == (self.revision == CURRENT):
            error = {"code": -32600, "message": "Bad Request: Unsupported protocol version"}
            return await JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, 400)(
                scope, receive, send
            )
        unread = [{"type": "http.request", "body": body}]

        async def receive_again():
            return unread.pop() if unread else await receive()

        return await self._app(scope, receive_again, send)


def shop(upstream):
    server = MCPServer("shop", log_level="CRITICAL")

    @server.tool()
    async def add(a: int, b: int) -> int:
        """Adds two whole numbers and returns their exact sum."""
        return a + b

    @server.tool()
    async def pay(order_id: str, then_wait: float = 0) -> dict[str, Any]:
        """Pays the refund of one order, and answers after the given number of seconds."""
        upstream.effects.append(order_id)
        await asyncio.sleep(then_wait)
        return {"paid": order_id}

    @server.tool(annotations=types.ToolAnnotations(read_only_hint=True))
    async def browse() -> str:
        """Looks through the shelves for a whole minute, and changes nothing."""
        upstream.effects.append("browsing")
        await asyncio.sleep(60)
        return "nothing"

    @server.tool()
    async def count(label: str, ctx: Context) -> str:
        """Counts to three, reporting its progress and logging each step under the label."""
        for step in (1, 2, 3):
            await ctx.report_progress(step, 3, label)
            await ctx.session.send_notification(
                types.LoggingMessageNotification(
                    params=types.LoggingMessageNotificationParams(level="info", data=f"{label} {step}")
                ),
                ctx.request_context.request_id,
            )
        return label

    @server.tool(structured_output=False)
    async def paint(thing: str, ctx: Context) -> str | types.InputRequiredResult:
        """Asks the user for a colour, and paints the named thing in that colour."""
        answer = await _ask_colour(ctx, thing)
        if isinstance(answer, types.InputRequiredResult):
            return answer
        upstream.effects.append(thing)
        return f"{answer} {thing}"

    @server.tool()
    async def complain(text: str, as_protocol_error: bool = False) -> str:
        """Fails with the given text, as a tool's error or else as a JSON-RPC error."""
        raise (
            MCPError(-32050, text, {"said": text, "stack": "frames"})
            if as_protocol_error
            else ToolError(text)
        )

    @server.tool()
    async def ship(
        region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})], note: str | None = None
    ) -> str:
        """Ships from the given region, which a request repeats in a header."""
        return region

    @server.resource("shop://hours")
    async def hours() -> str:
        return "9 to 5"

    @server.resource("shop://orders/{order_id}")
    async def order(order_id: str) -> str:
        return f"order {order_id}"

    @server.prompt()
    async def greet(name: str) -> str:
        return f"Greet {name}."

    @server.prompt()
    async def decorate(ctx: Context) -> str | types.InputRequiredResult:
        return await _ask_colour(ctx, "room")

    @server.completion()
    async def complete(_reference, argument, _context):
        return types.Completion(values=[f"{argument.value}da"])

    return server


async def _ask_colour(ctx, thing):
    question = types.ElicitRequest(
        params=types.ElicitRequestFormParams(
            message=f"Which colour for the {thing}?", requested_schema=COLOUR
        )
    )
    if ctx.protocol_version in HANDSHAKE_PROTOCOL_VERSIONS:
        answer = await ctx.session.send_request(question, types.ElicitResult)
    elif not (answer := (ctx.input_responses or {}).get("colour")):
        return types.InputRequiredResult(input_requests={"colour": question}, request_state=thing)
    return answer.content["colour"] if answer.action == "accept" else "unpainted"


@contextlib.asynccontextmanager
async def mcp_client(url, token=None, revision=CURRENT, headers=None, auth=None, **options):
    headers = {**({"Authorization": f"Bearer {token}"} if token else {}), **(headers or {})}
    mode = "auto" if revision == CURRENT else "legacy"
    async with (
        httpx2.AsyncClient(headers=headers, auth=auth, timeout=60, verify=False, trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode, **options) as client,
    ):
        yield client


def eliciting(answer, asked=None):
    """An `elicitation_callback` that accepts with this content, or declines if it is None."""

    async def callback(_context, params):
        if asked is not None:
            asked.append(params.message)
        return types.ElicitResult(action="decline" if answer is None else "accept", content=answer)

    return callback


def failure(result):
    """The gateway's own error, which the text repeats."""
    assert result.is_error and json.loads(result.content[0].text) == result.meta["waypost/error"]
    return result.meta["waypost/error"]


class Desk(Team):
    """One test's tool servers, callers and agents."""

    async def rest(self, verb, path, **body):
        headers = {"Authorization": f"Bearer {self.broker.admin_token}"}
        async with httpx2.AsyncClient(headers=headers, verify=False, trust_env=False, timeout=60) as http:
            reply = await http.request(verb, self.broker.url + path, json=body or None)
        assert reply.is_success, reply.text
        return reply.json()

    async def server(self, upstream, **registration):
        name = unique("shop")
        await self.rest("POST", "/v1/tool-servers", name=name, url=upstream.url, **registration)
        return name

    async def granted(self, *grants):
        """The token of a new agent."""
        return await self.token(await self.agent(grants=grants))

    async def all_of(self, *servers):
        return await self.granted(
            *(f"{kind}:{name}__*" for name in servers for kind in ("tool", "resource", "prompt"))
        )

    def mcp(self, token, revision=CURRENT, path="/mcp", **options):
        return mcp_client(self.broker.url + path, token, revision, **options)

    async def post(self, token, method, params=None, headers=None, path="/mcp", body=None):
        """One request on the current revision, with no client in between."""
        meta = {types.PROTOCOL_VERSION_META_KEY: "2026-07-28", types.CLIENT_CAPABILITIES_META_KEY: {}}
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {"_meta": meta, **(params or {})}}
        usual = {
            "Accept": "application/json, text/event-stream",
            "Content-Type": "application/json",
            "MCP-Protocol-Version": "2026-07-28",
            "Mcp-Method": method,
            "Mcp-Name": str((params or {}).get("uri" if method == "resources/read" else "name", "")),
            **({"Authorization": f"Bearer {token}"} if token else {}),
        }
        content = (body or str)(json.dumps(message))
        async with httpx2.AsyncClient(verify=False, trust_env=False, timeout=60) as http:
            return await http.post(self.broker.url + path, content=content, headers=usual | (headers or {}))
