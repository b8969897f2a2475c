"""One attempt at a task on an A2A server: start it or pick it up, and follow it until it settles."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, Callable

from a2a.types import a2a_pb2 as a2a
from msgspec.structs import replace

from waypost.errors import LeaseLost, TooLarge, WaypostError
from waypost.v1.messages_pb2 import Message, Part
from waypost_broker import payloads
from waypost_broker.a2a.content import read_artifact, read_message
from waypost_broker.outbound.a2a import outcomes
from waypost_broker.outbound.a2a.binding import NotFound, garbage
from waypost_broker.outbound.a2a.callbacks import Callback
from waypost_broker.outbound.a2a.connection import Connection
from waypost_broker.outbound.a2a.mirror import Mirror
from waypost_broker.outbound.a2a.place import PAUSED, Place, digest, read_place
from waypost_broker.outbound.a2a.requests import send_request
from waypost_broker.outbound.attempt import Attempt
from waypost_broker.outbound.target import CallFailed
from waypost_broker.store.store import Store
from waypost_broker.tasks.machine import TERMINAL

_FIRST_POLL_SECONDS = 0.05
_ENDED = (a2a.TASK_STATE_COMPLETED, a2a.TASK_STATE_FAILED, a2a.TASK_STATE_CANCELED, a2a.TASK_STATE_REJECTED)

_Updates = AsyncGenerator[a2a.StreamResponse, None]
_Outcome = a2a.TaskStatus | a2a.Message
"""A status that ends or pauses the task, or a message in place of a task."""


class Relay:
    def __init__(
        self,
        store: Store,
        attempt: Attempt,
        server: Connection,
        callback: Callback | None,
        abandon: Callable[[str], None],
    ) -> None:
        """`abandon` cancels a remote task whose id could not be stored."""
        self._store = store
        self._attempt = attempt
        self._server = server
        self._callback = callback
        self._abandon = abandon
        self._config = attempt.target.config
        self._mirror = Mirror(attempt)
        self._place = read_place(attempt.delivery.checkpoint)
        self._patience = time.monotonic() + attempt.target.seconds
        """Until when the server may go on showing a question that has been answered."""
        self._break = ""
        """Why the last stream ended early. It is often the only cause that a crashed agent gives."""

    async def run(self) -> None:
        if self._attempt.delivery.attempt > 1:
            await self._mirror.restore(self._store)
        outcome, pause = await self._start(), _FIRST_POLL_SECONDS
        while outcome is None:
            outcome = await self._wait(pause) or await self._take_task(await self._poll())
            pause = min(2 * pause, self._config.a2a.poll_seconds)
        if isinstance(outcome, a2a.Message):
            await self._attempt.report(
                complete=outcomes.from_message(read_message(outcome), self._config.limits)
            )
        else:
            await self._settle(outcome)

    async def _start(self) -> _Outcome | None:
        turn = self._attempt.turn
        if self._place.remote_task_id:
            try:
                task = await self._read_task()
            except NotFound:
                self._place = Place()
            else:
                # If the server has moved on by itself, the answer is to a question that it no longer asks.
                if self._place.turn == turn or not self._place.is_asked_by(task.status):
                    return await self._take_task(task)
                await self._take_artifacts(task, last=False)
                self._place = replace(self._place, answered_status_at=task.status.timestamp.ToNanoseconds())
        if turn > 1 and not self._place.remote_task_id:
            raise CallFailed("The agent no longer knows the task that the answer is for.", permanent=True)
        try:
            return await self._send()
        except CallFailed as error:
            if not (error.permanent and self._callback):
                raise
        # The refusal may be of the callback's address.
        self._callback = None
        return await self._send()

    async def _send(self) -> _Outcome | None:
        request = await send_request(self._store, self._attempt, self._place, self._server.packed)
        if callback := self._callback:
            push = request.configuration.task_push_notification_config
            push.id, push.url, push.token = "waypost", callback.url, callback.credential
            push.authentication.scheme, push.authentication.credentials = "Bearer", callback.credential
        async with contextlib.aclosing(self._server.send(request)) as updates:
            # Without the remote task's id, a cancel could not be passed on.
            with self._attempt.uninterrupted():
                first = await anext(updates)
                if first.HasField("message"):
                    return first.message
                await self._remember(first)
            self._patience = time.monotonic() + self._attempt.target.seconds
            return await self._take(first) or await self._follow(updates)

    async def _remember(self, first: a2a.StreamResponse) -> None:
        task_id, context_id = _ids(first)
        if not task_id:
            raise garbage("its task has no id.")
        context_id = context_id or self._place.remote_context_id
        try:
            await self._save(remote_task_id=task_id, remote_context_id=context_id, turn=self._attempt.turn)
        except WaypostError as refusal:
            # Another attempt sends the same message, and the server may give it this very task.
            if not isinstance(refusal, LeaseLost) or refusal.details["state"] in TERMINAL:
                self._abandon(task_id)
            raise

    async def _wait(self, pause: float) -> _Outcome | None:
        """Returns None when it is time to read the task."""
        if self._server.capabilities.streaming:
            if outcome := await self._subscribe():
                return outcome
        elif self._callback:
            await self._callback.wait(self._config.a2a.poll_seconds)
            pause = _FIRST_POLL_SECONDS
        await asyncio.sleep(pause)
        return None

    async def _subscribe(self) -> _Outcome | None:
        earlier_break = self._break
        async with contextlib.aclosing(self._server.subscribe(self._place.remote_task_id)) as updates:
            outcome = await self._follow(updates)
        self._break = earlier_break or self._break
        if outcome:
            # A subscription's first updates may repeat its snapshot, or leave a gap after it.
            with contextlib.suppress(NotFound):
                await self._take_artifacts(await self._read_task(), last=True)
        return outcome

    async def _follow(self, updates: _Updates) -> _Outcome | None:
        """A stream that breaks costs no attempt, as long as the task can still be read."""
        try:
            async for update in updates:
                if outcome := await self._take(update):
                    return outcome
        except CallFailed as error:
            self._break = str(error)
        return None

    async def _read_task(self) -> a2a.Task:
        """Safe to repeat, so it costs an attempt only if it fails for as long as a call may take."""
        pause, give_up_at = _FIRST_POLL_SECONDS, 0.0
        while True:
            try:
                return await self._server.get(self._place.remote_task_id)
            except CallFailed as error:
                give_up_at = give_up_at or time.monotonic() + self._attempt.target.seconds
                if error.permanent or time.monotonic() >= give_up_at:
                    raise
            await asyncio.sleep(pause)
            pause = min(2 * pause, self._config.a2a.poll_seconds)

    async def _poll(self) -> a2a.Task:
        try:
            return await self._read_task()
        except CallFailed as error:
            cause = f"{error} Before that, its stream broke: {self._break}" if self._break else str(error)
            # The next attempt starts a task anew that the server has lost.
            raise CallFailed(cause, permanent=error.permanent and not isinstance(error, NotFound)) from None

    async def _take(self, update: a2a.StreamResponse) -> _Outcome | None:
        if update.HasField("message"):
            await self._mirror.progress(read_message(update.message))
        elif _ids(update)[0] != self._place.remote_task_id:
            raise garbage("it speaks of another task.")
        elif update.HasField("task"):
            return await self._take_task(update.task)
        elif update.HasField("status_update"):
            return await self._take_status(update.status_update.status)
        else:
            piece = update.artifact_update
            await self._mirror.add(read_artifact(piece.artifact), piece.append, piece.last_chunk)
        return None

    async def _take_task(self, task: a2a.Task) -> _Outcome | None:
        await self._take_artifacts(task, last=task.status.state in _ENDED)
        if self._place.has_answered(task.status) and time.monotonic() < self._patience:
            return None
        return await self._take_status(task.status)

    async def _take_artifacts(self, task: a2a.Task, last: bool) -> None:
        for artifact in task.artifacts:
            await self._mirror.match(read_artifact(artifact), last)

    async def _take_status(self, status: a2a.TaskStatus) -> _Outcome | None:
        if status.state in _ENDED or status.state in PAUSED:
            return status
        self._place, self._break = replace(self._place, answered_status_at=None), ""
        # Some servers show the caller's own message in the first status.
        if status.message.role != a2a.ROLE_USER:
            await self._mirror.progress(read_message(status.message))
        return None

    async def _settle(self, status: a2a.TaskStatus) -> None:
        report, message = self._attempt.report, read_message(status.message)
        if status.state == a2a.TASK_STATE_COMPLETED:
            artifacts = self._mirror.artifacts.values()
            await report(complete=outcomes.from_task(artifacts, message, self._config.limits))
        elif status.state == a2a.TASK_STATE_REJECTED:
            await report(reject=self._attempt.target.redacted(outcomes.cause(message)))
        elif kind := PAUSED.get(status.state):
            await self._save(turn=self._attempt.turn, question=digest(status), answered_status_at=None)
            wordless = Message(parts=[Part(text=f"The task is {kind.replace('_', '-')}.")])
            await report(**{kind: message if message.parts else wordless})
        else:
            with contextlib.suppress(TooLarge):
                await self._save(ended=True)
                await self._mirror.seal()
            verb = "canceled" if status.state == a2a.TASK_STATE_CANCELED else "failed"
            cause = outcomes.cause(message)
            raise CallFailed(cause or f"The agent {verb} the task. {self._break}".strip(), permanent=True)

    async def _save(self, **changes: object) -> None:
        self._place = replace(self._place, **changes)
        await self._attempt.report(checkpoint=payloads.encode(self._place))


def _ids(update: a2a.StreamResponse) -> tuple[str, str]:
    """Those of the task and its context."""
    if update.HasField("task"):
        return update.task.id, update.task.context_id
    event = update.status_update if update.HasField("status_update") else update.artifact_update
    return event.task_id, event.context_id
