"""The company's four systems, each a real MCP server on a port of its own."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Any

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

ERP_ACCOUNT = "refunds-only-7f3c9a1e"
_READ_ONLY = ToolAnnotations(read_only_hint=True)


@dataclass
class Company:
    refunds: list[tuple[str, int]] = field(default_factory=list)
    pickups: list[str] = field(default_factory=list)
    reviews: asyncio.Queue[str] = field(default_factory=asyncio.Queue)
    """The approvals that wait on the supervisor's desk."""
    erp_answers: asyncio.Event = field(default_factory=asyncio.Event)
    """While this is clear, the ERP pays and keeps its answer back."""

    def servers(self) -> list[MCPServer]:
        orders, logistics, approval, erp = (
            MCPServer(name, log_level="CRITICAL") for name in ("orders", "logistics", "approval", "erp")
        )
        self.erp_answers.set()

        @orders.tool(annotations=_READ_ONLY)
        async def get_order_detail(order_id: str) -> dict[str, Any]:
            """Reads an order's goods, price and age by its id. Never use it to change an order."""
            return {"order_id": order_id, "goods": "air conditioner", "amount": 2999, "days_old": 4}

        @logistics.tool()
        async def book_pickup(order_id: str) -> dict[str, Any]:
            """Sends a courier to collect the returned goods. Use it once the refund has been paid."""
            self.pickups.append(order_id)
            return {"waybill": f"WB-{order_id}"}

        @approval.tool()
        async def request_review(approval_id: str) -> dict[str, Any]:
            """Puts a pending approval on the supervisor's desk. It does not wait for the decision."""
            self.reviews.put_nowait(approval_id)
            return {"queued": True}

        @erp.tool()
        async def create_refund(order_id: str, amount: int, ctx: Context[Any, Any]) -> dict[str, Any]:
            """Pays money back to the customer, at once and for good. Each call is another payment."""
            if (ctx.headers or {}).get("authorization") != f"Bearer {ERP_ACCOUNT}":
                raise ToolError("This account may not pay refunds.")
            self.refunds.append((order_id, amount))
            await self.erp_answers.wait()
            return {"refund_id": f"RF-{order_id}"}

        return [orders, logistics, approval, erp]


@contextlib.asynccontextmanager
async def serving(server: MCPServer) -> AsyncIterator[str]:
    """Yields its URL."""
    config = uvicorn.Config(
        server.streamable_http_app(), log_config=None, log_level="critical", timeout_graceful_shutdown=0
    )
    runner = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        # `serve` would take over the process's signals.
        running = asyncio.create_task(runner._serve([listener]))
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        finally:
            runner.should_exit = True
            await running
