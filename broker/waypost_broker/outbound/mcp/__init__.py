"""Requests to MCP servers, on the current revision and the older ones."""
