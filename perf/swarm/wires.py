"""Three ways to carry signed calls under gevent. A generator's users share one of each.

gRPC waits for events in gevent's pool of ten real threads. A blocking call would hold one, so that quick
calls queued behind slow ones. Futures and streams share one thread for each channel.
"""

import contextlib
import itertools
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import urlsplit

import gevent
import grpc
import msgspec
from gevent.event import Event
from gevent.queue import Queue
from geventhttpclient import HTTPClient
from google.rpc import error_details_pb2, status_pb2

from perf.swarm.meter import WrongAnswer
from perf.swarm.plan import Target
from waypost import _refusals
from waypost.errors import CATALOGUE, Unavailable, WaypostError
from waypost.keys import PrivateKey
from waypost.signing import frame_payload, sign_call, sign_http
from waypost.v1.session_pb2 import BrokerFrame, ClientBatch, ClientFrame, Hello, SessionCall, SessionReply

_FRAMES_AHEAD = 2
_HOLD_SECONDS = 0.02
_CALLS_IN_A_FRAME = 256

_Replies: TypeAlias = "Queue[SessionReply | WaypostError]"


def open_channel(target: Target) -> grpc.Channel:
    # A connection of its own, no retry that would hide a failure, and a quick return after an outage.
    options = [
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.enable_retries", 0),
        ("grpc.max_reconnect_backoff_ms", 1000),
    ]
    if not target.tls:
        return grpc.insecure_channel(target.address, options)
    authorities = Path(target.ca_file).read_bytes() if target.ca_file else None
    return grpc.secure_channel(target.address, grpc.ssl_channel_credentials(authorities), options)


def refusal_from_status(error: Any) -> WaypostError:
    trailer = dict(error.trailing_metadata() or ()).get("grpc-status-details-bin", b"")
    status, info = status_pb2.Status.FromString(trailer), error_details_pb2.ErrorInfo()
    for detail in status.details:
        # A2A's own ErrorInfo comes first.
        if detail.Unpack(info) and info.reason in CATALOGUE:
            return refusal(info.reason, status.message, info.metadata.get("details", "{}"))
    return Unavailable(f"{error.code().name}: {error.details()}")


def refusal(reason: str, message: str, details: str | dict[str, Any]) -> WaypostError:
    fields = msgspec.json.decode(details or "{}") if isinstance(details, str) else details
    error = CATALOGUE.get(reason, WaypostError)(message, **fields)
    error.reason = reason
    return error


class Unary:
    """Plain gRPC calls, each with its own signature."""

    def __init__(self, target: Target, key: PrivateKey) -> None:
        self._channel = open_channel(target)
        self._key = key

    def call(self, method: str, request: bytes, *metadata: tuple[str, str]) -> bytes:
        signed = (*sign_call(self._key, method, request), *metadata)
        rpc: grpc.UnaryUnaryMultiCallable[bytes, bytes] = self._channel.unary_unary(method)
        future = rpc.future(request, metadata=signed)
        try:
            return future.result()
        except grpc.RpcError as error:
            raise refusal_from_status(error) from None
        finally:
            future.cancel()

    def stream(self, method: str, request: bytes) -> Generator[bytes, None, None]:
        rpc: grpc.UnaryStreamMultiCallable[bytes, bytes] = self._channel.unary_stream(method)
        items = rpc(request, metadata=tuple(sign_call(self._key, method, request)))
        try:
            yield from items
        except grpc.RpcError as error:
            raise refusal_from_status(error) from None
        finally:
            items.cancel()

    def close(self) -> None:
        self._channel.close()


class Session:
    """One stream for all users. A frame holds whatever they had waiting, under one signature."""

    def __init__(self, target: Target, key: PrivateKey) -> None:
        self._channel = open_channel(target)
        self._key = key
        self._stream: _Stream | None = None
        self._ids = itertools.count(1)
        self.calls = self.frames = 0
        """Calls sent, and the frames that held them."""

    def call(self, method: str, request: bytes) -> bytes:
        with self._started(method, request, unary=True) as replies:
            return next(replies)

    def stream(self, method: str, request: bytes) -> Generator[bytes, None, None]:
        with self._started(method, request, unary=False) as replies:
            yield from replies

    def close(self) -> None:
        self._channel.close()

    @contextlib.contextmanager
    def _started(self, method: str, request: bytes, unary: bool) -> Iterator[Iterator[bytes]]:
        if self._stream is None or self._stream.ended:
            self._stream = _Stream(self, self._channel, self._key)
        stream, call = self._stream, SessionCall(id=next(self._ids), method=method, request=request)
        try:
            yield _responses(stream.start(call, unary))
        finally:
            stream.forget(call.id)


def _responses(replies: _Replies) -> Iterator[bytes]:
    while True:
        reply = replies.get()
        if isinstance(reply, WaypostError):
            raise reply
        if reply.HasField("error"):
            raise _refusals.from_message(reply.error)
        if reply.end:
            return
        yield reply.response


class _Stream:
    def __init__(self, session: Session, channel: grpc.Channel, key: PrivateKey) -> None:
        self.ended = False
        self._session = session
        self._key = key
        self._open: dict[int, tuple[_Replies, bool]] = {}
        self._unsent: dict[int, SessionCall] = {}
        self._cancels: list[int] = []
        self._frames_sent = self._frames_read = 0
        self._due, self._heard = Event(), Event()
        self._first_frames: Queue[BrokerFrame | None] = Queue()
        opener = channel.stream_stream(
            "/waypost.v1.SessionService/Session", ClientFrame.SerializeToString, BrokerFrame.FromString
        )
        gevent.spawn(self._read, opener(self._frames()))

    def start(self, call: SessionCall, unary: bool) -> _Replies:
        replies: _Replies = Queue()
        self._open[call.id], self._unsent[call.id] = (replies, unary), call
        self._due.set()
        return replies

    def forget(self, call_id: int) -> None:
        """Cancels the call if the broker has it and has not finished it."""
        if self._open.pop(call_id, None) and self._unsent.pop(call_id, None) is None:
            self._cancels.append(call_id)
            self._due.set()

    def _frames(self) -> Iterator[ClientFrame]:
        """gRPC asks for the next frame when the last has been written."""
        if (first := self._first_frames.get()) is None:
            return
        challenge = first.welcome.challenge
        # The hello goes alone: gRPC can lose a refusal's status if a later write fails first.
        yield self._signed(challenge, ClientBatch(hello=Hello(key_id=self._key.key_id)))
        self._first_frames.get()
        while not self.ended:
            self._due.wait(first.welcome.heartbeat_seconds / 2)
            # As the SDK does, let the frame fill while the broker is behind.
            if self._frames_sent - self._frames_read >= _FRAMES_AHEAD:
                self._heard.clear()
                self._heard.wait(_HOLD_SECONDS)
            yield self._signed(challenge, self._take_batch())

    def _take_batch(self) -> ClientBatch:
        calls = [self._unsent.pop(id_) for id_ in list(itertools.islice(self._unsent, _CALLS_IN_A_FRAME))]
        batch, self._cancels = ClientBatch(calls=calls, cancels=self._cancels), []
        if not self._unsent:
            self._due.clear()
        self._session.calls += len(calls)
        self._session.frames += bool(calls)
        return batch

    def _signed(self, challenge: bytes, batch: ClientBatch) -> ClientFrame:
        body = batch.SerializeToString()
        self._frames_sent += 1
        return ClientFrame(
            body=body, signature=self._key.sign(frame_payload(challenge, self._frames_sent, body))
        )

    def _read(self, frames: Iterator[BrokerFrame]) -> None:
        status = None
        try:
            for number, frame in enumerate(frames):
                if number < 2:
                    self._first_frames.put(frame)
                self._frames_read = frame.frames_read
                if self._frames_sent - self._frames_read < _FRAMES_AHEAD:
                    self._heard.set()
                for reply in frame.replies:
                    self._settle(reply)
        except grpc.RpcError as error:
            status = error
        self.ended = True
        self._first_frames.put(None)
        self._due.set()
        for replies, _ in self._open.values():
            replies.put(
                refusal_from_status(status) if status else Unavailable("the broker ended the session")
            )

    def _settle(self, reply: SessionReply) -> None:
        if waiting := self._open.get(reply.id):
            replies, unary = waiting
            replies.put(reply)
            if unary or not reply.HasField("response"):
                del self._open[reply.id]


class Http:
    """Signed requests over kept-alive connections, as many as are in use at once."""

    def __init__(self, target: Target, key: PrivateKey) -> None:
        self._url = target.url
        self._key = key
        self._client = HTTPClient.from_url(
            target.url,
            headers={"Host": urlsplit(target.url).netloc},
            concurrency=1_000_000,
            # The meter keeps the deadlines.
            connection_timeout=None,
            network_timeout=None,
            ssl_options={"ca_certs": target.ca_file} if target.ca_file else None,
        )

    def call(self, method: str, path: str, body: Any = None, headers: dict[str, str] | None = None) -> Any:
        with self._request(method, path, body, headers or {}) as response:
            return _checked(response.status_code, response.read())

    def events(self, path: str, headers: dict[str, str]) -> Generator[Any, None, None]:
        with self._request("GET", path, None, headers) as response:
            if response.status_code != 200:
                _checked(response.status_code, response.read())
            while line := response.readline(b"\n"):
                if line.startswith(b"data:"):
                    yield _checked(200, line[5:])

    def close(self) -> None:
        self._client.close()

    def _request(self, method: str, path: str, body: Any, headers: dict[str, str]) -> Any:
        content = b""
        if body is not None:
            content, headers = msgspec.json.encode(body), {"Content-Type": "application/json", **headers}
        signature = sign_http(self._key, method, self._url + path, headers, content)
        return self._client.request(method, path, content, headers | signature)


def _checked(status: int, content: bytes) -> Any:
    """The reply's JSON, unless it is an error of REST or of either of A2A's bindings."""
    try:
        reply = msgspec.json.decode(content)
    except msgspec.DecodeError:
        raise WrongAnswer(f"HTTP {status} with no JSON") from None
    # A failed task has an `error` too.
    error = None if "task_id" in reply else reply.get("error")
    if error is None and status < 300:
        return reply
    if isinstance(error, dict):
        if "reason" in error:
            raise refusal(error["reason"], error["message"], error.get("details") or {})
        for info in error.get("data") or error.get("details") or ():
            if info.get("reason") in CATALOGUE:
                raise refusal(info["reason"], error["message"], info["metadata"].get("details", ""))
    raise WrongAnswer(f"HTTP {status}: {content[:200].decode(errors='replace')}")
