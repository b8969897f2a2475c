"""What a handler is given: the task's facts, and the means to report on it."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from datetime import UTC, datetime
from functools import wraps
from typing import Any, Concatenate, NoReturn, ParamSpec, TypeVar

from waypost import _json, _tracing
from waypost._blocking import BlockingClient, wait_for
from waypost._client import Client
from waypost._content import Artifact, Content, Message, to_parts
from waypost._lease import Lease
from waypost._reading import read
from waypost._records.tasks import TaskInfo
from waypost.errors import LeaseLost, ToolFailed
from waypost.v1 import messages_pb2, tasks_pb2

P = ParamSpec("P")
R = TypeVar("R")


class _Facts:
    def __init__(self, lease: Lease) -> None:
        delivery = lease.delivery
        self._lease = lease
        self.task_id: str = delivery.task_id
        self.attempt: int = delivery.attempt
        """Counts deliveries from 1, including those after an answer."""
        self.input: Any = _json.decode(delivery.input)
        """The task's input or its context's data. None for a task with only a message."""
        self.schema_id: str = delivery.schema_id
        self.context_id: str = delivery.context_id
        self.context_version: int = delivery.context_version
        self.messages: tuple[Message, ...] = tuple(read(Message, sent) for sent in delivery.messages)
        self.checkpoint: Any = _json.decode(delivery.checkpoint)
        """What an earlier attempt last saved, or None."""
        self.intent: str = delivery.intent
        self.submitted_by: str = delivery.submitted_by
        self.metadata: dict[str, Any] | None = _json.decode(delivery.metadata)
        self.trace_id: str = delivery.trace_id
        self.trace_headers: dict[str, str] = _tracing.headers_of(delivery)
        """`traceparent` and any `tracestate`, for the handler's own requests. Empty if it is not traced."""
        self.conversation_id: str = delivery.conversation_id
        """Groups related tasks. The submitter chooses it, so key anything private on `submitted_by` too."""
        self.skill: str = delivery.skill
        self.accepted_output_modes: tuple[str, ...] = tuple(delivery.accepted_output_modes)
        self.parent_task_id: str = delivery.parent_task_id
        """The run that it is a node of, or the task that it was started on behalf of."""
        self.node_id: str = delivery.node_id
        self.token_budget: int = delivery.token_budget
        """0 is no limit."""
        self.approval_id: str = delivery.approval_id
        self.end_user: str = delivery.end_user
        """The person that the work at the top of its chain was started by, as "user:NAME"."""
        self.scopes: tuple[str, ...] = tuple(delivery.scopes)
        """What it may do in that person's name. "*" is every scope."""
        self.token: str = delivery.task_token
        """A short-lived JWT that acts for this attempt. Empty if the task has no end user and no scopes."""

    @property
    def deadline(self) -> datetime:
        return self._lease.delivery.deadline.ToDatetime(UTC)

    @property
    def text(self) -> str:
        """The text of the message that the task began with."""
        return self.messages[0].text if self.messages and self.messages[0].role == "user" else ""

    @property
    def answer(self) -> Message | None:
        """The caller's answer to the agent's latest question, or None if it has asked none."""
        asked = any(message.role == "agent" for message in self.messages)
        return self.messages[-1] if asked and self.messages[-1].role == "user" else None

    @property
    def canceled(self) -> bool:
        """Whether this attempt has lost the task. Every report then raises LeaseLost."""
        return self._lease.lost


class Task(_Facts):
    """One attempt at a task, for an async handler. Each report is on disk when it returns."""

    @property
    def client(self) -> Client:
        """The agent's client."""
        return self._lease.client

    async def progress(self, content: Content | Message) -> None:
        """Tell watchers how it is going."""
        await self._lease.report(progress=await self.client._message(content))

    async def artifact(
        self,
        artifact_id: str,
        content: Content,
        *,
        name: str = "",
        description: str = "",
        metadata: dict[str, Any] | None = None,
        append: bool = False,
        last_chunk: bool = True,
    ) -> None:
        """Send an artifact. In pieces: `append` on all but the first, `last_chunk` on the last only."""
        artifact = await self.client._artifact(
            Artifact(
                artifact_id=artifact_id,
                name=name,
                description=description,
                parts=to_parts(content),
                metadata=metadata,
            )
        )
        await self._lease.report(
            chunk=messages_pb2.ArtifactChunk(artifact=artifact, append=append, last_chunk=last_chunk)
        )

    async def emit(self, name: str, data: Any = None) -> None:
        """Report a custom event, on which a flow's edge can fire while this task goes on."""
        await self._lease.report(
            event=tasks_pb2.CustomEvent(name=name, data=await self.client._document(data))
        )

    async def report_tokens(self, tokens: int) -> None:
        """Add to the tokens used. If that breaks a budget, the task ends and the handler is cancelled."""
        if tokens:
            await self._lease.report(tokens=tokens)

    async def call_tool(
        self, name: str, arguments: dict[str, Any] | None = None, *, business_key: str = ""
    ) -> Any:
        """The tool's structured content, or else its text. Raises the call's error.

        If the call needs a person, the task pauses as in `wait_for`, and the same call then gets the outcome.
        """
        call = await self.client.call_tool(
            name, arguments, business_key=business_key, parent_task_id=self.task_id
        )
        if call.question is not None:
            raise ToolFailed(f"{name} asks a question, which takes `client.call_tool`", call_id=call.call_id)
        if call.state == "input-required":
            await self._pause_for(call.call_id)
        return call.output

    async def wait_for(self, task_id: str) -> TaskInfo:
        """Wait until a task, run or tool call that this one started has ended or asks a question.

        While that waits for a person, this attempt ends and holds no worker. The handler then runs again
        from the top, so save the id in a checkpoint, or submit with an idempotency key.
        """
        child = await self.client.wait_task(task_id)
        if child.waits_for:
            await self._pause_for(task_id)
        return child

    async def _pause_for(self, task_id: str) -> NoReturn:
        await self._lease.report(wait_for=task_id)
        self._lease.lose()
        await asyncio.sleep(0)
        raise LeaseLost(f"the task waits for {task_id}, and its handler will run again")

    async def new_token(self, scopes: Sequence[str] | None = None) -> str:
        """A fresh token for this attempt, with fewer scopes if they are given. Any task can have one."""
        return (await self.client.create_task_token(self.task_id, self.attempt, scopes=scopes)).token

    async def save_checkpoint(self, value: Any) -> None:
        """Save a JSON value, which the next attempt gets as `checkpoint`."""
        await self._lease.report(checkpoint=await self.client._document(value))


def _blocking(
    method: Callable[Concatenate[Task, P], Coroutine[Any, Any, R]],
) -> Callable[Concatenate["BlockingTask", P], R]:
    @wraps(method)
    def call(self: "BlockingTask", /, *args: P.args, **kwargs: P.kwargs) -> R:
        return wait_for(method(self._task, *args, **kwargs), self._loop)

    return call


class BlockingTask(_Facts):
    """A `Task` for a plain function. A thread cannot be interrupted: long work should check `canceled`."""

    def __init__(self, task: Task) -> None:
        vars(self).update(vars(task))
        self._task = task
        self._loop = asyncio.get_running_loop()
        self.client = BlockingClient._sharing(task.client, self._loop)
        """The agent's client."""

    progress = _blocking(Task.progress)
    artifact = _blocking(Task.artifact)
    emit = _blocking(Task.emit)
    call_tool = _blocking(Task.call_tool)
    wait_for = _blocking(Task.wait_for)
    report_tokens = _blocking(Task.report_tokens)
    new_token = _blocking(Task.new_token)
    save_checkpoint = _blocking(Task.save_checkpoint)
