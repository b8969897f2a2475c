"""A real MCP server that pays refunds, and a team that has it registered under a name of its own."""

import asyncio
from typing import Any

from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

import waypost
from tests.flows.support import Team
from tests.mcp.support import shop, unique
from tests.tasks.raw_session import PATIENCE_SECONDS
from tests.tasks.support import collect, until

BY_ORDER = "$.arguments.order_id"
ASK = waypost.ApprovalPolicy()


def erp(upstream):
    """A call's answer is kept back while its order is in `upstream.stalled`."""
    server, upstream.stalled = shop(upstream), set()

    async def act(order_id):
        upstream.effects.append(order_id)
        while order_id in upstream.stalled:
            await asyncio.sleep(0.005)

    @server.tool()
    async def refund(order_id: str, amount: int = 300) -> dict[str, Any]:
        """Pays this amount back to the customer of one order."""
        await act(order_id)
        if amount < 0:
            raise ToolError("The amount is negative.")
        return {"order_id": order_id, "paid": amount}

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    async def look(order_id: str) -> dict[str, Any]:
        """Reads where one order stands, and changes nothing at all."""
        await act(order_id)
        return {"order_id": order_id}

    @server.tool()
    async def leak() -> dict[str, Any]:
        """Answers with a field that no result should ever have."""
        return {"password": "hunter2"}

    return server


class Desk(Team):
    def __init__(self, broker, upstream):
        super().__init__(broker)
        self.upstream = upstream
        self.server, self.order = unique("erp"), unique("order")
        self.refund = self.tool("refund")
        self.arguments = {"order_id": self.order}
        self.callback(self.answer)

    def tool(self, name):
        return f"{self.server}__{name}"

    async def register(self, **settings):
        return await self.admin.register_tool_server(self.server, self.upstream.url, **settings)

    async def policy(self, **terms):
        await self.admin.set_tool_policy(self.refund, **{"business_key": BY_ORDER} | terms)

    @property
    def grant(self):
        return f"tool:{self.server}__*"

    async def caller(self, *grants):
        return await self.client_of(await self.agent(grants=grants or [self.grant]))

    @property
    def payments(self):
        return self.upstream.effects.count(self.order)

    def stall(self):
        self.upstream.stalled.add(self.order)

    def answer(self):
        self.upstream.stalled.discard(self.order)

    async def outcome(self, call):
        return await self.admin.wait_tool_call(call.call_id, timeout=PATIENCE_SECONDS)

    async def effect(self, state):
        """The order's entry in the ledger, once it is in this state."""
        found = []

        async def is_there():
            found[:] = await collect(self.admin.list_effects(name=self.refund, state=state))
            return found

        await until(is_there)
        [effect] = found
        return effect

    def last_headers(self):
        return self.upstream.received("tools/call")[-1]


async def unknown(desk):
    """A call that has paid and then timed out."""
    await desk.policy(timeout_seconds=0.5)
    await desk.admin.call_tool(desk.tool("add"), {"a": 0, "b": 0})
    desk.stall()
    client = await desk.caller()
    call = await client.call_tool(desk.refund, desk.arguments)
    await until(lambda: desk.payments)
    desk.answer()
    await desk.policy()
    assert (call.state, call.error.reason) == ("input-required", "OUTCOME_UNKNOWN")
    return client, call
