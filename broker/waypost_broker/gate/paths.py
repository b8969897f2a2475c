"""The HTTP paths that tokens, refusals and cards name."""

import re
from urllib.parse import urlsplit

from waypost_broker.loopback import is_loopback

MCP_PATH = "/mcp"
TOKEN_PATH = "/oauth/token"
SERVER_METADATA_PATH = "/.well-known/oauth-authorization-server"
RESOURCE_METADATA_PATH = "/.well-known/oauth-protected-resource"
KEYS_PATH = "/.well-known/jwks.json"

_RESOURCE = re.compile(rf"{MCP_PATH}(/[\w-]{{1,32}})?(?=[/?]|\Z)", re.ASCII)


def resource_of(target: str) -> str:
    """The narrowest part of the broker that holds this path, and that a token can be limited to."""
    return found[0] if (found := _RESOURCE.match(target)) else ""


def url_as_called(own_url: str, public_url: str, host: str) -> str:
    """OAuth's clients refuse metadata about another name than they called, even localhost for 127.0.0.1."""
    return f"{urlsplit(own_url).scheme}://{host}" if is_loopback(host) and not public_url else own_url
