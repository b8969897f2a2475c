"""What the client's methods are made of: a call, a paged list, a resumed stream and the secret screen."""

import asyncio
import itertools
import math
import secrets
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextvars import ContextVar
from typing import Any, Generic, Protocol, TypeVar

from google.protobuf.descriptor import FileDescriptor
from google.protobuf.message import Message

from waypost import _content, _json
from waypost._backoff import pause_after
from waypost._paths import format_path
from waypost._pending import COMPLETE, Feed
from waypost._reading import read
from waypost._secrets import Finding, find_secrets
from waypost._session import Session, log
from waypost._stored_parts import STORED, ways_to_parts
from waypost.errors import SecretDetected, Unavailable
from waypost.v1 import messages_pb2, schemas_pb2

M = TypeVar("M", bound=Message)
R = TypeVar("R")
W = TypeVar("W", bound="_Work")

LONGEST_WAIT_SECONDS = 60


class _Work(Protocol):
    @property
    def state(self) -> str: ...


def is_under_way(work: _Work) -> bool:
    return work.state in ("submitted", "working")


class Rpc(Generic[M]):
    """A method of the one service that a proto file declares."""

    def __init__(self, file: FileDescriptor, name: str, response: type[M], keyed: bool = True) -> None:
        (service,) = file.services_by_name.values()
        self.path = f"/{service.full_name}/{name}"
        self.parse: Callable[[bytes], M] = response.FromString
        self.has_parts = bool(ways_to_parts(response.DESCRIPTOR))
        self.mutates = keyed and "idempotency_key" in service.methods_by_name[name].input_type.fields_by_name


_SCREEN = Rpc(schemas_pb2.DESCRIPTOR, "ScreenSecrets", schemas_pb2.ScreenSecretsResponse)


WORKING_ON: ContextVar[dict[Session, str] | None] = ContextVar("waypost_task", default=None)
"""In a handler: its task, by its agent's session. Emptied on return, for what the handler left running."""


class Calls:
    def __init__(self, session: Session, timeout: float) -> None:
        self._session = session
        self._timeout = timeout
        self._poll_seconds = min(LONGEST_WAIT_SECONDS, timeout / 2)
        """A wait that starts again on a new connection must still end before its call times out."""
        self._key_prefix = secrets.token_urlsafe(12)
        self._key_numbers = itertools.count()

    async def _call(self, rpc: Rpc[M], request: Any, extra_seconds: float = 0) -> M:
        """`extra_seconds` is how long the broker may rightly take, on top of the client's timeout."""
        if rpc.mutates and not request.idempotency_key:
            request.idempotency_key = f"{self._key_prefix}{next(self._key_numbers):08x}"
        call = self._session.start(rpc.path, request.SerializeToString(), self._timeout + extra_seconds)
        try:
            reply = await call.outcome
        except Unavailable as error:
            if rpc.mutates:
                error.details["idempotency_key"] = request.idempotency_key
            raise
        response = rpc.parse(reply)
        if rpc.has_parts and STORED in reply:
            await self._load_parts(response)
        return response

    async def _wait(
        self,
        ask: Callable[[float], Awaitable[W]],
        timeout: float | None,
        name: Callable[[W], str],
        goes_on: Callable[[W], bool] = is_under_way,
    ) -> W:
        """`ask` gets the seconds for which the broker may hold its answer back."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while goes_on(work := await ask(min(max(deadline - time.monotonic(), 0), self._poll_seconds))):
            if time.monotonic() >= deadline:
                raise TimeoutError(f"{name(work)} is still {work.state} after {timeout} s")
        return work

    async def _load_parts(self, message: Any) -> None:
        """Put back the content that was moved to the artifact store. See `ArtifactCalls`."""

    def _parent(self, given: str | None) -> str:
        """Work that a handler starts through its agent's client is on behalf of its task."""
        return (WORKING_ON.get() or {}).get(self._session, "") if given is None else given

    async def _list(
        self, rpc: Rpc[Any], request: Any, items: str, record: type[R]
    ) -> AsyncGenerator[R, None]:
        while True:
            page = await self._call(rpc, request)
            for item in getattr(page, items):
                yield read(record, item)
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    async def _watch(
        self, rpc: Rpc[M], request: Message, advance: Callable[[M], R]
    ) -> AsyncGenerator[R, None]:
        """`advance` moves the request's cursor past an item, so that asking again gives no gap or repeat."""
        fruitless = 0
        while True:
            feed = Feed()
            stream = self._session.start(rpc.path, request.SerializeToString(), self._timeout, feed)
            try:
                while (item := await feed.take()) is not None:
                    fruitless = 0
                    response = rpc.parse(item)
                    if rpc.has_parts and STORED in item:
                        await self._load_parts(response)
                    yield advance(response)
            finally:
                if not stream.outcome.cancel() and not stream.outcome.cancelled():
                    stream.outcome.exception()  # A reader that left early has no use for it.
            if stream.outcome.result() == COMPLETE:
                return
            await asyncio.sleep(pause_after(stream.last_refusal, fruitless, first=0.01))
            fruitless += 1

    async def _document(self, value: Any, **destination: str) -> bytes:
        """The value as JSON, once it is known to hold no secret that its destination's schema refuses."""
        raw = _json.encode(value)
        if findings := find_secrets(value, raw):
            await self._screen(findings, destination)
        return raw

    async def _parts(self, parts: Sequence[_content.Part], key: str = "") -> list[messages_pb2.Part]:
        """`key` is the idempotency key of the request that they go in, if the caller gave one."""
        written = [_content.write_part(part) for part in parts]
        for part, wire in zip(parts, written, strict=True):
            if findings := find_secrets(part.data, wire.data):
                await self._screen(findings, {})
        return written

    async def _message(
        self, content: _content.Content | _content.Message, key: str = ""
    ) -> messages_pb2.Message:
        message = _content.to_message(content)
        return _content.write_message(message, await self._parts(message.parts, key or message.message_id))

    async def _artifact(self, artifact: _content.Artifact) -> messages_pb2.Artifact:
        return _content.write_artifact(artifact, await self._parts(artifact.parts))

    async def _screen(self, findings: list[Finding], destination: dict[str, str]) -> None:
        described = _json.encode([finding._asdict() for finding in findings])
        try:
            await self._call(_SCREEN, schemas_pb2.ScreenSecretsRequest(findings=described, **destination))
        except SecretDetected:
            fields = [format_path(finding.path) for finding in findings[:20]]
            log.warning(
                "kept back a document that seems to hold a secret: %s",
                ", ".join(fields),
                extra={"event": "secret_detected", "fields": fields},
            )
            raise


def names(given: Sequence[str] | None) -> Sequence[str]:
    """A lone string is one name, where protobuf would make one of each letter."""
    return [given] if given and isinstance(given, str) else given or ()


def scope_text(scopes: Sequence[str] | None) -> str | None:
    return None if scopes is None else " ".join(names(scopes))


def emptied(**settings: object) -> list[str]:
    """The settings that were given as empty, which protobuf cannot tell from those left out."""
    return [name for name, value in settings.items() if value is not None and not value]
