"""One MCP server's tool, called directly and through the gateway, in turns."""

import contextlib
import itertools
from collections.abc import Awaitable, Callable
from typing import Any

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from perf.broker import running_waypost
from perf.child import running_child
from perf.load import Operation, Pace
from perf.options import Options
from perf.rounds import Side, rates, ratio, take_turns
from scripts.postgres import Postgres

_DIRECT = "direct, MCP client"
_Call = Callable[[int], Awaitable[Any]]


def _checked(call: _Call) -> Operation:
    numbers = itertools.count()

    async def operation() -> None:
        if (output := await call(number := next(numbers))) != {"result": number + 1}:
            raise RuntimeError(f"the tool answered {output} to {number}")

    return operation


async def measure_gateway(options: Options) -> dict[str, Any]:
    async with contextlib.AsyncExitStack() as stack:
        ways = await _ways(stack)
        rows = await rates(ways, options, 0.5)
        one = Pace(options.seconds / 4, in_flight=1)
        alone = await take_turns({name: (way, one) for name, way in ways.items()}, options)
    for name, row in rows.items():
        row["alone_p50_ms"], row["alone_p99_ms"] = alone[name]["p50_ms"], alone[name]["p99_ms"]
        row["added_ms"] = alone[name]["p50_ms"] - alone[_DIRECT]["p50_ms"]
    return {"gateway": rows, "ratios": {"gateway_vs_direct": ratio(rows, "/mcp, read-only", _DIRECT)}}


async def _ways(stack: contextlib.AsyncExitStack) -> dict[str, Side]:
    server = await stack.enter_async_context(running_child("perf.mcp_server"))
    url = await server.ask()
    waypost = await stack.enter_async_context(running_waypost(stack.enter_context(Postgres())))
    admin = await stack.enter_async_context(waypost.broker.client())
    await admin.register_tool_server("bench", url)
    await admin.register_agent("writer", grants=["tool:bench__*"])
    token = (await admin.create_token("agent-token", "writer")).token
    keys = itertools.count()

    async def over_mcp(endpoint: str, headers: dict[str, str], tool: str, keyed: bool = False) -> _Call:
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=None)
        http = httpx2.AsyncClient(headers=headers, limits=limits, timeout=60, trust_env=False)
        transport = streamable_http_client(endpoint, http_client=await stack.enter_async_context(http))
        client = await stack.enter_async_context(Client(transport))
        await client.list_tools()

        async def call(number: int) -> Any:
            meta: Any = {"waypost/businessKey": str(next(keys))} if keyed else None
            return (await client.call_tool(tool, {"number": number}, meta=meta)).structured_content

        return call

    def over_sdk(tool: str, keyed: bool = False) -> _Call:
        async def call(number: int) -> Any:
            key = str(next(keys)) if keyed else ""
            return (await waypost.client.call_tool(tool, {"number": number}, business_key=key)).output

        return call

    gateway, bearer = f"{waypost.broker.url}/mcp", {"Authorization": f"Bearer {token}"}
    calls = {
        _DIRECT: await over_mcp(url, {}, "look_up"),
        "/mcp, read-only": await over_mcp(gateway, bearer, "bench__look_up"),
        "/mcp, business key": await over_mcp(gateway, bearer, "bench__book", keyed=True),
        "SDK, read-only": over_sdk("bench__look_up"),
        "SDK, business key": over_sdk("bench__book", keyed=True),
    }
    pids = waypost.pids | {"worker": [server.pid]}
    return {name: Side.of(pids, _checked(call)) for name, call in calls.items()}
