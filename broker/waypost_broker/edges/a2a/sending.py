"""The operations that send a message or follow a task."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import NamedTuple

from a2a.types import a2a_pb2 as a2a

from waypost.errors import InvalidTransition, SchemaViolation
from waypost.v1 import tasks_pb2 as pb
from waypost.v1.messages_pb2 import Message
from waypost_broker import checks
from waypost_broker.a2a import extension, values
from waypost_broker.a2a.content import read_message
from waypost_broker.dispatch.content import lone_data
from waypost_broker.edges.a2a.errors import ContentTypeNotSupported, UnsupportedOperation, recast
from waypost_broker.edges.a2a.exchange import Exchange
from waypost_broker.edges.a2a.push import read_config
from waypost_broker.edges.a2a.reading import history_length
from waypost_broker.gate.call import stop_if_caller_left
from waypost_broker.tasks.views import PAUSED, RUNNING

_OUTPUT_MODES = {
    None: pb.OUTPUT_MODE_UNSPECIFIED,
    "merge": pb.OUTPUT_MODE_MERGE,
    "replace": pb.OUTPUT_MODE_REPLACE,
}


class Update(NamedTuple):
    response: a2a.StreamResponse
    event_number: int
    """Where a stream can resume after it. 0 if another update of the same event follows."""


Updates = AsyncGenerator[Update, None]


async def send_message(exchange: Exchange, request: a2a.SendMessageRequest) -> a2a.SendMessageResponse:
    length, waits = history_length(request.configuration), not request.configuration.return_immediately
    task = await _send(exchange, request, 60 if waits else 0)
    if waits and not request.message.task_id:
        await exchange.inliner.fill(task, exchange.proof.caller, task.task_id)
    else:
        task = await exchange.task(task.task_id, wait_seconds=60 if waits else 0)
    while waits and task.state in RUNNING:
        task = await exchange.task(task.task_id, wait_seconds=60)
    response, writer = a2a.SendMessageResponse(), exchange.writer()
    if task.result_form == pb.RESULT_FORM_MESSAGE and not (request.message.task_id or task.artifacts):
        writer.content.message(task.status_message, response.message, "", task.conversation_id)
    else:
        writer.task(task, response.task, length)
    return response


async def send_streaming_message(exchange: Exchange, request: a2a.SendMessageRequest) -> Updates:
    length = history_length(request.configuration)
    started = await _send(exchange, request)
    snapshot = await exchange.task(started.task_id, as_of_event=started.last_event)
    return _follow(exchange, snapshot, length, sent=True)


async def subscribe_to_task(exchange: Exchange, request: a2a.SubscribeToTaskRequest) -> Updates:
    """With Last-Event-ID, the snapshot is of that moment, so that even a finished task's stream resumes."""
    if (cursor := exchange.parameters.last_event) and not (cursor.isdecimal() and len(cursor) < 19):
        raise checks.invalid("Last-Event-ID", "must be an event's number")
    snapshot = await exchange.task(request.id, as_of_event=max(int(cursor), 1) if cursor else 0)
    if snapshot.state not in (*RUNNING, *PAUSED):
        raise UnsupportedOperation("The task has ended, so nothing more will happen to it. Get it instead.")
    return _follow(exchange, snapshot, None, sent=False)


async def _follow(exchange: Exchange, snapshot: pb.Task, length: int | None, sent: bool) -> Updates:
    writer, first = exchange.writer(), a2a.StreamResponse()
    writer.task(snapshot, first.task, length)
    yield Update(first, snapshot.last_event)
    if sent and snapshot.state in PAUSED:
        return
    async with aclosing(await exchange.watch(snapshot.task_id, snapshot.last_event)) as events:
        async for event in events:
            updates = writer.updates(event, snapshot.conversation_id)
            for update in updates:
                yield Update(update, event.number if update is updates[-1] else 0)
            if (sent or exchange.is_legacy) and event.state in PAUSED:
                return


async def _send(exchange: Exchange, request: a2a.SendMessageRequest, wait_seconds: float = 0) -> pb.Task:
    """The task as it stood once the message was stored. A new one that is waited for has its content."""
    checks.required(request.HasField("message"), "message")
    checks.required(request.message.message_id, "message.messageId")
    if request.message.role != a2a.ROLE_USER:
        raise checks.invalid("message.role", "must be ROLE_USER")
    message = read_message(request.message)
    in_message, message.metadata = extension.take_terms(message.metadata)
    in_request, labels = extension.take_terms(values.read_struct(request.metadata))
    if in_message and in_request and in_message != in_request:
        raise checks.invalid("metadata", f"and the message's metadata disagree on {extension.URI}")
    if (terms := in_request or in_message) or extension.URI in message.extensions:
        exchange.parameters = exchange.parameters._replace(extended=True)
    if request.message.task_id:
        task = await _resume(exchange, request, message)
    else:
        task = await _submit(exchange, request, message, terms or extension.Terms(), labels, wait_seconds)
    stop_if_caller_left()
    return task


async def _submit(
    exchange: Exchange,
    request: a2a.SendMessageRequest,
    message: Message,
    terms: extension.Terms,
    labels: bytes,
    wait_seconds: float,
) -> pb.Task:
    submission = pb.SubmitTaskRequest(
        agent_type=exchange.agent.agent_type,
        message=message,
        metadata=labels,
        conversation_id=request.message.context_id,
        accepted_output_modes=request.configuration.accepted_output_modes,
        context_id=terms.context_id,
        context_version=terms.context_version,
        schema_id=terms.schema_id,
        intent=terms.intent,
        skill=terms.skill,
        write_output=_OUTPUT_MODES[terms.write_output],
        deadline_seconds=terms.deadline_seconds,
        max_attempts=terms.max_attempts,
        parent_task_id=terms.parent_task_id,
        scope=terms.scope,
        token_budget=terms.token_budget,
        wait_seconds=wait_seconds,
    )
    _add_webhook(exchange, request, submission)
    try:
        task: pb.Task = await exchange.call(submission)
    except SchemaViolation as error:
        if terms.context_id or lone_data(message.parts):
            raise
        error.message = f"{submission.agent_type} takes JSON that fits its schema. Send it as one data part."
        raise recast(error, ContentTypeNotSupported) from None
    return task


async def _resume(exchange: Exchange, request: a2a.SendMessageRequest, message: Message) -> pb.Task:
    task = await exchange.task(request.message.task_id, as_of_event=1)
    if request.message.context_id not in ("", task.conversation_id):
        raise checks.invalid("message.contextId", "is not that of the task")
    answer = pb.ResumeTaskRequest(task_id=task.task_id, message=message)
    _add_webhook(exchange, request, answer)
    try:
        resumed: pb.Task = await exchange.call(answer)
    except InvalidTransition as error:
        raise recast(error, UnsupportedOperation) from None
    return resumed


def _add_webhook(
    exchange: Exchange, request: a2a.SendMessageRequest, native: pb.SubmitTaskRequest | pb.ResumeTaskRequest
) -> None:
    if request.configuration.HasField("task_push_notification_config"):
        native.webhook.CopyFrom(read_config(exchange, request.configuration.task_push_notification_config))
