"""Where a task stands on its A2A server. It is the task's checkpoint, so any node can pick the task up."""

import contextlib
from hashlib import blake2b

import msgspec
from a2a.types import a2a_pb2 as a2a
from msgspec.structs import replace

from waypost.errors import Unavailable
from waypost_broker import payloads
from waypost_broker.store.change import Change, Conflict
from waypost_broker.store.patience import patiently
from waypost_broker.store.rows import Checkpoint, TaskRow
from waypost_broker.store.store import Store

PAUSED = {a2a.TASK_STATE_INPUT_REQUIRED: "input_required", a2a.TASK_STATE_AUTH_REQUIRED: "auth_required"}
"""The report for each."""


class Place(msgspec.Struct, frozen=True, omit_defaults=True):
    remote_task_id: str = ""
    remote_context_id: str = ""
    turn: int = 0
    """The last one whose message the server has taken."""
    question: str = ""
    """The `digest` of the last one that paused the task."""
    answered_status_at: int | None = None
    """The time on that question's status, once it has been answered. A server may show it for a while yet."""
    ended: bool = False
    """The server needs no cancel: it ended the task itself, or the broker has tried to tell it."""

    def is_asked_by(self, status: a2a.TaskStatus) -> bool:
        """Some servers move the question into the history."""
        return status.state in PAUSED and (not status.HasField("message") or digest(status) == self.question)

    def has_answered(self, status: a2a.TaskStatus) -> bool:
        return self.is_asked_by(status) and status.timestamp.ToNanoseconds() == self.answered_status_at


def digest(status: a2a.TaskStatus) -> str:
    return blake2b(status.message.message_id.encode(), digest_size=8).hexdigest()


def read_place(checkpoint: bytes) -> Place:
    try:
        return msgspec.json.decode(checkpoint, type=Place)
    except msgspec.DecodeError:
        # None, or that of a worker that the agent had before.
        return Place()


async def stored_place(store: Store, tenant: str, task_id: str) -> Place:
    saved = await patiently(lambda: store.get(Checkpoint, tenant, task_id))
    return read_place(saved.data if saved else b"")


async def store_ended(store: Store, tenant: str, task_id: str, place: Place) -> None:
    """For a task that has ended here, and so takes no more reports. An erased one stays empty."""
    task = await patiently(lambda: store.get(TaskRow, tenant, task_id))
    if task and not task.erased:
        change = Change([Checkpoint(tenant, task_id, payloads.encode(replace(place, ended=True)))])
        change.confirms.append(task)
        # The cost of losing it is one more cancel after a restart.
        with contextlib.suppress(Conflict, Unavailable):
            await store.commit(change)
