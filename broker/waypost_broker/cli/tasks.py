"""The commands for tasks."""

from typing import Annotated

from typer import Argument, Option

from waypost._calls import scope_text
from waypost.errors import InvalidRequest
from waypost.v1 import messages_pb2
from waypost.v1 import tasks_pb2 as pb
from waypost_broker.cli import holds
from waypost_broker.cli.events import summary, watch_task
from waypost_broker.cli.explanations import print_task_explanation
from waypost_broker.cli.link import Link
from waypost_broker.cli.printing import Printer, print_json
from waypost_broker.cli.remote import (
    DEFAULT_LIMIT,
    JSON_FORMS,
    IdempotencyKey,
    Intent,
    Limit,
    Metadata,
    Reason,
    Scopes,
    group,
    read_json,
    remote,
    set_word,
)
from waypost_broker.cli.waiting import Wait, Watch, check_either, conclude, settled

commands = group("Give work to agents, and follow it.")

_OUTCOME_FIELDS = ("task_id", "state", "output", "artifacts", "error")

_ContextVersion = Annotated[int | None, Option(help="Deliver this version or fail. The latest if unset.")]
_WriteOutput = Annotated[str, Option(help="Write the output to the context: merge or replace.")]
_Deadline = Annotated[float, Option(help="The task fails if it has not ended this long from now.")]
_MaxAttempts = Annotated[int, Option(help="How many failed attempts end the task.")]
_OnlyAgent = Annotated[str, Option(help="Only this agent's tasks.")]
_OnlyContext = Annotated[str, Option(help="Only the tasks on this context.")]


@remote(commands)
async def submit(
    link: Link,
    out: Printer,
    agent_type: Annotated[str, Argument(help="Leave it out to route by --skill, --tag or --query.")] = "",
    input: Annotated[str, Argument(help=JSON_FORMS)] = "",
    skill: Annotated[str, Option(help="The id of the skill that it needs.")] = "",
    tag: Annotated[list[str] | None, Option(help="Route it to a skill with this tag. Repeatable.")] = None,
    query: Annotated[str, Option(help="Route it to the skill that best matches this sentence.")] = "",
    context_id: Annotated[str, Option(help="A context whose data is the input.")] = "",
    context_version: _ContextVersion = None,
    message: Annotated[str, Option(help="Text to say to the agent.")] = "",
    write_output: _WriteOutput = "",
    deadline_seconds: _Deadline = 0,
    max_attempts: _MaxAttempts = 0,
    token_budget: Annotated[int, Option(help="It fails once agents report more tokens than this.")] = 0,
    approval: holds.Approval = False,
    approval_description: holds.Description = "",
    approver: holds.Approvers = None,
    approval_timeout_seconds: holds.Timeout = 0,
    scopes: Scopes = None,
    metadata: Metadata = "",
    intent: Intent = "",
    idempotency_key: IdempotencyKey = "",
    wait: Wait = False,
    watch: Watch = False,
) -> bool:
    """Queue a task with an input, a context or a message."""
    check_either(wait, watch)
    if (skill or tag or query) and not input and _is_input(agent_type):
        agent_type, input = "", agent_type
    request = pb.SubmitTaskRequest(
        agent_type=agent_type,
        skill=skill,
        tags=tag,
        query=query,
        input=read_json(input),
        context_id=context_id,
        context_version=context_version,
        message=_message(message),
        deadline_seconds=deadline_seconds,
        max_attempts=max_attempts,
        token_budget=token_budget,
        scope=scope_text(scopes),
        approval=holds.policy(approval, approval_description, approver, approval_timeout_seconds),
        metadata=read_json(metadata),
        intent=intent,
        idempotency_key=idempotency_key,
    )
    set_word(request, "write_output", write_output, "--write-output")
    task = await link.call(request)
    if watch:
        return await watch_task(link, out, task.task_id, after=0)
    if wait:
        return await _wait(link, out, task.task_id)
    out.record(task)
    return True


@remote(commands)
async def execute(
    link: Link,
    out: Printer,
    agent_type: str,
    context_id: str,
    context_version: _ContextVersion = None,
    write_output: _WriteOutput = "",
    deadline_seconds: _Deadline = 60,
    max_attempts: _MaxAttempts = 0,
    scopes: Scopes = None,
    intent: Intent = "",
    idempotency_key: IdempotencyKey = "",
) -> None:
    """Give a context to an agent, and wait for its output."""
    request = pb.ExecuteContextRequest(
        context_id=context_id,
        agent_type=agent_type,
        context_version=context_version,
        deadline_seconds=deadline_seconds,
        max_attempts=max_attempts,
        scope=scope_text(scopes),
        intent=intent,
        idempotency_key=idempotency_key,
    )
    set_word(request, "write_output", write_output, "--write-output")
    execution = await link.call(request, max(deadline_seconds, 0))
    if out.as_json:
        print_json(execution.output or b"null")
    else:
        out.record(execution)


@remote(commands)
async def get(
    link: Link,
    out: Printer,
    task_id: str,
    wait_seconds: Annotated[float, Option(help="Wait up to this long, at most 60, for an outcome.")] = 0,
    wait: Wait = False,
) -> bool:
    """Show a task with its messages and artifacts."""
    if wait and wait_seconds:
        raise InvalidRequest("--wait does not go with --wait-seconds.")
    if wait:
        return await _wait(link, out, task_id)
    request = pb.GetTaskRequest(task_id=task_id, wait_seconds=wait_seconds)
    out.record(await link.call(request, max(wait_seconds, 0)))
    return True


@remote(commands)
async def explain(link: Link, out: Printer, task_id: str) -> None:
    """Say what a task waits for or why it failed, down through the agents that it called."""
    task = await link.call(pb.GetTaskRequest(task_id=task_id))
    if out.as_json:
        out.record(task)
    else:
        await print_task_explanation(link, task)


@remote(commands, "list")
async def list_tasks(
    link: Link,
    out: Printer,
    agent_type: _OnlyAgent = "",
    context_id: _OnlyContext = "",
    parent_task_id: Annotated[str, Option(help="Only the tasks that this task or run started.")] = "",
    state: Annotated[str, Option(help="Only the tasks in this state, such as input-required.")] = "",
    limit: Limit = DEFAULT_LIMIT,
) -> None:
    """List tasks, newest first."""
    request = pb.ListTasksRequest(agent_type=agent_type, context_id=context_id, parent_task_id=parent_task_id)
    set_word(request, "state", state, "--state")
    page = await link.collect(request, "tasks", limit)
    columns = ("task_id", "state", "agent_type", "attempt", "context_id", "updated_at", "error")
    out.listing(page, "tasks", columns)


@remote(commands)
async def cancel(link: Link, out: Printer, task_id: str, reason: Reason = "") -> None:
    """Cancel a task."""
    out.record(await link.call(pb.CancelTaskRequest(task_id=task_id, reason=reason)))


@remote(commands)
async def resume(
    link: Link,
    out: Printer,
    task_id: str,
    text: Annotated[str, Argument(help="The answer, as text.")] = "",
    data: Annotated[str, Option(help=f"The answer, as data: {JSON_FORMS}")] = "",
    idempotency_key: IdempotencyKey = "",
) -> None:
    """Answer a task that is input-required or auth-required."""
    answer = _message(text, read_json(data))
    request = pb.ResumeTaskRequest(task_id=task_id, message=answer, idempotency_key=idempotency_key)
    out.record(await link.call(request))


@remote(commands)
async def watch(
    link: Link,
    out: Printer,
    task_id: Annotated[str, Argument(help="One task. Without it, every task that the filters pass.")] = "",
    after: Annotated[int, Option(help="For one task: start after this event.")] = 0,
    agent_type: _OnlyAgent = "",
    context_id: _OnlyContext = "",
    from_start: Annotated[bool, Option("--from-start", help="For many: start at the oldest event.")] = False,
    cursor: Annotated[str, Option(help="For many: resume from this cursor, which --json shows.")] = "",
) -> bool:
    """Print events as they happen. For one task, stop at its end, and exit 1 unless it completed."""
    if task_id and (agent_type or context_id or from_start or cursor):
        raise InvalidRequest("--agent-type, --context-id, --from-start and --cursor take no task id.")
    if task_id:
        return await watch_task(link, out, task_id, after)
    if after:
        raise InvalidRequest("--after needs a task id.")
    request = pb.WatchTasksRequest(
        agent_type=agent_type, context_id=context_id, cursor=cursor, from_start=from_start
    )
    async for place in link.follow(request, place="cursor", resume_at="cursor"):
        if out.as_json or place.HasField("event"):
            out.line(place, *summary(place.event))
    return True


async def _wait(link: Link, out: Printer, task_id: str) -> bool:
    task = await settled(link, out, task_id, pb.GetTaskRequest(task_id=task_id))
    out.record(task, _OUTCOME_FIELDS)
    return await conclude(link, out, task_id, task.state, "tasks")


def _is_input(argument: str) -> bool:
    """Whether a lone argument cannot be an agent's name, which starts with a letter or a digit."""
    return not argument[:1].isalnum()


def _message(text: str, data: bytes = b"") -> messages_pb2.Message | None:
    parts = [messages_pb2.Part(text=text)] if text else []
    parts += [messages_pb2.Part(data=data)] if data else []
    return messages_pb2.Message(parts=parts) if parts else None
