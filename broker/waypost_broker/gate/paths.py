"""The HTTP paths that tokens, refusals and cards name."""

MCP_PATH = "/mcp"
TOKEN_PATH = "/oauth/token"
SERVER_METADATA_PATH = "/.well-known/oauth-authorization-server"
RESOURCE_METADATA_PATH = "/.well-known/oauth-protected-resource"
