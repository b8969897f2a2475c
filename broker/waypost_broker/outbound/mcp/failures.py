"""How a request to a server can fail. Each message finishes a sentence that starts with the server."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any


@dataclass(slots=True)
class Delivery:
    clearance: Callable[[], Awaitable[bool]] | None = None
    possible: bool = False
    """Set before a request's first byte is written. Only the server's own refusal clears it."""


class NoAnswer(Exception):
    is_outage = True
    """Whether it counts towards the circuit breaker. One caller's trouble must not shut out the others."""


class Unusable(NoAnswer):
    """The server is up, and this one request cannot be served."""

    is_outage = False


class Dropped(NoAnswer):
    """The connection broke, which a pooled one may do although the server is well."""


class HandshakeRefused(NoAnswer):
    pass


class BadStatus(NoAnswer):
    """The HTTP status does not say whether the request was handled."""

    def __init__(self, status: int) -> None:
        super().__init__(f"answered with HTTP {status}")
        self.status = status


class Refused(NoAnswer):
    """The HTTP status says that the request was not handled."""

    def __init__(self, status: int) -> None:
        if status < 400:
            super().__init__(f"redirects with HTTP {status}. Register the address that it redirects to")
        else:
            super().__init__(f"refused the request with HTTP {status}")
        self.status = status
        self.may_be_stale = status in (400, 404, 405)
        """What a server says when it has lost the session, or speaks another revision."""
        self.is_outage = status < 400 or status in (404, 405)


class RpcError(Exception):
    def __init__(self, error: dict[str, Any]) -> None:
        super().__init__(str(error.get("message", "")))
        self.code: int = error["code"]
        self.data = error.get("data")
