"""What an edge hands to the gate, and what the gate hands on to a domain function."""

import random
import time
from collections.abc import Mapping
from dataclasses import dataclass

from msgspec import Struct

DEFAULT_TENANT = "default"


class Caller(Struct, frozen=True, gc=False):
    tenant: str
    name: str
    """An agent type, `user:NAME` or `system:broker`."""
    role: str
    credential_id: str = ""

    @property
    def is_admin(self) -> bool:
        return self.role == "admin"


class Proof(Struct, frozen=True, gc=False):
    """A caller whose credential has been checked."""

    caller: Caller
    nonce: str = ""
    """Of a request that was signed on its own."""
    nonce_expires_at: int = 0


class Arrival(Struct, frozen=True, gc=False):
    edge: str
    trace_id: str
    at: float
    """The `perf_counter` when the request's bytes were in hand."""


def arrive(edge: str) -> Arrival:
    return Arrival(edge, new_trace_id(), time.perf_counter())


def new_trace_id() -> str:
    return random.randbytes(16).hex()


@dataclass(frozen=True, slots=True)
class HttpRequest:
    method: str
    url: str
    """As the client wrote it: scheme, Host header, and the path and query still percent-encoded."""
    headers: Mapping[str, str]
    """By lower-case name, with repeated headers joined by a comma and a space."""
    body: bytes
    acted_on: tuple[str, ...]
    """The lower-case names of the headers that became request fields. A signature must cover them."""
