"""A task and its events, as an A2A caller sees them."""

import msgspec
from a2a.types import a2a_pb2 as a2a

from waypost.v1 import tasks_pb2 as pb
from waypost.v1.errors_pb2 import Error
from waypost.v1.messages_pb2 import ROLE_AGENT, Artifact, Message, Part
from waypost_broker.a2a import extension
from waypost_broker.a2a.content import ContentWriter

STATES = {number: getattr(a2a, name) for name, number in pb.TaskState.items()}
"""A2A's number for each of ours."""


class TaskWriter:
    def __init__(self, *, packed: bool, extended: bool) -> None:
        """`packed` is as for ContentWriter. `extended` adds the extension's metadata."""
        self.content = ContentWriter(packed=packed)
        self._extended = extended

    def task(
        self, task: pb.Task, into: a2a.Task, history_length: int | None = None, artifacts: bool = True
    ) -> None:
        content, ids = self.content, (task.task_id, task.conversation_id)
        into.id, into.context_id = ids
        into.status.state = STATES[task.state]
        into.status.timestamp.CopyFrom(task.updated_at)
        if task.HasField("status_message"):
            content.message(task.status_message, into.status.message, *ids)
        elif task.HasField("error"):
            content.message(_cause(task.error, task.task_id, task.last_event), into.status.message, *ids)
        elif task.erased:
            notice = Error(message="Retention has erased the task's content.")
            content.message(_cause(notice, task.task_id, task.last_event), into.status.message, *ids)
        if history_length != 0:
            for message in task.messages[-(history_length or 0) :]:
                content.message(message, into.history.add(), *ids)
        if artifacts:
            for artifact in (*task.artifacts, *_output_artifact(task)):
                content.artifact(artifact, into.artifacts.add())
        content.metadata(extension.about_task(task) if self._extended else task.metadata, into.metadata)

    def updates(self, event: pb.TaskEvent, conversation_id: str) -> list[a2a.StreamResponse]:
        """None for a checkpoint, a custom event or a node's, and two for a completion with an output."""
        content, ids = self.content, (event.task_id, conversation_id)
        updates = []
        is_chunk = event.kind == pb.TASK_EVENT_KIND_ARTIFACT
        for artifact in [event.chunk.artifact] if is_chunk else _output_artifact(event):
            updates.append(a2a.StreamResponse())
            piece = updates[-1].artifact_update
            piece.task_id, piece.context_id = ids
            piece.append, piece.last_chunk = event.chunk.append, event.chunk.last_chunk or not is_chunk
            content.artifact(artifact, piece.artifact)
            if self._extended:
                content.metadata(extension.about_event(event, is_chunk), piece.metadata)
        if event.kind in (pb.TASK_EVENT_KIND_STATE, pb.TASK_EVENT_KIND_PROGRESS):
            updates.append(a2a.StreamResponse())
            change = updates[-1].status_update
            change.task_id, change.context_id = ids
            change.status.state = STATES[event.state]
            change.status.timestamp.CopyFrom(event.created_at)
            if event.message.role == ROLE_AGENT:
                content.message(event.message, change.status.message, *ids)
            elif event.HasField("error"):
                content.message(_cause(event.error, event.task_id, event.number), change.status.message, *ids)
            if self._extended:
                content.metadata(extension.about_event(event, True), change.metadata)
        return updates


def _cause(error: Error, task_id: str, event_number: int) -> Message:
    return Message(message_id=f"{task_id}.{event_number}", role=ROLE_AGENT, parts=[Part(text=error.message)])


def _output_artifact(result: pb.Task | pb.TaskEvent) -> list[Artifact]:
    if result.result_form or result.output in (b"", b"null"):
        return []
    if result.output.startswith(b'"'):
        part = Part(text=msgspec.json.decode(result.output))
    else:
        part = Part(data=result.output, media_type="application/json")
    return [Artifact(artifact_id=f"{result.task_id}.output", name="output", parts=[part])]
