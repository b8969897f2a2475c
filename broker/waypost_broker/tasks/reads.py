"""The RPCs that read, list and follow single tasks."""

import asyncio
import contextlib
import re
from collections.abc import AsyncGenerator

import msgspec

from waypost.errors import StaleVersion, TaskFailed
from waypost.v1 import tasks_pb2 as pb
from waypost.v1.errors_pb2 import Error
from waypost_broker import checks, clock
from waypost_broker.gate.call import Call
from waypost_broker.hub import Hub
from waypost_broker.store.rows import TaskRow
from waypost_broker.store.store import Store
from waypost_broker.tasks import machine, views
from waypost_broker.tasks.machine import PAUSED, TERMINAL
from waypost_broker.tasks.recent import RecentEvents

_SETTLED = TERMINAL | PAUSED
_PAGE_TOKEN = re.compile(r"((?P<time>[0-9]{1,18})-(?P<task_id>task_[0-9a-f]{28}))?")


class TaskReads:
    def __init__(self, store: Store, hub: Hub, recent: RecentEvents) -> None:
        self._store = store
        self._hub = hub
        self._recent = recent

    async def get_task(self, call: Call, request: pb.GetTaskRequest) -> pb.Task:
        task = await self.after_wait(call, request.task_id, request.wait_seconds)
        return await self.view(task, checks.within(request.as_of_event, "as_of_event", task.last_event))

    async def view(self, task: TaskRow, as_of_event: int = 0) -> pb.Task:
        content, after, through = views.Content(task), 0, as_of_event or task.last_event
        while after < through:
            events = await self._recent.page(task, after, min(500, through - after))
            for event in events:
                content.add(event)
            after = events[-1].number
        if through < task.last_event:
            content.rewind_to(events[-1])
        return content.task()

    async def after_wait(
        self, call: Call, task_id: str, wait_seconds: float, *, outlasts_people: bool = False
    ) -> TaskRow:
        """The task once it has ended or paused, or once the wait is over."""
        if checks.within(wait_seconds, "wait_seconds", 60):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(wait_seconds):
                    return await self._settled(call, task_id, outlasts_people)
        return await self._read(call, task_id)

    async def output(self, call: Call, task_id: str) -> tuple[TaskRow, bytes]:
        """Wait for the task's output. Its deadline ends the wait."""
        task = await self._settled(call, task_id)
        if task.state == "completed":
            [last] = await self._recent.page(task, task.last_event - 1, 1)
            if last.payload is None:
                raise views.erased(task_id)
            return task, views.task_event(last).output
        if task.state in PAUSED:
            advice = "Answer it with ResumeTask."
            if machine.is_held(task):
                advice = f"It goes on once {task.approval_id} is approved."
            elif task.awaiting:
                advice = f"It goes on once a person has seen to {task.awaiting}."
            elif task.flow_version:
                advice = "ExplainRun says what it waits for."
            raise TaskFailed(
                f"The task {task_id} is {task.state}. {advice}", task_id=task_id, state=task.state
            )
        error = Error.FromString(task.error)
        details = msgspec.json.decode(error.details or b"{}")
        if error.reason == StaleVersion.reason:
            raise StaleVersion(error.message, task_id=task_id, **details)
        cause = {"reason": error.reason, "message": error.message, "details": details}
        raise TaskFailed(
            f"The task is {task.state}: {error.message}", task_id=task_id, state=task.state, error=cause
        )

    async def list_tasks(self, call: Call, request: pb.ListTasksRequest) -> pb.ListTasksResponse:
        size = checks.page_size(request)
        scope = {
            "tenant": call.caller.tenant,
            "agent_type": request.agent_type or None,
            "context_id": request.context_id or None,
            "conversation_id": request.conversation_id or None,
            "parent_id": request.parent_task_id or None,
            "owner": request.submitted_by or None,
            "state": views.state_named(request.state),
            "updated_since": clock.moment(request.updated_since) or None,
            "viewer": call.caller.viewer,
        }
        by_update = checks.within(request.order, "order", pb.TASK_ORDER_UPDATED)
        if not (place := _PAGE_TOKEN.fullmatch(request.page_token)):
            raise checks.invalid("page_token", "is not one that this broker gave out")
        rows = await self._store.rows(
            TaskRow,
            "list_updated_tasks" if by_update else "list_tasks",
            before=place["task_id"],
            before_time=place["time"] and int(place["time"]),
            floor=None if request.agent_type else "",
            limit=size + 1,
            **scope,
        )
        rows, token = checks.page(rows, size, lambda row: f"{row.updated_at}-{row.task_id}", TaskRow.weight)
        rows = [row for row in rows if views.may_see(call.caller, row)]
        page = pb.ListTasksResponse(tasks=map(views.outline, rows), next_page_token=token)
        if request.count:
            [(page.total,)] = await self._store.fetch("count_tasks", **scope)
        return page

    async def watch_task(
        self, call: Call, request: pb.WatchTaskRequest
    ) -> AsyncGenerator[pb.TaskEvent, None]:
        task = await self._read(call, request.task_id)
        return self._events(call, task, checks.within(request.after, "after", task.last_event))

    async def _events(self, call: Call, task: TaskRow, after: int) -> AsyncGenerator[pb.TaskEvent, None]:
        if task.state in TERMINAL and after == task.last_event:
            return
        subject = machine.subject(task.task_id)
        with self._hub.subscribe(call.caller, subject) as subscription:
            async with contextlib.aclosing(
                self._hub.follow(subscription, task.tenant, subject, after)
            ) as runs:
                async for events in runs:
                    for event in events:
                        subscription.check()
                        yield views.task_event(event)
                        if event.kind in TERMINAL:
                            return

    async def _settled(self, call: Call, task_id: str, outlasts_people: bool = False) -> TaskRow:
        caller = call.caller
        with self._hub.subscribe(caller, machine.subject(task_id)) as subscription:
            while True:
                # An outdated row only prolongs the wait until the news arrives, but a pause may be over.
                task = views.visible(
                    caller, await self._store.cached(TaskRow, caller.tenant, task_id), task_id
                )
                if task.state in PAUSED:
                    task = await self._read(call, task_id)
                if task.state in _SETTLED and not (outlasts_people and machine.waits_for_person(task)):
                    return task
                await subscription.take()

    async def _read(self, call: Call, task_id: str) -> TaskRow:
        return views.visible(
            call.caller, await self._store.get(TaskRow, call.caller.tenant, task_id), task_id
        )
