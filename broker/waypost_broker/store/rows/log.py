"""The log, its writers, and what is signed and exported of it."""

from waypost_broker.store.rows.base import Row


class Writer(Row):
    """A slot that one node at a time appends to the log through. Its lease says that the node is alive."""

    table = "writers"
    key_length = 1

    writer: int
    revision: int
    node: str
    lease_until: int
    batch: int
    position: int
    head: bytes


class Event(Row):
    """A record in the log. The committer fills in the last five fields."""

    table = "events"

    tenant: str
    subject: str
    number: int
    kind: str
    actor: str
    at: int
    payload: bytes | None = b""
    """None once erased, and in an outline."""
    detail: str = ""
    context_id: str = ""
    agent_type: str = ""
    """Set on a task's events only, as are `context_id` and `owner`."""
    owner: str = ""
    writer: int = 0
    position: int = 0
    payload_hash: bytes = b""
    hash: bytes = b""
    salt: bytes = b""
    """Random, so that nobody can confirm a guess at a record from its hash."""


class LogCheckpointRow(Row):
    """A node's signature over one writer's records past `after`."""

    table = "log_checkpoints"

    writer: int
    after: int
    through: int
    head: bytes
    root: bytes
    signed_at: int
    witnessed: int
    key_id: str
    signature: bytes


class ExportRow(Row):
    """How far the log has been copied to another system, and the node that is copying it."""

    table = "exports"
    key_length = 1

    name: str
    revision: int
    node: str = ""
    positions: str = "{}"
    """JSON: the last position that was copied, by writer."""


class LogFloorRow(Row):
    """A node's signature that one writer's records through `position` were sound, and may be deleted."""

    table = "log_floors"
    key_length = 1

    writer: int
    revision: int
    position: int
    head: bytes
    key_id: str
    signature: bytes


class LogRemnantRow(Row):
    """The hashes of a checkpoint below the floor, for as long as one of its records is kept."""

    table = "log_remnants"

    writer: int
    after: int
    through: int
    hashes: bytes
