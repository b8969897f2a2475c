"""Servers that know nothing of Waypost, on the official A2A and MCP libraries."""

import asyncio
import contextlib
import socket
import threading

import uvicorn
from a2a.helpers import new_text_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore
from a2a.types import AgentCapabilities, AgentCard, AgentInterface
from mcp.server import MCPServer
from starlette.applications import Starlette


class _RiskChecker(AgentExecutor):
    async def execute(self, context, event_queue):
        await event_queue.enqueue_event(new_text_message(f"low risk: {context.get_user_input()}"))

    async def cancel(self, context, event_queue):
        raise NotImplementedError


def risk_checker(url):
    card = AgentCard(
        name="Risk Checker",
        description="Rates the risk of an order",
        version="1",
        capabilities=AgentCapabilities(),
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain"],
        supported_interfaces=[AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version="1.0")],
    )
    handler = DefaultRequestHandler(_RiskChecker(), InMemoryTaskStore(), card)
    return Starlette(routes=[*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/")])


def bank(url):
    server = MCPServer("bank", log_level="CRITICAL")

    @server.tool()
    def refund(order_id: str, amount: float) -> dict[str, str]:
        """Pay an order's money back to the customer."""
        return {"refund_id": f"RF-{order_id}-{amount:g}"}

    @server.tool()
    async def hang() -> None:
        """Take the request, and never answer it."""
        await asyncio.Event().wait()

    return server.streamable_http_app()


@contextlib.contextmanager
def serving(make_app):
    """Yields the base URL."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        config = uvicorn.Config(make_app(url), log_config=None, timeout_graceful_shutdown=1)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()
