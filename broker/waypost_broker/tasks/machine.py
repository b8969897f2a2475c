"""A task's states, and every way from one to another. No I/O."""

import random
from typing import Any

from msgspec.structs import replace

from waypost.errors import InvalidTransition, LeaseLost, TooLarge
from waypost.v1.errors_pb2 import Error
from waypost.v1.messages_pb2 import ArtifactChunk, Message
from waypost.v1.tasks_pb2 import TaskEvent
from waypost_broker import checks, clock, payloads
from waypost_broker.config import Limits, Tasks
from waypost_broker.store.change import Change
from waypost_broker.store.rows import Checkpoint, Event, TaskRow

TERMINAL = frozenset({"completed", "failed", "canceled", "rejected"})
PAUSED = frozenset({"input-required", "auth-required"})
TRANSITIONS: dict[str, frozenset[str]] = {
    "": frozenset({"submitted"}),
    "submitted": frozenset({"working", "failed", "canceled"}),
    "working": TERMINAL | PAUSED | {"submitted"},
    **dict.fromkeys(PAUSED, frozenset({"submitted", "failed", "canceled"})),
    **dict.fromkeys(TERMINAL, frozenset()),
}


def subject(task_id: str) -> str:
    return f"task/{task_id}"


def cause(reason: str, message: str) -> Error:
    return Error(reason=reason, message=payloads.withhold_secrets(message))


class Step:
    """Builds one change to a task. `task` is a private copy, which shows what has been decided so far."""

    __slots__ = ("actor", "before", "change", "now", "task")

    def __init__(self, task: TaskRow, actor: str) -> None:
        self.now = clock.now()
        self.task = replace(task, revision=task.revision + 1, updated_at=self.now)
        self.before = task
        self.actor = actor
        self.change = Change([self.task])

    def submit(self, data: bytes, message: Message | None) -> None:
        self.task.ready_at = self.now
        self._move("submitted", TaskEvent(input=data, message=message))

    def lease(self, node: str, context_version: int, input_hash: str) -> None:
        task = self.task
        self._allow("working")
        task.attempt += 1
        task.context_version, task.input_hash, task.error = context_version, input_hash, b""
        self.actor = task.agent_type
        self._move("working", None, context_version=context_version, input_hash=input_hash)
        task.node = node

    def holds(self, attempt: int) -> bool:
        return self.task.state == "working" and self.task.attempt == attempt

    def fence(self, attempt: int) -> None:
        if not self.holds(attempt):
            task = self.task
            message = (
                f"Attempt {attempt} does not hold the task, which is {task.state} at attempt {task.attempt}."
            )
            raise LeaseLost(message, state=task.state, attempt=task.attempt)

    def progress(self, message: Message) -> None:
        self._record("progress", TaskEvent(message=message))

    def add_chunk(self, chunk: ArtifactChunk) -> None:
        task, artifact_id = self.task, chunk.artifact.artifact_id
        if chunk.append and artifact_id not in task.open_artifacts:
            raise InvalidTransition(
                f"This attempt has no unfinished artifact {checks.quoted(artifact_id)} to append to."
                " Start it anew."
            )
        others = [name for name in task.open_artifacts if name != artifact_id]
        task.open_artifacts = checks.few(
            others if chunk.last_chunk else [*others, artifact_id], "open artifacts"
        )
        self._record("artifact", TaskEvent(chunk=chunk))

    def checkpoint(self, data: bytes) -> None:
        self.change.rows.append(Checkpoint(self.task.tenant, self.task.task_id, data))
        self._record("checkpoint", None)

    def pause(self, state: str, question: Message) -> None:
        self._move(state, TaskEvent(message=question))

    def resume(self, answer: Message) -> None:
        if self.task.state not in PAUSED:
            raise InvalidTransition(
                f"The task is {self.task.state}, and waits for no answer.", state=self.task.state
            )
        self.task.ready_at = self.now
        self._move("submitted", TaskEvent(message=answer))

    def complete(self, result: TaskEvent, output_version: int, output_hash: str) -> None:
        self.task.output_version, self.task.output_hash = output_version, output_hash
        self._move("completed", result, context_version=output_version, output_hash=output_hash)

    def end(self, state: str, error: Error, retry_at: int = 0) -> None:
        self.task.error = error.SerializeToString()
        self._move(state, TaskEvent(error=error), reason=error.reason, retry_at=retry_at)

    def release(self, error: Error) -> None:
        """Back to the queue at once, through no fault of the task's."""
        self.end("submitted", error)

    def fail_attempt(self, error: Error, policy: Tasks) -> None:
        task = self.task
        task.failures += 1
        delay = min(policy.retry_delay_seconds * 2 ** (task.failures - 1), policy.max_retry_delay_seconds)
        task.ready_at = self.now + int(delay * random.uniform(0.5, 1) * clock.SECOND)
        if task.failures >= task.max_attempts or task.ready_at >= task.deadline:
            self.end("failed", error)
        else:
            self.end("submitted", error, task.ready_at)

    def expire_if_overdue(self) -> bool:
        overdue = self.task.deadline <= self.now and self.task.state not in TERMINAL
        if overdue:
            self.end(
                "failed", cause("DEADLINE_EXCEEDED", f"The task was still {self.task.state} at its deadline.")
            )
        return overdue

    def check_room(self, limits: Limits) -> None:
        """For a step that does not end the task: one that does always has room."""
        for limit, used in (("task_events", self.task.last_event), ("task_bytes", self.task.stored_bytes)):
            if used > (maximum := getattr(limits, limit)):
                raise TooLarge(
                    f"The task would be over its limit of {maximum} {limit}.", limit=limit, maximum=maximum
                )

    def _allow(self, state: str) -> None:
        if state not in TRANSITIONS[self.task.state]:
            raise InvalidTransition(
                f"The task is {self.task.state}, and cannot become {state}.", state=self.task.state
            )

    def _move(self, state: str, content: TaskEvent | None, **detail: Any) -> None:
        self._allow(state)
        self.task.state, self.task.node, self.task.open_artifacts = state, "", ()
        self._record(state, content, **detail)

    def _record(self, kind: str, content: TaskEvent | None, **detail: Any) -> None:
        task = self.task
        payload = content.SerializeToString() if content else b""
        task.last_event += 1
        task.stored_bytes += len(payload)
        detail["attempt"] = task.attempt
        facts = payloads.encode({name: value for name, value in detail.items() if value}).decode()
        self.change.events.append(
            Event(
                task.tenant,
                subject(task.task_id),
                task.last_event,
                kind,
                self.actor,
                self.now,
                payload,
                facts,
                task.context_id,
                task.agent_type,
                task.owner,
            )
        )
