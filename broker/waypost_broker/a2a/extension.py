"""The A2A extension that carries what A2A has no field for: context version, schema and intent."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from waypost.errors import InvalidRequest
from waypost.v1.session_pb2 import Delivery
from waypost.v1.tasks_pb2 import Task, TaskEvent
from waypost_broker import payloads

URI = "urn:waypost:a2a:handoff:v1"


class Terms(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """What a caller may ask for. Each is the field of the same name in SubmitTask."""

    context_id: str = ""
    context_version: Annotated[int, Meta(ge=0, le=2**53)] | None = None
    schema_id: str = ""
    intent: str = ""
    skill: str = ""
    write_output: Literal["merge", "replace"] | None = None
    deadline_seconds: float = 0
    max_attempts: Annotated[int, Meta(ge=0, le=100)] = 0
    parent_task_id: str = ""
    scope: str | None = None
    token_budget: Annotated[int, Meta(ge=0, le=2**53)] = 0


def take_terms(metadata: bytes) -> tuple[Terms | None, bytes]:
    """The extension's entry, and the rest. An agent must not mistake a caller's entry for the broker's."""
    if b"waypost" not in metadata and b"\\u" not in metadata:
        return None, metadata
    try:
        rest = msgspec.json.decode(metadata, type=dict[str, msgspec.Raw])
        if URI not in rest:
            return None, metadata
        terms = msgspec.json.decode(rest.pop(URI), type=Terms)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InvalidRequest(f"The metadata for {URI} is wrong: {error}.", field="metadata") from None
    return terms, payloads.encode(rest) if rest else b""


def about_task(task: Task) -> bytes:
    return _added(
        task.metadata,
        event=task.last_event,
        attempt=task.attempt,
        contextId=task.context_id,
        contextVersion=task.context_version,
        outputVersion=task.output_version,
        schemaId=task.schema_id,
        intent=task.intent,
        skill=task.skill,
        reason=task.error.reason,
        approvalId=task.approval_id,
    )


def about_event(event: TaskEvent, resumable: bool) -> bytes:
    """`resumable` is false for an update that another of the same event follows."""
    return _added(
        b"",
        event=event.number if resumable else 0,
        attempt=event.attempt,
        reason=event.error.reason,
        **{"outputVersion" if event.output else "contextVersion": event.context_version},
    )


def about_delivery(delivery: Delivery) -> bytes:
    """The metadata of a request to an A2A server."""
    return _added(
        delivery.metadata,
        taskId=delivery.task_id,
        submittedBy=delivery.submitted_by,
        contextId=delivery.context_id,
        contextVersion=delivery.context_version,
        schemaId=delivery.schema_id,
        intent=delivery.intent,
        skill=delivery.skill,
        tokenBudget=delivery.token_budget,
    )


def _added(metadata: bytes, **facts: Any) -> bytes:
    labels = payloads.decode_exactly(metadata) if metadata else {}
    return payloads.encode({**labels, URI: {name: fact for name, fact in facts.items() if fact}})
