"""Looks under a task or a run for the work that failed it or holds it up."""

import contextlib
import shlex
from collections.abc import AsyncIterator, Iterable

import msgspec

from waypost.errors import NotFound, PermissionDenied
from waypost.v1 import agents_pb2
from waypost.v1 import tasks_pb2 as pb
from waypost.v1.errors_pb2 import Error
from waypost_broker.cli.link import Link
from waypost_broker.cli.wording import describe_error

UNDER_WAY = (pb.TASK_STATE_SUBMITTED, pb.TASK_STATE_WORKING)
PAUSED = (pb.TASK_STATE_INPUT_REQUIRED, pb.TASK_STATE_AUTH_REQUIRED)

_DEEPEST = 8
_TASKS_TO_LOOK_AT = 200


async def failures_under(link: Link, task: pb.Task) -> list[str]:
    """At each level, the newest child that failed. An agent often fails because one that it called has."""
    lines: list[str] = []
    while len(lines) < _DEEPEST and (failed := await _children(link, task, pb.TASK_STATE_FAILED)):
        task = failed[0]
        lines.append(f"{task.agent_type} failed in {task.task_id}. {describe_error(task.error)}")
    return lines


async def absences(link: Link, task: pb.Task, depth: int = _DEEPEST) -> AsyncIterator[str]:
    """A sentence for each agent that is not there, while the task or work under it is queued for it."""
    if task.state == pb.TASK_STATE_SUBMITTED:
        with contextlib.suppress(NotFound, PermissionDenied):
            agent = await link.call(agents_pb2.GetAgentRequest(agent_type=task.agent_type))
            if agent.status == agents_pb2.AGENT_STATUS_INACTIVE:
                yield f"{describe_absence(agent)} Its tasks wait until it is back."
    elif task.state == pb.TASK_STATE_WORKING and depth:
        children = [child for state in UNDER_WAY for child in await _children(link, task, state)]
        for child in {(child.agent_type, child.state): child for child in children}.values():
            async for absence in absences(link, child, depth - 1):
                yield absence


def describe_absence(agent: agents_pb2.Agent) -> str:
    if agent.endpoint:
        return f"The endpoint of {agent.agent_type}, {agent.endpoint}, fails its health probes."
    return f"{agent.agent_type} has no worker connected."


def granting(holder: str, error: Error) -> list[str]:
    """The command that mends the error, if it is for want of a grant."""
    grant = error.reason == PermissionDenied.reason and msgspec.json.decode(error.details or b"{}").get(
        "grant"
    )
    return [how_to_grant(holder, [grant])] if grant else []


def how_to_grant(holder: str, grants: Iterable[str]) -> str:
    return shlex.join(["waypost", "grants", "add", holder, *grants])


async def _children(link: Link, task: pb.Task, state: pb.TaskState.ValueType) -> list[pb.Task]:
    """Those that the caller may see, the newest first."""
    if ":" in task.agent_type:
        return []
    request = pb.ListTasksRequest(parent_task_id=task.task_id, state=state)
    try:
        page = await link.collect(request, "tasks", _TASKS_TO_LOOK_AT)
    except PermissionDenied:
        return []
    return list(page.tasks)
