"""The MCP server behind the gateway benchmark: the official library, with tools that do next to nothing."""

import socket

import uvicorn
from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

from perf.child import answer, next_request


def main() -> None:
    next_request()
    server = MCPServer("bench", log_level="WARNING")

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    async def look_up(number: int) -> int:
        """Returns the number that follows the given one, and changes nothing."""
        return number + 1

    @server.tool()
    async def book(number: int) -> int:
        """Stands for a call with a side effect, and returns the number that follows the given one."""
        return number + 1

    listener = socket.create_server(("127.0.0.1", 0))
    answer("ready")
    next_request()
    answer(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp")
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="warning")).run([listener])


if __name__ == "__main__":
    main()
