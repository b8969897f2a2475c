"""What an edge hands to the gate, and what the gate hands on to a domain function."""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from google.protobuf.message import Message
from msgspec import Struct

from waypost_broker import clock, metrics
from waypost_broker.config import Intent
from waypost_broker.store.change import Change, Conflict
from waypost_broker.store.rows import Nonce, Receipt
from waypost_broker.store.store import Store
from waypost_broker.trace_context import Place

DEFAULT_TENANT = "default"
BROKER = "system:broker"
NO_INTENT = Intent()
ADMIN, AGENT, TASK = frozenset({"admin"}), frozenset({"agent"}), frozenset({"task"})


class Term(Struct, eq=False, gc=False):
    """How long a JWT lasts. A session shares one with its calls, so that a renewal prolongs them all."""

    expires_at: int
    broker_key_id: str = ""
    """Empty if an outside provider signed it."""


class Caller(Struct, frozen=True, gc=False):
    tenant: str
    name: str
    """An agent type, `user:NAME` or `system:broker`."""
    roles: frozenset[str]
    credential_id: str = ""
    signs: bool = False
    """Whether its credential is a key."""
    grants: tuple[str, ...] = ()
    """A person's. See `gate.grants`."""
    scopes: tuple[str, ...] = ("*",)
    """The most that its credential lets it use or pass on."""
    task_id: str = ""
    """Set if its credential is a task's token, with which it acts only for that task."""
    oversees: bool = False
    """Set for one call, in which it sees all of its tenant's records."""
    attempt: int = 0
    context_id: str = ""
    """With a task's token, the attempt that it is for and the only context that it can name."""
    term: Term | None = None
    """Set if its credential is a JWT."""

    @property
    def receipt_name(self) -> str:
        """Whose idempotency keys are its own. A task's token must not get the replies of another task."""
        return f"{self.name}/{self.task_id}" if self.task_id else self.name

    @property
    def is_admin(self) -> bool:
        return "admin" in self.roles

    @property
    def is_person(self) -> bool:
        return self.name.startswith("user:")

    @property
    def viewer(self) -> str | None:
        """The name that limits what a list shows. None shows everything."""
        return None if self.is_admin or self.oversees else self.name


class Proof(Struct, frozen=True, gc=False):
    """A caller whose credential has been checked."""

    caller: Caller
    nonce: str = ""
    """Of a request that was signed on its own."""
    nonce_expires_at: int = 0


ANYONE = Proof(Caller(DEFAULT_TENANT, "anonymous", frozenset()))
"""For a method that needs no credential."""


class Arrival(Struct, gc=False):
    edge: str
    trace_id: str
    """The request's own, which no caller can choose."""
    at: float
    """The `perf_counter` when the request's bytes were in hand."""
    headers: Iterable[tuple[str, object]] = ()
    """Where to look for a `traceparent`, if traces are on."""
    place: Place | None = None
    """The span that further work is part of."""


def arrive(edge: str, headers: Any = ()) -> Arrival:
    """`headers` are pairs of a lower-case name and a value, as gRPC's metadata is."""
    return Arrival(edge, new_trace_id(), time.perf_counter(), headers)


def stop_if_caller_left() -> None:
    """A commit outlasts a cancellation, and a caller that has left must not be waited for after it."""
    if (current := asyncio.current_task()) and current.cancelling():
        raise asyncio.CancelledError


def new_trace_id() -> str:
    return f"{random.getrandbits(128):032x}"


@dataclass(frozen=True, slots=True)
class HttpRequest:
    method: str
    url: str
    """As the client wrote it: scheme, Host header, and the path and query still percent-encoded."""
    headers: Mapping[str, str]
    """By lower-case name, with repeated headers joined by a comma and a space."""
    body: bytes | None
    """None for an upload, which is held to its signed Content-Digest as it arrives."""
    acted_on: tuple[str, ...]
    """The lower-case names of the headers that became request fields. A signature must cover them."""


class Repeated(Exception):
    """The call's nonce or idempotency key is already stored. Only the gate handles this."""

    def __init__(self, row: Nonce | Receipt) -> None:
        self.row = row


class Call(Struct):
    """A request that has passed the gate."""

    store: Store
    caller: Caller
    arrival: Arrival
    intent_name: str = ""
    intent: Intent = NO_INTENT
    nonce: Nonce | None = None
    keys: tuple[str, ...] = ()
    """The idempotency keys."""
    message_key: str = ""
    """The one of them that stands for a message id."""
    fingerprint: bytes = b""
    receipt_seconds: float = 0
    committed: bool = False
    queued: bool = False
    rest_of_content: AsyncIterator[bytes] | None = None
    """What follows the request of an upload."""
    moved: dict[str, bytes] | None = None
    """The content of the request's large parts, by the id of the artifact that each is to become."""

    @property
    def trace_id(self) -> str:
        return self.arrival.trace_id

    def forget_message_id(self) -> None:
        self.keys = tuple(key for key in self.keys if key != self.message_key)

    async def commit(self, change: Change, response: Message) -> None:
        """Store the call's change with its nonce, and the response for a repeat to get. Raises Conflict."""
        caller = self.caller
        if self.keys:
            result, expires_at = response.SerializeToString(), clock.after(self.receipt_seconds)
            for key in self.keys:
                change.rows.append(
                    Receipt(key, caller.receipt_name, caller.tenant, self.fingerprint, result, expires_at)
                )
        if self.nonce:
            change.rows.append(self.nonce)
        stored = self.store.commit(change)
        if not self.queued:
            self.queued = True
            metrics.GATE_SECONDS.observe(self.arrival.edge, time.perf_counter() - self.arrival.at)
        try:
            try:
                await stored
            except asyncio.CancelledError:
                # The caller has left, but what follows a stored change, such as a delivery, must happen.
                stored.result()
        except Conflict as conflict:
            if isinstance(conflict.row, Nonce | Receipt):
                raise Repeated(conflict.row) from None
            raise
        self.committed = True
