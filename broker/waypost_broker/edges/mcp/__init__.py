"""The MCP gateway: each operation becomes native calls through the gate."""
