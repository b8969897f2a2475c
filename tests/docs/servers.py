"""What the examples take to be out there, on loopback."""

from mcp import MCPError
from mcp.server import MCPServer
from mcp.server.mcpserver import Context

from tests.tasks.endpoint import Endpoint
from tests.walk.servers import serving


class Erp:
    """An MCP server. It notes each refund with the credential that came with it."""

    def __init__(self, reader):
        self.refunds = []
        self.url = reader.enter_context(serving(self._app)) + "/mcp"
        reader.stand_in("https://erp.internal/mcp", self.url)

    def _app(self, url):
        server = MCPServer("erp", log_level="CRITICAL")

        @server.tool()
        async def create_refund(order_id: str, context: Context, amount: float = 300) -> dict[str, str]:
            """Pay an order's money back to the customer. The first call for a lost order breaks down."""
            is_first = order_id not in [order for order, _ in self.refunds]
            self.refunds.append((order_id, context.request_context.request.headers.get("authorization")))
            if order_id.startswith("lost") and is_first:
                raise MCPError(-32603, "The ledger did not answer.")
            return {"refund_id": f"RF-{order_id}-{amount:g}"}

        return server.streamable_http_app()


async def endpoint(reader, written):
    """An HTTP server that stands for the scheme, host and port `written`, and keeps its requests."""
    server = await reader.enter_async_context(Endpoint())
    reader.stand_in(written, f"http://127.0.0.1:{server.port}")
    return server


LOOPBACK_POSTS = {"webhooks": {"allowed_private_hosts": ["127.0.0.1"], "allow_public": False}}


def greet(input):
    return {"greeting": f"Hello, {input['user_name']}!"}


async def serve_handler(reader, words, agent, **names):
    """Runs a block that gives `agent` its handler, and starts the agent."""
    await reader.python(words, agent=agent, **names)
    return await reader.enter_async_context(agent)
