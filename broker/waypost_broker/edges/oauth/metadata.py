"""What the broker says of itself as an authorization server (RFC 8414) and as a resource (RFC 9728)."""

from typing import Any

from waypost_broker.config import Identity
from waypost_broker.gate.call import DEFAULT_TENANT
from waypost_broker.gate.paths import KEYS_PATH, TOKEN_PATH

AUTHORIZE_PATH = "/oauth/authorize"


def server_metadata(url: str) -> dict[str, Any]:
    return {
        "issuer": url,
        "token_endpoint": url + TOKEN_PATH,
        # No grant here uses it, but MCP's clients refuse a document that has none.
        "authorization_endpoint": url + AUTHORIZE_PATH,
        "jwks_uri": url + KEYS_PATH,
        "grant_types_supported": ["client_credentials"],
        "response_types_supported": [],
        "token_endpoint_auth_methods_supported": ["client_secret_basic", "client_secret_post"],
    }


def resource_metadata(url: str, path: str, settings: Identity) -> dict[str, Any]:
    """The document is public, so it does not name the providers of other tenants."""
    outside = (
        provider.issuer for provider in settings.providers.values() if provider.tenant == DEFAULT_TENANT
    )
    return {
        "resource": url + path,
        "resource_name": "Waypost",
        "authorization_servers": list(dict.fromkeys((url, *outside))),
        "bearer_methods_supported": ["header"],
    }
