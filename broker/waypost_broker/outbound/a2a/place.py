"""Where a task stands on its A2A server. It is the task's checkpoint, so any node can pick the task up."""

from hashlib import blake2b

import msgspec
from a2a.types import a2a_pb2 as a2a

from waypost_broker.outbound.attempt import patiently
from waypost_broker.store.rows import Checkpoint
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
