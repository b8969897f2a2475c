"""One tenant's sessions on older revisions: whose each is, and how many one credential may hold."""

from typing import Any

from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser, AuthorizationContext
from mcp.server.auth.provider import AccessToken
from mcp.server.lowlevel import Server
from mcp.server.streamable_http import StreamableHTTPServerTransport
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from waypost_broker.config import Config
from waypost_broker.edges.mcp.exchange import Exchange


def owner(exchange: Exchange) -> AuthenticatedUser:
    """The library lets only the same client and subject into a session."""
    caller = exchange.proof.caller
    credential = repr((caller.name, caller.credential_id, caller.task_id))
    return AuthenticatedUser(AccessToken(token="", client_id=credential, subject=exchange.server, scopes=[]))


class Sessions(StreamableHTTPSessionManager):
    def __init__(self, server: Server[Any], config: Config) -> None:
        super().__init__(
            server,
            session_idle_timeout=config.mcp.session_seconds,
            max_request_body_size=config.limits.request_bytes,
            max_sessions=config.mcp.sessions,
        )
        self._per_credential = config.mcp.sessions_per_credential

    # The library has no public hook for the start or the end of a session.
    def _admit_session(self, requestor: AuthorizationContext | None) -> StreamableHTTPServerTransport | None:
        assert requestor
        held = sum(other["client_id"] == requestor["client_id"] for other in self._session_owners.values())
        return super()._admit_session(requestor) if held < self._per_credential else None
