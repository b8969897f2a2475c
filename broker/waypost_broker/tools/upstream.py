"""What the tools domain asks of an MCP client."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple, Protocol

Json = dict[str, Any]
Notify = Callable[[Json], Awaitable[None]]
"""Takes the `method` and `params` of a notification about the request, and is awaited for each in turn."""


class Link(NamedTuple):
    """The terms of one request to a tool server."""

    tenant: str
    server: str
    url: str
    seconds: float
    credential: tuple[str, str] | None
    """A header's name and value. The value is a secret."""
    headers: Mapping[str, str]
    """They say for whom the request is made."""
    caller: str = ""
    """The agent and its end user. Only requests with the same one take turns on a session."""
    public_only: bool = False
    """The tenant may not reach private addresses."""
    clearance: Callable[[], Awaitable[bool]] | None = None
    """Asked after any handshake, just before the request is written. If false, it is not sent."""


class Upstreams(Protocol):
    async def request(self, link: Link, method: str, params: Json, notify: Notify | None = None) -> Json:
        """One request and its result in the current revision's terms, whichever the server speaks.

        Raises ToolUnavailable only if it surely had no effect, OutcomeUnknown if it may have had one, and
        ToolFailed, with `code` and `data`, for a JSON-RPC error.
        """

    def is_open(self, tenant: str, server: str) -> bool:
        """Whether the server's circuit breaker is refusing requests."""

    async def close(self) -> None: ...
