"""One MCP server's tool, called directly and through the gateway, in turns."""

import argparse
import contextlib
import itertools
import statistics
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from perf.broker import running_waypost
from perf.child import running_child
from perf.rounds import RunRound, closed_loop, summary, time_round

_DIRECT = "direct, MCP client"
_Call = Callable[[int], Awaitable[Any]]


@dataclass
class _Way:
    pids: dict[str, list[int]]
    call: _Call

    async def run(self, count: int, in_flight: int) -> list[float]:
        return await closed_loop(self._checked, range(count), in_flight)

    async def _checked(self, number: int) -> None:
        if (output := await self.call(number)) != {"result": number + 1}:
            raise RuntimeError(f"the tool answered {output} to {number}")


async def measure_gateway(options: argparse.Namespace) -> dict[str, Any]:
    async with contextlib.AsyncExitStack() as stack:
        ways = await _ways(stack, options.store)
        loaded: dict[str, list[RunRound]] = {name: [] for name in ways}
        alone: dict[str, list[RunRound]] = {name: [] for name in ways}
        for way in ways.values():
            await time_round(way, options.tool_calls // 5, options.in_flight)
        for _ in range(options.rounds):
            for name, way in ways.items():
                loaded[name].append(await time_round(way, options.tool_calls, options.in_flight))
                alone[name].append(await time_round(way, options.tool_calls // 5, 1))
    rows = {name: summary(rounds) for name, rounds in loaded.items()}
    for name, row in rows.items():
        row["alone_p50_ms"] = statistics.median(result.p50_ms for result in alone[name])
        row["alone_p99_ms"] = statistics.median(result.p99_ms for result in alone[name])
        row["added_ms"] = row["alone_p50_ms"] - rows[_DIRECT]["alone_p50_ms"]
    ratio = rows["/mcp, read-only"]["per_second"] / rows[_DIRECT]["per_second"]
    return {"gateway": rows, "ratios": {"gateway_vs_direct": ratio}}


async def _ways(stack: contextlib.AsyncExitStack, store: str) -> dict[str, _Way]:
    server = await stack.enter_async_context(running_child("perf.mcp_server"))
    url = await server.ask()
    waypost = await stack.enter_async_context(running_waypost(store))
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
            meta = {"waypost/businessKey": str(next(keys))} if keyed else None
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
    pids = {"engine": waypost.pids[:1], "database": waypost.pids[1:], "worker": [server.pid]}
    return {name: _Way(pids, call) for name, call in calls.items()}
