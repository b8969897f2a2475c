"""A place in a trace, as a task stores it and as W3C Trace Context writes it.

The spans of a task and of its attempts have ids that follow from the task's. Any node can thus name them as
parents, and export them when they end, with nothing held in memory meanwhile.
"""

from hashlib import blake2b

import msgspec
from msgspec.structs import replace

from waypost.v1.session_pb2 import Delivery
from waypost_broker.store.rows import TaskRow

_SAMPLED = 1


class Place(msgspec.Struct, frozen=True, array_like=True, gc=False):
    trace_id: str
    span_id: str
    """In a task's row, that of its parent span."""
    flags: int
    state: str = ""
    leased_at: int = 0
    """In a task's row, when its latest attempt began."""

    @property
    def is_sampled(self) -> bool:
        return bool(self.flags & _SAMPLED)

    @property
    def traceparent(self) -> str:
        return f"00-{self.trace_id}-{self.span_id}-{self.flags:02x}"


read = msgspec.json.Decoder(Place).decode


def stored(place: Place | None) -> str:
    return msgspec.json.encode(place).decode() if place else ""


def span_of(task: TaskRow, attempt: int = 0) -> Place:
    """The task's own span, or that of one attempt."""
    return span_in(task.trace, task.task_id, attempt)


def span_in(trace: str, task_id: str, attempt: int = 0) -> Place:
    span_id = blake2b(f"{task_id}.{attempt}".encode(), digest_size=8).hexdigest()
    return replace(read(trace), span_id=span_id, leased_at=0)


def inherit(child: TaskRow, parent: TaskRow) -> None:
    """A child is in its parent's trace, even if the agent that started it did not pass the trace on."""
    if parent.trace and not (child.trace and read(child.trace).trace_id == read(parent.trace).trace_id):
        child.trace = stored(span_of(parent, parent.attempt if parent.node else 0))


def begin_attempt(task: TaskRow, now: int, delivery: Delivery) -> None:
    task.trace = stored(replace(read(task.trace), leased_at=now))
    place = span_of(task, task.attempt)
    delivery.traceparent = place.traceparent
    delivery.tracestate = place.state
