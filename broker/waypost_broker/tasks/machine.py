"""A task's states, and every way from one to another. No I/O."""

import random
from hashlib import sha256
from typing import Any

import msgspec
from msgspec.structs import replace

from waypost.errors import InvalidTransition, LeaseLost, TooLarge
from waypost.v1.errors_pb2 import Error
from waypost.v1.messages_pb2 import ROLE_AGENT, ArtifactChunk, Message, Part
from waypost.v1.nodes_pb2 import NodeTrace
from waypost.v1.tasks_pb2 import CustomEvent, TaskEvent
from waypost_broker import checks, clock, payloads
from waypost_broker.config import Limits, Tasks
from waypost_broker.gate.call import BROKER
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

HAS_CHILDREN, CHILDREN_TO_RECALL = 1, 2
"""Values of a task's `offspring`. The second lasts until its end has reached them."""
HAS_WAITERS, WAITERS_TO_WAKE = 1, 2
"""Values of a task's `awaited`. The second lasts until they know of its pause or its end."""
TOOL = "tool:"
"""Starts the agent type of a call to a tool."""
PAUSE_SECONDS = 400 * 86400
"""For a wait that something else has the deadline of."""


class Retry(msgspec.Struct, frozen=True, array_like=True):
    max_attempts: int = 1
    delay_seconds: float = 0
    backoff: float = 1


class Retries(msgspec.Struct, frozen=True, array_like=True):
    on_error: Retry
    on_timeout: Retry


_read_retries = msgspec.json.Decoder(Retries).decode
_LONGEST_DELAY_SECONDS = 86400


def is_held(task: TaskRow) -> bool:
    """Whether it waits for an approver."""
    return bool(task.approval_id) and not task.approved and task.state == "input-required"


def waits_for_person(task: TaskRow) -> bool:
    """Whether it is paused for the inbox, and not for its caller's answer."""
    return is_held(task) or (bool(task.awaiting) and task.state == "input-required")


def waiting_for(approval_id: str, message_id: str) -> Message:
    return Message(
        message_id=message_id,
        role=ROLE_AGENT,
        parts=[Part(text=f"It waits for a person to decide the approval {approval_id}.")],
        metadata=payloads.encode({"approval_id": approval_id}),
    )


def approval_in(message: Message) -> str:
    """The entry of the inbox that the broker's own status message is about, if any."""
    return str(msgspec.json.decode(message.metadata or b"{}").get("approval_id", ""))


def hash_of_input(data: bytes, message: Message | None) -> str:
    """Of the JSON, or for a task with only a message, of its parts' contents one after another."""
    if message and data in (b"", b"null"):
        data = b"".join(
            part.raw or part.data or (part.text or part.url or part.stored.sha256).encode()
            for part in message.parts
        )
    return sha256(data).hexdigest()


def subject(task_id: str) -> str:
    return f"task/{task_id}"


def new_id(prefix: str, now: int) -> str:
    """Ids in order of time keep an index's inserts together, and are the order of lists."""
    return f"{prefix}_{now:013x}{random.getrandbits(60):015x}"


def cause(reason: str, message: str) -> Error:
    return Error(reason=reason, message=payloads.withhold_secrets(message))


class Step:
    """Builds one change to a task. `task` is a private copy, which shows what has been decided so far."""

    __slots__ = ("actor", "before", "change", "content", "is_answered", "now", "task")

    def __init__(self, task: TaskRow, actor: str, now: int = 0) -> None:
        self.now = now or clock.now()
        self.task = replace(task, revision=task.revision + 1, updated_at=self.now)
        self.before = task
        self.actor = actor
        self.change = Change([self.task])
        self.content: list[tuple[str, TaskEvent | None]] = []
        """The kind and content of each of the task's new events."""
        self.is_answered = False
        """For a call to a tool: the step is its sender's own word on the attempt."""

    @property
    def is_change(self) -> bool:
        task, before = self.task, self.before
        is_marked = (
            task.offspring != before.offspring
            or task.awaited != before.awaited
            or task.untold != before.untold
        )
        return bool(self.change.events or self.change.rows[1:] or is_marked)

    def submit(self, data: bytes, message: Message | None) -> None:
        task = self.task
        task.ready_at = self.now
        self._move(
            "submitted",
            TaskEvent(input=data, message=message),
            skill=task.skill,
            end_user=task.end_user,
            scopes=task.scopes,
            parent_id=task.parent_id,
            node_id=task.node_id,
            flow_version=task.flow_version,
            input_hash=hash_of_input(data, message) if data or not task.context_id else "",
        )

    def lease(self, node: str, context_version: int, input_hash: str) -> None:
        task = self.task
        self._allow("working")
        task.attempt += 1
        task.context_version, task.error = context_version, b""
        task.input_hash = input_hash if task.record_hashes else ""
        self.actor = task.agent_type
        self._move("working", None, context_version=context_version, input_hash=input_hash)
        task.node = node

    def holds(self, attempt: int) -> bool:
        return bool(self.task.node) and self.task.attempt == attempt

    def begin(self) -> None:
        """Working with no lease, for a task that the broker does itself."""
        self.task.attempt = self.task.attempt or 1
        self._move("working", None, repeat_of=self.task.awaiting)

    def fence(self, attempt: int) -> None:
        if not self.holds(attempt):
            task = self.task
            message = (
                f"Attempt {attempt} does not hold the task, which is {task.state} at attempt {task.attempt}."
            )
            raise LeaseLost(message, state=task.state, attempt=task.attempt)

    def progress(self, message: Message | None) -> None:
        self._record("progress", TaskEvent(message=message))

    def custom_event(self, event: CustomEvent) -> None:
        self._record("custom", TaskEvent(custom=event))

    def node_event(self, fact: NodeTrace) -> None:
        self._record("node", TaskEvent(node=fact), child_id=fact.task_id)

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

    def stop_clock(self, seconds: float) -> None:
        """Give a person this long. The time that the task had left is kept for when it resumes."""
        task = self.task
        task.untold = int(bool(task.business_key))
        task.time_left, task.deadline = (
            max(1, task.deadline - self.now),
            self.now + int(seconds * clock.SECOND),
        )

    def hold(self, approval_id: str, notice: Message, seconds: float) -> None:
        """Only a task that no agent has had can be held."""
        assert self.task.state == "submitted" and not self.task.attempt
        self.task.approval_id, self.task.state = approval_id, "input-required"
        self.stop_clock(seconds)
        self._record("input-required", TaskEvent(message=notice), approval_id=approval_id)

    def wait_for(self, awaited_id: str, entry_id: str) -> None:
        """Pause for a task that waits for this entry of the inbox, or for the entry itself."""
        task = self.task
        assert task.state in ("submitted", "working")
        task.awaiting, task.state, task.node, task.open_artifacts = awaited_id, "input-required", "", ()
        self.stop_clock(PAUSE_SECONDS)
        notice = waiting_for(entry_id, f"{task.task_id}.{task.last_event + 1}")
        self._record("input-required", TaskEvent(message=notice), approval_id=entry_id, awaited_id=awaited_id)

    def wake(self) -> None:
        self.task.awaiting = ""
        self.resume(None)

    def approve(self) -> None:
        self.task.approved = 1
        self.resume(None)

    def refuse_approval(self, error: Error) -> None:
        assert is_held(self.task)
        self.task.error, self.task.state = error.SerializeToString(), "rejected"
        self._record("rejected", TaskEvent(error=error), reason=error.reason)

    def resume(self, answer: Message | None) -> None:
        if is_held(self.task):
            raise InvalidTransition(
                f"The task waits for the approval {self.task.approval_id}, which no message can give.",
                state=self.task.state,
                approval_id=self.task.approval_id,
            )
        if waits_for_person(self.task):
            message = (
                f"The task waits for a person's word on {self.task.awaiting}, which no message can give."
            )
            raise InvalidTransition(message, state=self.task.state)
        if self.task.state not in PAUSED:
            raise InvalidTransition(
                f"The task is {self.task.state}, and waits for no answer.", state=self.task.state
            )
        task = self.task
        task.ready_at = self.now
        if task.time_left:
            task.deadline, task.time_left = self.now + task.time_left, 0
        self._move("submitted", TaskEvent(message=answer), message_hash=answer and hash_of_input(b"", answer))

    def complete(self, result: TaskEvent, output_version: int, output_hash: str) -> None:
        self.task.output_version, self.task.output_hash = output_version, output_hash
        output_hash = output_hash or sha256(result.output).hexdigest()
        self._move("completed", result, context_version=output_version, output_hash=output_hash)

    def end(self, state: str, error: Error, retry_at: int = 0, output: bytes = b"") -> None:
        """`output` is the result in which a tool reported the error."""
        self.task.error = error.SerializeToString()
        content, output_hash = TaskEvent(error=error, output=output), output and sha256(output).hexdigest()
        self._move(state, content, reason=error.reason, retry_at=retry_at, output_hash=output_hash)
        if self.task.offspring and state in TERMINAL:
            self.task.offspring = CHILDREN_TO_RECALL

    def release(self, error: Error) -> None:
        """Back to the queue at once, through no fault of the task's."""
        self.end("submitted", error)

    def fail_attempt(self, error: Error, policy: Tasks, output: bytes = b"") -> None:
        task = self.task
        if task.retries:
            retry = _read_retries(task.retries).on_error
            # A node with no retry of its own must still outlive a worker's crash, and keep its approval.
            is_spared = error.reason == "WORKER_LOST" or (
                task.approved and error.reason == "TOOL_UNAVAILABLE"
            )
            if retry.max_attempts > 1 or not is_spared:
                self._retry(error, retry)
                return
        task.failures += 1
        delay = clock.backoff(task.failures, policy.retry_delay_seconds, policy.max_retry_delay_seconds)
        task.ready_at = self.now + delay
        allowed = policy.max_attempts if task.retries else task.max_attempts
        if task.failures >= allowed or (task.ready_at >= task.deadline and not task.retries):
            self.end("failed", error, output=output)
        else:
            self.end("submitted", error, task.ready_at)

    def _retry(self, error: Error, retry: Retry) -> None:
        task = self.task
        task.failures += 1
        if task.failures >= retry.max_attempts:
            self.end("failed", error)
            return
        delay = min(retry.delay_seconds * retry.backoff ** (task.failures - 1), _LONGEST_DELAY_SECONDS)
        task.ready_at = self.now + int(delay * clock.SECOND)
        self.end("submitted", error, task.ready_at)

    def expire_if_overdue(self) -> bool:
        task = self.task
        if task.deadline > self.now or task.state in TERMINAL:
            return False
        what = "run" if task.flow_version else "task"
        error = cause("DEADLINE_EXCEEDED", f"The {what} was still {task.state} at its deadline.")
        if is_held(task):
            self.end("failed", cause("APPROVAL_EXPIRED", f"Nobody decided {task.approval_id} in time."))
        elif task.business_key and task.node:
            # The ledger makes this a doubt. A failure could fire an edge that pays in another way.
            self.release(error)
        elif task.retries and task.node:
            self._retry(error, _read_retries(task.retries).on_timeout)
        else:
            self.end("failed", error)
        return True

    def end_if_over_budget(self) -> bool:
        task = self.task
        if not 0 < task.token_budget < task.tokens or task.state in TERMINAL:
            return False
        message = f"Agents reported {task.tokens} tokens, and the budget is {task.token_budget}."
        self.actor = BROKER
        self.end("failed", cause("TOKEN_BUDGET_EXCEEDED", message))
        return True

    def check_room(self, limits: Limits, more_events: int = 0, more_bytes: int = 0) -> None:
        """For events that do not end the task: one that does always has room."""
        events, size = self.task.last_event + more_events, self.task.stored_bytes + more_bytes
        for limit, used in (("task_events", events), ("task_bytes", size)):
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
        self.content.append((kind, content))
        if task.awaited and (kind in TERMINAL or kind in PAUSED):
            task.awaited = WAITERS_TO_WAKE
        task.last_event += 1
        task.stored_bytes += len(payload)
        detail["attempt"], detail["tokens"] = task.attempt, task.tokens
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
