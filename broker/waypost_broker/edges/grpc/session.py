"""The session: many calls under one signature per frame, and deliveries to the connection's workers."""

import asyncio
import contextlib
import secrets
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine
from typing import Any

from msgspec.structs import replace

from waypost._version import __version__
from waypost.errors import (
    InvalidSignature,
    MalformedInput,
    NotFound,
    RateLimited,
    Unavailable,
    WaypostError,
)
from waypost.keys import PublicKey
from waypost.signing import frame_payload
from waypost.v1 import session_pb2 as pb
from waypost.v1.errors_pb2 import Error
from waypost_broker import checks, clock, lull, metrics
from waypost_broker.api import METHODS, Method
from waypost_broker.config import Config
from waypost_broker.dispatch.crew import Crew
from waypost_broker.edges.grpc.outbox import Outbox
from waypost_broker.edges.grpc.wire import CLIENT_LEFT, Context, abort, parse
from waypost_broker.gate.call import Arrival, Caller, Proof, arrive, new_trace_id
from waypost_broker.gate.gate import Gate
from waypost_broker.gate.tethers import Tethers, stopping
from waypost_broker.refusals import error_message
from waypost_broker.store.backend import unreachable

NewCrew = Callable[[Callable[[pb.Delivery], None], Callable[[str, int], None]], Crew]

_PATIENCE_BEATS = 3
_READS_AT_ONCE = 32
_CALLS_AT_ONCE = lull.ENOUGH
"""A long frame's first changes are committed while its next calls are checked, so neither side idles."""


class Session:
    def __init__(
        self, gate: Gate, tethers: Tethers, new_crew: NewCrew, config: Config, context: Context
    ) -> None:
        self._gate = gate
        self._tethers = tethers
        self._config = config
        self._context = context
        self._loop = asyncio.get_running_loop()
        self._outbox = Outbox(gate.lull)
        self._crew = new_crew(self._outbox.deliver, self._outbox.recall)
        self._challenge = secrets.token_bytes(32)
        self._calls: dict[int, asyncio.Task[None]] = {}
        self._changes: set[int] = set()
        """The calls that only mutate, which run to their end even if the session does not."""
        self._reads = asyncio.Semaphore(_READS_AT_ONCE)
        self._ended: asyncio.Future[Exception | None] = self._loop.create_future()
        self._idle = asyncio.Event()
        self._received = self._written = self._acknowledged = self._told_of = 0

    async def run(self) -> None:
        self._outbox.frame().welcome.CopyFrom(
            pb.Welcome(
                challenge=self._challenge,
                heartbeat_seconds=self._config.server.heartbeat_seconds,
                max_calls=self._config.limits.session_calls,
                max_frame_bytes=self._config.limits.request_bytes,
                max_document_bytes=self._config.limits.document_bytes,
                broker_version=__version__,
                sent_at=clock.timestamp(clock.now()),
            )
        )
        reading, *others = (
            self._loop.create_task(self._until_end(work))
            for work in (self._read, self._write, self._watch, self._leave)
        )
        was_cut_off = False
        try:
            with metrics.SESSIONS.track_inprogress():
                error = await self._ended
            was_cut_off = self._tethers.follower.is_cut_off
            reading.cancel()
            self._crew.drain()
            if not isinstance(error, _Stalled):
                await self._flush()
        finally:
            for task in (reading, *others):
                task.cancel()
            self._cancel_reads()
            self._crew.dismiss(crashed=not (was_cut_off or self._tethers.draining.is_set()))
        if error:
            await abort(self._context, self._gate.refusal(error, None, arrive("session")))

    def _end(self, error: Exception | None) -> None:
        if not self._ended.done():
            self._ended.set_result(error)

    async def _until_end(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        try:
            await work()
            self._end(None)
        except CLIENT_LEFT:
            self._end(_Stalled("The connection was lost."))
        except Exception as error:
            self._end(error)

    async def _flush(self) -> None:
        """Changes that are under way get their replies: one of them may be what ended the credential."""
        self._cancel_reads()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._config.server.shutdown_seconds):
                if self._calls:
                    await asyncio.wait(self._calls.values())
                if not self._outbox.is_empty():
                    self._idle.clear()
                await self._idle.wait()

    def _cancel_reads(self) -> None:
        for call_id, task in self._calls.items():
            if call_id not in self._changes:
                task.cancel()

    async def _write(self) -> None:
        while True:
            frame = await self._outbox.take()
            self._idle.clear()
            frame.frames_read = self._told_of = self._received
            await self._context.write(frame)
            self._written += 1
            if self._outbox.is_empty():
                self._idle.set()

    async def _watch(self) -> None:
        """Counts beats, not seconds, so that a stall of the broker's own is not held against the client."""
        history = [(-1, -1, 0)] * _PATIENCE_BEATS
        while True:
            await asyncio.sleep(self._config.server.heartbeat_seconds)
            self._outbox.frame()
            received, written, delivered = history.pop(0)
            if received == self._received or written == self._written or delivered > self._acknowledged:
                raise _Stalled("The client stopped sending, reading or acknowledging deliveries.")
            history.append((self._received, self._written, self._outbox.delivered))

    async def _leave(self) -> None:
        """A node that drains sends each client elsewhere as soon as that costs no attempt."""
        await self._tethers.draining.wait()
        while self._crew.is_busy():
            await asyncio.sleep(0.05)
        raise stopping()

    async def _read(self) -> None:
        with contextlib.ExitStack() as held:
            proof, key = None, None
            while isinstance(data := await self._context.read(), bytes):
                arrived_at = time.perf_counter()
                self._received += 1
                frame: pb.ClientFrame = parse(pb.ClientFrame, data)
                body = frame.body
                batch: pb.ClientBatch = parse(pb.ClientBatch, body)
                if proof is None:
                    caller, key = await self._identify(batch.hello)
                if key and not key.verify(
                    frame.signature, frame_payload(self._challenge, self._received, body)
                ):
                    raise InvalidSignature(f"The signature of frame {self._received} does not match.")
                if proof is None:
                    await self._gate.check_tenant(caller)
                    proof = Proof(caller)
                    self._hold(caller, held)
                    self._outbox.frame().principal = caller.name
                elif batch.renewal:
                    await self._renew(caller, batch.renewal, held)
                is_current = not (batch.calls and self._tethers.follower.is_behind) or await self._catch_up()
                if self._ended.done():
                    return
                await self._take(batch, proof, arrived_at, is_current)
                if self._received - self._told_of > 1:
                    self._outbox.frame()
                await self._outbox.has_room.wait()

    async def _catch_up(self) -> bool:
        """What the node has missed may end this session's credential."""
        try:
            await self._tethers.follower.catch_up()
        except Unavailable:
            return False
        return True

    async def _identify(self, hello: pb.Hello) -> tuple[Caller, PublicKey | None]:
        if hello.key_id:
            return await self._gate.authenticator.signer(hello.key_id)
        return await self._gate.authenticator.session(hello.token, self._context.auth_context), None

    async def _renew(self, caller: Caller, token: str, held: contextlib.ExitStack) -> None:
        if not caller.term:
            raise MalformedInput("Only a session that began with a JWT can be renewed.")
        try:
            renewed = await self._gate.authenticator.bearer(token)
        except Unavailable:
            # The old token still stands, and with no answer the client tries again.
            return
        if not renewed.term or replace(renewed, term=caller.term) != caller:
            raise Unavailable("The new token has another caller, roles or scopes. Connect again with it.")
        caller.term.expires_at, caller.term.broker_key_id = (
            renewed.term.expires_at,
            renewed.term.broker_key_id,
        )
        held.close()
        self._hold(caller, held)

    def _hold(self, caller: Caller, held: contextlib.ExitStack) -> None:
        held.enter_context(self._tethers.hold(caller, self._end))
        if caller.term:
            self._outbox.frame().token_seconds = clock.seconds_until(caller.term.expires_at)

    async def _take(self, batch: pb.ClientBatch, proof: Proof, arrived_at: float, is_current: bool) -> None:
        max_calls = self._config.limits.session_calls
        if len(batch.calls) + len(batch.cancels) + len(batch.workers) > 4 * max_calls:
            raise MalformedInput(f"A frame holds over {4 * max_calls} items.")
        self._acknowledged = max(self._acknowledged, min(batch.acknowledged, self._outbox.delivered))
        turnstile, count = self._gate.turnstile, 0
        shed: defaultdict[Method, list[int]] = defaultdict(list)
        for call in batch.calls:
            call_id, method = call.id, METHODS.get(call.method)
            if call_id in self._calls:
                raise MalformedInput(f"The call id {call_id} is already in use.")
            if method and turnstile.is_closed_to(proof.caller, method):
                shed[method].append(call_id)
                continue
            if count and not count % _CALLS_AT_ONCE:
                await asyncio.sleep(0)
            count += 1
            arrival = Arrival("session", new_trace_id(), arrived_at)
            if call.traceparent:
                arrival.headers = (("traceparent", call.traceparent), ("tracestate", call.tracestate))
            if method is None:
                self._refuse(
                    call_id, NotFound(f"There is no method {checks.quoted(call.method)}."), None, arrival
                )
            elif not is_current:
                self._refuse(call_id, unreachable(), method, arrival)
            elif len(self._calls) >= max_calls:
                message = f"A session may have {max_calls} unfinished calls."
                limited = RateLimited(
                    message, limit="session_calls", maximum=max_calls, retry_after_seconds=0.1
                )
                self._refuse(call_id, limited, method, arrival)
            else:
                if method.mutates:
                    self._changes.add(call_id)
                self._calls[call_id] = self._loop.create_task(
                    self._serve(call_id, method, call.request, proof, arrival)
                )
        for method, call_ids in shed.items():
            self._shed(method, call_ids)
        for call_id in batch.cancels:
            self._changes.discard(call_id)
            if task := self._calls.pop(call_id, None):
                task.cancel()
        for update in batch.workers:
            await self._crew.update(proof.caller, update)
        # The calls go before the work of starting the next read.
        await asyncio.sleep(0)

    async def _serve(self, call_id: int, method: Method, data: bytes, proof: Proof, arrival: Arrival) -> None:
        gate = self._gate
        try:
            request = parse(method.request_type, data)
            if gate.waits_after(method, request):
                self._changes.discard(call_id)
                if self._ended.done():
                    raise stopping()
            if method.streams:
                async with contextlib.aclosing(
                    await gate.open_stream(method, request, proof, arrival)
                ) as items:
                    async for item in items:
                        self._reply(call_id, item)
                        await self._outbox.has_room.wait()
                self._outbox.frame().replies.add(id=call_id, end=True)
            elif method.mutates or getattr(request, "wait_seconds", None):
                self._reply(call_id, await gate.call(method, request, proof, arrival))
            else:
                # A small read can have a large reply, so reads wait for the client to keep up.
                async with self._reads:
                    await self._outbox.has_room.wait()
                    self._reply(call_id, await gate.call(method, request, proof, arrival))
        except Exception as error:
            if call_id in self._calls:
                self._refuse(call_id, error, method, arrival)
        self._calls.pop(call_id, None)
        self._changes.discard(call_id)

    def _reply(self, call_id: int, response: Any) -> None:
        if call_id in self._calls:
            data = response.SerializeToString()
            self._outbox.frame(len(data)).replies.add(id=call_id, response=data)

    def _shed(self, method: Method, call_ids: list[int]) -> None:
        """A frame's refusals share one message, or they would take the time that they should save."""
        message = _traced(self._gate.turnstile.refusal())
        size = message.ByteSize()
        for call_id in call_ids:
            self._outbox.frame(size).replies.add(id=call_id, error=message)
        self._gate.count_shed(method, "session", len(call_ids))

    def _refuse(self, call_id: int, error: Exception, method: Method | None, arrival: Arrival) -> None:
        message = error_message(self._gate.refusal(error, method, arrival))
        self._outbox.frame(message.ByteSize()).replies.add(id=call_id, error=message)


def _traced(error: WaypostError) -> Error:
    error.trace_id = new_trace_id()
    return error_message(error)


class _Stalled(Unavailable):
    """The client is not listening, so there is no point in waiting to tell it anything."""
