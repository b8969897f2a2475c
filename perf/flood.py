"""Load generators that never retry, and cost far less than the broker that they load."""

import asyncio
import contextlib
import itertools
import json
import time
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import grpc

from perf.workload import SCHEMA_NAME, document
from waypost._connection import Connection
from waypost.testing import Broker
from waypost.v1 import contexts_pb2, session_pb2, tasks_pb2

WORKER = "clerk"
DEADLINE_SECONDS = 5
"""A reply that comes later is of no use to its caller."""

_DOCUMENT = json.dumps(document(0, 0)).encode()
_OPTIONS = [("grpc.use_local_subchannel_pool", 1)]
_MAX_CONNECTIONS = 500


class Work(NamedTuple):
    """One tenant's call, for each edge."""

    token: str
    method: str
    message: bytes
    path: str
    header: str
    body: bytes

    @classmethod
    def write(cls, token: str) -> "Work":
        message = contexts_pb2.CreateContextRequest(schema_id=SCHEMA_NAME, data=_DOCUMENT).SerializeToString()
        header = f"X-Context-Schema-ID: {SCHEMA_NAME}"
        return cls(
            token, "/waypost.v1.ContextService/CreateContext", message, "/v1/contexts", header, _DOCUMENT
        )

    @classmethod
    def task(cls, token: str, context_id: str) -> "Work":
        """An execute, which is answered once its task has completed."""
        message = tasks_pb2.ExecuteContextRequest(
            agent_type=WORKER, context_id=context_id
        ).SerializeToString()
        path, header = f"/v1/contexts/{context_id}/execute", f"X-Agent-Type: {WORKER}"
        return cls(token, "/waypost.v1.TaskService/ExecuteContext", message, path, header, b"")


class Tally:
    """The replies that came while it was a generator's current one."""

    def __init__(self) -> None:
        self.offered = 0
        self.outcomes: Counter[str] = Counter()
        self.useful_seconds: list[float] = []
        self.refusal_seconds: list[float] = []

    def add(self, outcome: str, seconds: float) -> None:
        if outcome == "OK" and seconds > DEADLINE_SECONDS:
            outcome = "LATE"
        self.outcomes[outcome] += 1
        if outcome == "OK":
            self.useful_seconds.append(seconds)
        elif outcome == "OVERLOADED":
            self.refusal_seconds.append(seconds)


class Generator(contextlib.AsyncExitStack):
    def __init__(self, broker: Broker, work: Work) -> None:
        super().__init__()
        self.tally = Tally()
        self.unanswered = 0
        self.on_reply: Callable[[], None] | None = None
        self._broker = broker
        self._work = work

    def offer(self, due: float = 0) -> None:
        """One call, whose time counts from when it was due."""
        self.tally.offered += 1
        self.unanswered += 1
        self._send(due or time.perf_counter())

    def _send(self, due: float) -> None:
        raise NotImplementedError

    def _answered(self, outcome: str, due: float) -> None:
        self.unanswered -= 1
        self.tally.add(outcome, time.perf_counter() - due)
        if self.on_reply:
            self.on_reply()


class SessionGenerator(Generator):
    """It paces its frames as the SDK does."""

    async def __aenter__(self) -> "SessionGenerator":
        channel = await self.enter_async_context(grpc.aio.insecure_channel(self._broker.address, _OPTIONS))
        self._connection = Connection(channel, None)
        self._ids, self._due = itertools.count(1), dict[int, float]()
        self._batch = session_pb2.ClientBatch(hello=session_pb2.Hello(token=self._work.token))
        self._has_calls = asyncio.Event()
        for side in (self._write, self._read):
            self.callback(asyncio.create_task(side()).cancel)
        return self

    def _send(self, due: float) -> None:
        self._due[number := next(self._ids)] = due
        self._batch.calls.add(id=number, method=self._work.method, request=self._work.message)
        self._has_calls.set()

    async def _write(self) -> None:
        while True:
            await self._connection.keep_pace()
            batch, self._batch = self._batch, session_pb2.ClientBatch()
            self._has_calls.clear()
            await self._connection.send(batch)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await self._has_calls.wait()

    async def _read(self) -> None:
        while True:
            for reply in (await self._connection.receive()).replies:
                self._answered(reply.error.reason or "OK", self._due.pop(reply.id))


class GrpcGenerator(Generator):
    """Plain unary calls. Unlike the others, it takes about as much CPU for one as the broker does."""

    async def __aenter__(self) -> "GrpcGenerator":
        channel = await self.enter_async_context(grpc.aio.insecure_channel(self._broker.address, _OPTIONS))
        self._call: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(self._work.method)
        self._open: set[asyncio.Task[None]] = set()
        return self

    def _send(self, due: float) -> None:
        self._open.add(task := asyncio.create_task(self._converse(due)))
        task.add_done_callback(self._open.discard)

    async def _converse(self, due: float) -> None:
        try:
            await self._call(self._work.message, metadata=[("authorization", f"Bearer {self._work.token}")])
        except grpc.aio.AioRpcError as error:
            is_ours = "overloaded" in (error.details() or "")
            self._answered("OVERLOADED" if is_ours else error.code().name, due)
        else:
            self._answered("OK", due)


class RestGenerator(Generator):
    """A call takes an idle connection or opens one. With none left to open, it waits for one."""

    async def __aenter__(self) -> "RestGenerator":
        token, _, _, path, header, body = self._work
        self._request = (
            f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {token}\r\n"
            f"{header}\r\nContent-Length: {len(body)}\r\n\r\n"
        ).encode() + body
        self._due: asyncio.Queue[float] = asyncio.Queue()
        self._connections = 0
        return self

    def _send(self, due: float) -> None:
        self._due.put_nowait(due)
        if self._connections < min(self.unanswered, _MAX_CONNECTIONS):
            self._connections += 1
            self.callback(asyncio.create_task(self._converse()).cancel)

    async def _converse(self) -> None:
        due = await self._due.get()
        while True:
            reader, writer = await asyncio.open_connection("127.0.0.1", self._broker.port)
            # The broker closes a connection that has been idle, and then the call goes on a new one.
            with (
                contextlib.closing(writer),
                contextlib.suppress(asyncio.IncompleteReadError, ConnectionError),
            ):
                while True:
                    writer.write(self._request)
                    head = await reader.readuntil(b"\r\n\r\n")
                    length = int(head.partition(b"content-length: ")[2].partition(b"\r")[0])
                    reply = await reader.readexactly(length)
                    is_ok = head.startswith(b"HTTP/1.1 200")
                    self._answered("OK" if is_ok else json.loads(reply)["error"]["reason"], due)
                    due = await self._due.get()
