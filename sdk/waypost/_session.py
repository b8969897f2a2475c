"""Carries every call over one stream, and over the next one when that is lost."""

import asyncio
import copy
import logging
import math
import time
from collections import deque
from typing import Protocol

from waypost import _refusals
from waypost._backoff import backoff_seconds, pause_after
from waypost._connection import MIN_RENEWAL_SECONDS, Connection, Target, connect
from waypost._login import Login
from waypost._pending import COMPLETE, INTERRUPTED, Feed, Pending
from waypost.errors import CredentialExpired, Overloaded, StorageFull, TooLarge, Unavailable, WaypostError
from waypost.v1.session_pb2 import ClientBatch, Delivery, Recall, SessionReply, Welcome, WorkerUpdate

log = logging.getLogger("waypost")

_SWEEP_SECONDS = 0.1
_SILENT_HEARTBEATS = 3
_HANG_UP_SECONDS = 1
_FRAME_OVERHEAD_BYTES = 1100  # The longest RSA signature, the acknowledgement and their framing.
_CALL_OVERHEAD_BYTES = 128  # The id, the method's path and their framing.
_TRACE_OVERHEAD_BYTES = 8


class Worker(Protocol):
    """The side of a session that takes tasks."""

    def connected(self) -> None: ...
    def disconnected(self) -> None: ...
    def deliver(self, delivery: Delivery) -> None: ...
    def recall(self, recall: Recall) -> None: ...
    def refused(self, error: Exception) -> None: ...


class Session:
    """It connects on first use. A call costs no task and no timer: one sweep keeps all the times."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.welcome = Welcome()
        """That of the latest connection."""
        self._worker: Worker | None = None
        self._runner: asyncio.Task[None] | None = None
        self._closed = False
        self._connection: Connection | None = None
        self._outage: WaypostError | None = None
        self._unsent: deque[Pending] = deque()
        self._sent: dict[int, Pending] = {}
        self._resting: list[Pending] = []
        self._last_id = 0
        self._next_batch = ClientBatch()
        self._frame_due = False
        self._wake_writer = asyncio.Event()

    @property
    def connected(self) -> bool:
        return self._connection is not None

    def start(self, method: str, request: bytes, timeout: float, feed: Feed | None = None) -> Pending:
        """Queue a call, or with a feed a stream. Cancelling its outcome stops it.

        A stream's timeout bounds only the wait for a connection.
        """
        outcome: asyncio.Future[bytes] = self._running_loop().create_future()
        call = Pending(method, request, time.monotonic() + timeout, outcome, feed)
        if feed is not None:
            outcome.add_done_callback(lambda _: feed.close())
        self._unsent.append(call)
        self._wake_writer.set()
        return call

    def attach(self, worker: Worker) -> None:
        self._running_loop()
        self._worker = worker
        if self.connected:
            worker.connected()

    def update_worker(self, update: WorkerUpdate) -> None:
        """Credit belongs to a connection, so without one there is nothing to update."""
        if self.connected:
            self._next_batch.workers.append(update)
            self._send_frame()

    def return_credit(self, agent_type: str, credit: int, patience: int) -> None:
        """It waits for the next frame, unless more than `patience` of it is unsent."""
        if self.connected:
            updates = self._next_batch.workers
            if credit:
                (updates[-1] if updates else updates.add(agent_type=agent_type)).credit += credit
            if updates and updates[-1].credit > patience:
                self._send_frame()

    async def close(self) -> None:
        self._closed = True
        if self._runner is not None:
            try:
                if self.connected:
                    # gRPC finishes a cancelled stream's operations later, when their loop may have closed.
                    self._wake_writer.set()
                    await asyncio.wait([self._runner], timeout=_HANG_UP_SECONDS)
            finally:
                self._runner.cancel()
            await asyncio.wait([self._runner])
        self._fail_all(Unavailable("the client was closed"))

    def _running_loop(self) -> asyncio.AbstractEventLoop:
        if self._closed:
            raise RuntimeError("the client is closed")
        loop = asyncio.get_running_loop()
        if self._runner is None or self._runner.done():
            self._wake_writer = asyncio.Event()
            self._runner = loop.create_task(self._run(), name="waypost session")
        elif self._runner.get_loop() is not loop:
            raise RuntimeError("a Client works on one event loop: in other threads, use a BlockingClient")
        return loop

    async def _run(self) -> None:
        """Stay connected until a refusal that no retry can cure. The next call starts afresh."""
        sweeper = asyncio.create_task(self._sweep_forever())
        failures, addresses = 0, self.target.addresses
        try:
            while True:
                address = addresses.current
                try:
                    async with connect(self.target, address) as connection:
                        failures = 0
                        await self._converse(connection)
                except WaypostError as error:
                    if self._closed:
                        return
                    if not _refusals.may_pass(error):
                        raise
                    if self._outage is None:
                        log.warning("no connection to %s, trying again: %s", address, error)
                    self._outage = error
                    addresses.leave(address)
                await asyncio.sleep(backoff_seconds(failures // len(addresses.all)))
                failures += 1
        except Exception as error:
            self._fail_all(error)
            if self._worker is not None:
                self._worker.refused(error)
        finally:
            sweeper.cancel()

    async def _converse(self, connection: Connection) -> None:
        self._connection, self._outage = connection, None
        self.welcome = connection.welcome
        self._next_batch = ClientBatch()
        self._wake_writer.set()
        writer = asyncio.create_task(self._write(connection))
        sides = [writer, *(asyncio.create_task(side(connection)) for side in (self._read, self._keep_alive))]
        if self.target.login and connection.expires_at < math.inf:
            sides.append(asyncio.create_task(self._renew(connection, self.target.login)))
        try:
            if self._worker is not None:
                self._worker.connected()
            await asyncio.gather(*sides)
        except WaypostError as error:
            # gRPC may report the stream's end before the hang-up that caused it.
            if self._closed:
                await writer
            if self._is_cured_by_login(error):
                raise Unavailable("the token expired before it could be renewed") from None
            raise
        finally:
            for side in sides:
                side.cancel()
            self._connection = None
            self._take_back_sent()
            if self._worker is not None:
                self._worker.disconnected()

    def _take_back_sent(self) -> None:
        """A call goes again with its idempotency key. A stream's reader asks anew from its cursor."""
        for call in reversed(self._sent.values()):
            if call.feed is None or self._closed:
                self._unsent.appendleft(call)
            else:
                call.finish(INTERRUPTED)
        self._sent.clear()

    async def _write(self, connection: Connection) -> None:
        while True:
            await self._wake_writer.wait()
            await connection.keep_pace()
            self._wake_writer.clear()
            if self._closed:
                await connection.hang_up()
                return
            batch = self._next_batch
            self._add_calls(batch, connection.welcome)
            if batch.calls or self._frame_due:
                self._next_batch, self._frame_due = ClientBatch(), False
                # Freed only for the next frame, since the broker may read this one's calls first.
                for call_id in batch.cancels:
                    self._sent.pop(call_id, None)
                    self._wake_writer.set()
                await connection.send(batch)

    def _add_calls(self, batch: ClientBatch, welcome: Welcome) -> None:
        capacity = welcome.max_frame_bytes - _FRAME_OVERHEAD_BYTES
        room = capacity - batch.ByteSize()
        unsent, sent, max_calls, add = self._unsent, self._sent, welcome.max_calls, batch.calls.add
        while unsent and len(sent) < max_calls:
            call = unsent.popleft()
            size = len(call.request) + _CALL_OVERHEAD_BYTES
            if call.trace:
                size += sum(map(len, call.trace.values())) + _TRACE_OVERHEAD_BYTES
            if size > capacity:
                call.fail(_too_large(len(call.request), welcome.max_frame_bytes))
            elif size > room:
                unsent.appendleft(call)
                self._wake_writer.set()
                return
            elif not call.outcome.done():
                room -= size
                self._last_id += 1
                sent[self._last_id] = call
                add(id=self._last_id, method=call.method, request=call.request, **call.trace)

    def _send_frame(self) -> None:
        self._frame_due = True
        self._wake_writer.set()

    async def _read(self, connection: Connection) -> None:
        while True:
            frame = await connection.receive()
            for reply in frame.replies:
                self._settle(reply)
            if self._unsent:
                self._wake_writer.set()
            if self._worker is not None and not self._closed:
                for delivery in frame.deliveries:
                    # It goes with the next frame, which at the latest is a heartbeat.
                    self._next_batch.acknowledged = delivery.number
                    self._worker.deliver(delivery)
                for recall in frame.recalls:
                    self._worker.recall(recall)

    def _settle(self, reply: SessionReply) -> None:
        call_id, kind = reply.id, reply.WhichOneof("outcome")
        call = self._sent.get(call_id)
        if call is None:
            return
        if kind == "response" and call.feed is not None:
            if not call.outcome.done() and not call.feed.put(reply.response):
                call.finish(INTERRUPTED)
                self._cancel(call_id)
            return
        del self._sent[call_id]
        if kind != "error":
            call.finish(reply.response if call.feed is None else COMPLETE)
            return
        error = _refusals.from_message(reply.error)
        passing = isinstance(error, Unavailable) or self._is_cured_by_login(error)
        if passing and call.feed is None:
            call.retry_at = time.monotonic() + pause_after(error, call.failures)
            call.failures += 1
            call.last_refusal = error
            self._resting.append(call)
        elif passing:
            call.last_refusal = error
            call.finish(INTERRUPTED)
        else:
            call.fail(error)

    def _cancel(self, call_id: int) -> None:
        self._next_batch.cancels.append(call_id)
        self._send_frame()

    async def _keep_alive(self, connection: Connection) -> None:
        heartbeat = connection.welcome.heartbeat_seconds
        while True:
            await asyncio.sleep(heartbeat / 3)
            now = time.monotonic()
            if now - connection.last_heard > _SILENT_HEARTBEATS * heartbeat:
                raise Unavailable(
                    f"nothing was heard from the broker for {now - connection.last_heard:.1f} s"
                )
            if now - connection.last_sent > heartbeat / 2:
                self._send_frame()

    async def _renew(self, connection: Connection, login: Login) -> None:
        """Halfway through what the token has left, so that a failure leaves time for more tries."""
        while True:
            while (seconds := connection.renew_at - time.monotonic()) > 0:
                await asyncio.sleep(seconds)
            try:
                token = await login(connection.channel)
            except WaypostError as error:
                log.warning("the token was not renewed: %s", error)
            else:
                self._next_batch.renewal = token
                self._send_frame()
            now = time.monotonic()
            connection.renew_at = now + max((connection.expires_at - now) / 2, MIN_RENEWAL_SECONDS)

    def _is_cured_by_login(self, error: WaypostError) -> bool:
        return isinstance(error, CredentialExpired) and bool(self.target.login) and not self.target.key

    async def _sweep_forever(self) -> None:
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            self._sweep(time.monotonic())

    def _sweep(self, now: float) -> None:
        """Time calls out, stop those that nobody waits for, and send again those that have rested."""
        cancelled = set(self._next_batch.cancels)
        for call_id, call in self._sent.items():
            if call.feed is None and call.deadline <= now:
                call.fail(self._timed_out(call))
            if call.outcome.done() and call_id not in cancelled:
                self._cancel(call_id)
        waiting = [*self._resting, *self._unsent]
        self._resting.clear()
        self._unsent.clear()
        for call in waiting:
            if call.deadline <= now:
                call.fail(self._timed_out(call))
            if not call.outcome.done():
                (self._unsent if call.retry_at <= now else self._resting).append(call)
        if self._unsent:
            self._wake_writer.set()

    def _timed_out(self, call: Pending) -> Unavailable:
        cause = self._outage or call.last_refusal or "no reply came"
        name = call.method.rpartition("/")[2]
        message = f"{name} timed out on the broker at {self.target.addresses}: {cause}"
        if isinstance(cause, Overloaded | StorageFull):
            return type(cause)(message, **cause.details)
        return Unavailable(message)

    def _fail_all(self, error: Exception) -> None:
        for call in (*self._resting, *self._unsent):
            # Each waiter gets its own, or they would all add to one traceback.
            call.fail(copy.copy(error))
        self._resting.clear()
        self._unsent.clear()


def _too_large(size: int, limit: int) -> TooLarge:
    return TooLarge(
        f"a request of {size} bytes does not fit in a frame, whose limit max_frame_bytes is {limit}",
        limit="max_frame_bytes",
        maximum=limit,
    )
