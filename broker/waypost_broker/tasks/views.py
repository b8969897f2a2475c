"""Tasks and their events as callers see them."""

import msgspec

from waypost.errors import ContentErased, NotFound, PermissionDenied
from waypost.v1 import tasks_pb2 as pb
from waypost.v1.errors_pb2 import Error
from waypost.v1.messages_pb2 import Artifact
from waypost_broker import checks, clock
from waypost_broker.gate import grants
from waypost_broker.gate.call import Caller
from waypost_broker.store.rows import Event, TaskRow
from waypost_broker.tasks import machine
from waypost_broker.tasks.machine import TRANSITIONS, approval_in, waits_for_person

STATES = {
    state: pb.TaskState.Value(f"TASK_STATE_{state.upper().replace('-', '_')}")
    for state in TRANSITIONS
    if state
}
RUNNING = (pb.TASK_STATE_SUBMITTED, pb.TASK_STATE_WORKING)
PAUSED = tuple(STATES[state] for state in machine.PAUSED)
_STATE_NAMES = {number: state for state, number in STATES.items()}
_REPORT_KINDS = {
    "progress": pb.TASK_EVENT_KIND_PROGRESS,
    "artifact": pb.TASK_EVENT_KIND_ARTIFACT,
    "checkpoint": pb.TASK_EVENT_KIND_CHECKPOINT,
    "custom": pb.TASK_EVENT_KIND_CUSTOM,
    "node": pb.TASK_EVENT_KIND_NODE,
}


class _Detail(msgspec.Struct):
    attempt: int = 0
    context_version: int = 0
    retry_at: int = 0
    approval_id: str = ""


_read_detail = msgspec.json.Decoder(_Detail).decode


def state_named(number: int) -> str | None:
    """For a request's filter."""
    return _STATE_NAMES.get(checks.within(number, "state", len(_STATE_NAMES)))


def visible(caller: Caller, task: TaskRow | None, task_id: str) -> TaskRow:
    if task is None or not may_see(caller, task):
        raise NotFound(f"There is no task {checks.quoted(task_id)} that the caller may see.")
    return task


def erased(task_id: str) -> ContentErased:
    return ContentErased(f"Retention has erased the content of {task_id}.", task_id=task_id)


def may_see(caller: Caller, task: TaskRow) -> bool:
    """A token that is limited to some scopes reaches no work that its holder started with more."""
    if caller.viewer is None:
        return True
    if caller.name not in (task.owner, task.agent_type):
        return False
    if caller.task_id:
        is_given = task.task_id == caller.task_id
        if not (is_given or task.parent_id == caller.task_id):
            return False
    else:
        is_given = caller.name == task.agent_type and (caller.name != task.owner or bool(task.node))
    return is_given or all(grants.allows(caller.scopes, scope) for scope in task.scopes)


def is_submitter(caller: Caller, task: TaskRow) -> bool:
    """An agent may have submitted its own task, but that task's token did not."""
    return caller.viewer in (None, task.owner) and caller.task_id != task.task_id


def check_works_on(caller: Caller, task: TaskRow, attempt: int) -> None:
    if caller.viewer not in (None, task.agent_type):
        raise PermissionDenied("Only the task's agent may do this.")
    if caller.task_id and (caller.task_id, caller.attempt) != (task.task_id, attempt):
        raise PermissionDenied(f"This token acts only for attempt {caller.attempt} of {caller.task_id}.")


def task_event(event: Event) -> pb.TaskEvent:
    detail = _read_detail(event.detail)
    view = pb.TaskEvent(
        task_id=event.subject.removeprefix("task/"),
        number=event.number,
        kind=_REPORT_KINDS.get(event.kind, pb.TASK_EVENT_KIND_STATE),
        state=STATES.get(event.kind, pb.TASK_STATE_WORKING),
        attempt=detail.attempt,
        actor=event.actor,
        created_at=clock.timestamp(event.at),
        context_version=detail.context_version,
        retry_at=clock.timestamp(detail.retry_at),
        erased=event.payload is None,
    )
    view.MergeFromString(event.payload or b"")
    return view


def outline(task: TaskRow) -> pb.Task:
    return pb.Task(
        task_id=task.task_id,
        state=STATES[task.state],
        agent_type=task.agent_type,
        submitted_by=task.owner,
        context_id=task.context_id,
        context_version=task.context_version,
        error=Error.FromString(task.error) if task.error else None,
        attempt=task.attempt,
        max_attempts=task.max_attempts,
        intent=task.intent,
        metadata=task.metadata,
        last_event=task.last_event,
        created_at=clock.timestamp(task.created_at),
        updated_at=clock.timestamp(task.updated_at),
        deadline=clock.timestamp(task.deadline),
        output_version=task.output_version,
        input_hash=task.input_hash,
        output_hash=task.output_hash,
        erased=bool(task.erased),
        conversation_id=task.conversation_id,
        skill=task.skill,
        schema_id=task.schema_id,
        parent_task_id=task.parent_id,
        node_id=task.node_id,
        approval_id=task.approval_id,
        reported_tokens=task.tokens,
        token_budget=task.token_budget,
        end_user=task.end_user,
        scopes=task.scopes,
        waits_for=(task.awaiting or task.approval_id) if waits_for_person(task) else "",
    )


def is_about_approval(event: Event) -> bool:
    """That a task is held is the broker's word, and no part of the conversation."""
    return bool(_read_detail(event.detail).approval_id)


class Content:
    """Gathers a task's input, conversation, artifacts and output from its events, taken in order."""

    def __init__(self, task: TaskRow) -> None:
        self._task = outline(task)
        self._is_run = bool(task.flow_version)
        self._artifacts: dict[str, Artifact] = {}
        self._unfinished: set[str] = set()

    def add(self, event: Event) -> None:
        task, content = self._task, pb.TaskEvent.FromString(event.payload or b"")
        if task.erased or event.payload is None:
            self._erase()
            return
        if event.kind == "artifact":
            self._add_chunk(content)
        elif event.kind in STATES:
            if event.kind in ("submitted", "failed"):
                for artifact_id in self._unfinished:
                    del self._artifacts[artifact_id]
            self._unfinished.clear()
            task.ClearField("status_message")
            if given := content.input:
                task.input = given
            if output := content.output:
                task.output = output
            task.result_form = content.result_form or task.result_form
            if content.HasField("message") and not is_about_approval(event):
                task.messages.append(content.message)
        if event.kind != "submitted" and content.HasField("message"):
            task.status_message.CopyFrom(content.message)

    def _erase(self) -> None:
        """The erasure may have come between two pages of events."""
        self._task.erased = True
        self._artifacts.clear()
        for field in ("input", "messages", "status_message"):
            self._task.ClearField(field)

    def _add_chunk(self, content: pb.TaskEvent) -> None:
        artifact = content.chunk.artifact
        if content.chunk.append:
            self._artifacts[artifact.artifact_id].parts.extend(artifact.parts)
        else:
            self._artifacts[artifact.artifact_id] = artifact
        (self._unfinished.discard if content.chunk.last_chunk else self._unfinished.add)(artifact.artifact_id)

    def rewind_to(self, last: Event) -> None:
        """Make the outline what it was after an event that is not the task's latest."""
        task, event = self._task, task_event(last)
        task.state, task.attempt, task.last_event = event.state, event.attempt, event.number
        task.updated_at.CopyFrom(event.created_at)
        for later in ("error", "output_version", "output_hash", "waits_for"):
            task.ClearField(later)
        if event.HasField("error"):
            task.error.CopyFrom(event.error)

    def task(self) -> pb.Task:
        self._task.artifacts.extend(self._artifacts.values())
        if self._is_run and self._task.state == pb.TASK_STATE_INPUT_REQUIRED:
            self._task.waits_for = approval_in(self._task.status_message)
        return self._task
