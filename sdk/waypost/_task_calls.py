"""The client's methods for tasks."""

import dataclasses
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any, Literal, TypedDict, Unpack

from waypost import _json
from waypost._approval_calls import write_policy
from waypost._calls import Calls, Rpc, names, scope_text
from waypost._content import Content, Message
from waypost._reading import enum_number, read
from waypost._records.approvals import ApprovalPolicy
from waypost._records.tasks import Execution, TaskEvent, TaskInfo, TaskState
from waypost._records.webhooks import Webhook
from waypost._webhook_calls import write_webhook
from waypost.v1 import tasks_pb2 as pb

_SUBMIT = Rpc(pb.DESCRIPTOR, "SubmitTask", pb.Task)
_EXECUTE = Rpc(pb.DESCRIPTOR, "ExecuteContext", pb.ExecuteContextResponse)
_GET = Rpc(pb.DESCRIPTOR, "GetTask", pb.Task)
_LIST = Rpc(pb.DESCRIPTOR, "ListTasks", pb.ListTasksResponse)
_WATCH = Rpc(pb.DESCRIPTOR, "WatchTask", pb.TaskEvent)
_WATCH_MANY = Rpc(pb.DESCRIPTOR, "WatchTasks", pb.WatchTasksResponse)
_CANCEL = Rpc(pb.DESCRIPTOR, "CancelTask", pb.Task)
_RESUME = Rpc(pb.DESCRIPTOR, "ResumeTask", pb.Task)


class _TaskOptions(TypedDict, total=False):
    context_id: str
    context_version: int | None
    message: Content | Message | None
    write_output: Literal["merge", "replace"] | None
    deadline_seconds: float
    max_attempts: int
    metadata: dict[str, Any] | None
    skill: str
    tags: Sequence[str]
    query: str
    schema_id: str
    conversation_id: str
    accepted_output_modes: Sequence[str]
    webhook: Webhook | str | None
    parent_task_id: str | None
    scopes: Sequence[str] | None
    token_budget: int
    approval: ApprovalPolicy | None
    intent: str
    idempotency_key: str


class TaskCalls(Calls):
    async def submit_task(
        self,
        agent_type: str = "",
        input: Any = None,
        *,
        context_id: str = "",
        context_version: int | None = None,
        message: Content | Message | None = None,
        write_output: Literal["merge", "replace"] | None = None,
        wait_seconds: float = 0,
        deadline_seconds: float = 0,
        max_attempts: int = 0,
        metadata: dict[str, Any] | None = None,
        skill: str = "",
        tags: Sequence[str] = (),
        query: str = "",
        schema_id: str = "",
        conversation_id: str = "",
        accepted_output_modes: Sequence[str] = (),
        webhook: Webhook | str | None = None,
        parent_task_id: str | None = None,
        scopes: Sequence[str] | None = None,
        token_budget: int = 0,
        approval: ApprovalPolicy | None = None,
        intent: str = "",
        idempotency_key: str = "",
    ) -> TaskInfo:
        """Store a task with an input, a context or a message, and return at once.

        With `wait_seconds` (at most 60), return it with its content once it ends or pauses, or after that.

        Without `agent_type`, the broker routes it by `skill`, `tags` and `query`, or raises NoMatchingSkill
        or AmbiguousSkill. A `query` with nothing else to work on is also the task's message.
        In a handler, the task is a child of the handler's, unless `parent_task_id` is "".
        """
        destination = {"input_agent_type": agent_type} if agent_type else {"schema_id": schema_id}
        request = pb.SubmitTaskRequest(
            agent_type=agent_type,
            input=b"" if input is None else await self._document(input, **destination),
            context_id=context_id,
            context_version=context_version,
            message=None if message is None else await self._message(message, idempotency_key),
            write_output=enum_number(pb.OutputMode.DESCRIPTOR, write_output),
            wait_seconds=wait_seconds,
            deadline_seconds=deadline_seconds,
            max_attempts=max_attempts,
            metadata=_json.encode_optional(metadata),
            skill=skill,
            tags=names(tags),
            query=query,
            schema_id=schema_id,
            conversation_id=conversation_id,
            accepted_output_modes=names(accepted_output_modes),
            webhook=write_webhook(webhook),
            parent_task_id=self._parent(parent_task_id),
            scope=scope_text(scopes),
            token_budget=token_budget,
            approval=write_policy(approval),
            intent=intent,
            idempotency_key=idempotency_key,
        )
        return read(TaskInfo, await self._call(_SUBMIT, request, wait_seconds))

    async def run_task(
        self,
        /,
        agent_type: str = "",
        input: Any = None,
        *,
        timeout: float | None = None,
        **options: Unpack[_TaskOptions],
    ) -> TaskInfo:
        """`submit_task` with these options and then `wait_task`, in one request if the task is quick."""
        task_id = ""

        async def ask(seconds: float) -> TaskInfo:
            nonlocal task_id
            if task_id:
                return await self._poll_task(task_id, seconds)
            # With no wait at all, the reply would lack the content of a task that an earlier try finished.
            task = await self.submit_task(agent_type, input, wait_seconds=max(seconds, 0.001), **options)
            task_id = task.task_id
            return task

        return await self._wait(ask, timeout, _name)

    async def execute(
        self,
        agent_type: str,
        context_id: str,
        *,
        context_version: int | None = None,
        write_output: Literal["merge", "replace"] | None = None,
        deadline_seconds: float = 60,
        max_attempts: int = 0,
        parent_task_id: str | None = None,
        scopes: Sequence[str] | None = None,
        intent: str = "",
        idempotency_key: str = "",
    ) -> Execution:
        """Give a context to an agent and wait for its output. TaskFailed if there is none."""
        request = pb.ExecuteContextRequest(
            context_id=context_id,
            agent_type=agent_type,
            context_version=context_version,
            write_output=enum_number(pb.OutputMode.DESCRIPTOR, write_output),
            deadline_seconds=deadline_seconds,
            max_attempts=max_attempts,
            parent_task_id=self._parent(parent_task_id),
            scope=scope_text(scopes),
            intent=intent,
            idempotency_key=idempotency_key,
        )
        return read(Execution, await self._call(_EXECUTE, request, deadline_seconds))

    async def get_task(self, task_id: str) -> TaskInfo:
        """Read a task with its messages and artifacts."""
        return await self._poll_task(task_id, 0)

    async def wait_task(self, task_id: str, *, timeout: float | None = None) -> TaskInfo:
        """Wait until the task has ended, in whatever state, or needs an answer. Else TimeoutError."""
        return await self._wait(lambda seconds: self._poll_task(task_id, seconds), timeout, _name)

    def list_tasks(
        self,
        *,
        agent_type: str = "",
        context_id: str = "",
        conversation_id: str = "",
        submitted_by: str = "",
        parent_task_id: str = "",
        state: TaskState | None = None,
    ) -> AsyncGenerator[TaskInfo, None]:
        """Tasks without their content, newest first."""
        request = pb.ListTasksRequest(
            agent_type=agent_type,
            context_id=context_id,
            conversation_id=conversation_id,
            submitted_by=submitted_by,
            parent_task_id=parent_task_id,
            state=enum_number(pb.TaskState.DESCRIPTOR, state),
        )
        return self._list(_LIST, request, "tasks", TaskInfo)

    def watch_task(self, task_id: str, *, after: int = 0) -> AsyncGenerator[TaskEvent, None]:
        """The task's events after number `after`, up to and including the terminal one."""
        request = pb.WatchTaskRequest(task_id=task_id, after=after)

        def advance(event: pb.TaskEvent) -> TaskEvent:
            request.after = event.number
            return read(TaskEvent, event)

        return self._watch(_WATCH, request, advance)

    async def watch_tasks(
        self, *, agent_type: str = "", context_id: str = "", cursor: str = "", from_start: bool = False
    ) -> AsyncGenerator[TaskEvent, None]:
        """The events of many tasks: after `cursor`, from the start, or else from when iteration begins."""
        request = pb.WatchTasksRequest(
            agent_type=agent_type, context_id=context_id, cursor=cursor, from_start=from_start
        )
        async with aclosing(self._places(request)) as places:
            async for place in places:
                if place.HasField("event"):
                    yield dataclasses.replace(read(TaskEvent, place.event), cursor=place.cursor)

    async def get_task_cursor(self) -> str:
        """The present place for `watch_tasks`, so that a watch begun later misses nothing from now on."""
        async with aclosing(self._places(pb.WatchTasksRequest())) as places:
            return (await anext(places)).cursor

    async def cancel_task(self, task_id: str, reason: str = "", *, idempotency_key: str = "") -> TaskInfo:
        """Cancel a task. InvalidTransition if it has ended in another way."""
        request = pb.CancelTaskRequest(task_id=task_id, reason=reason, idempotency_key=idempotency_key)
        return read(TaskInfo, await self._call(_CANCEL, request))

    async def resume_task(
        self,
        task_id: str,
        answer: Content | Message,
        *,
        webhook: Webhook | str | None = None,
        idempotency_key: str = "",
    ) -> TaskInfo:
        """Answer a task that is input-required or auth-required."""
        request = pb.ResumeTaskRequest(
            task_id=task_id,
            message=await self._message(answer, idempotency_key),
            webhook=write_webhook(webhook),
            idempotency_key=idempotency_key,
        )
        return read(TaskInfo, await self._call(_RESUME, request))

    async def _poll_task(self, task_id: str, seconds: float) -> TaskInfo:
        request = pb.GetTaskRequest(task_id=task_id, wait_seconds=seconds)
        return read(TaskInfo, await self._call(_GET, request, seconds))

    def _places(self, request: pb.WatchTasksRequest) -> AsyncGenerator[pb.WatchTasksResponse, None]:
        def advance(place: pb.WatchTasksResponse) -> pb.WatchTasksResponse:
            request.cursor = place.cursor
            return place

        return self._watch(_WATCH_MANY, request, advance)


def _name(task: TaskInfo) -> str:
    return f"task {task.task_id}"
