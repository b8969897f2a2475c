"""Contexts and their schemas."""

from waypost_broker.store.rows.base import Row


class SchemaRow(Row):
    table = "schemas"

    tenant: str
    schema_id: str
    type_name: str
    description: bytes
    json_schema: bytes
    created_by: str
    created_at: int


class SchemaName(Row):
    table = "schema_names"

    tenant: str
    name: str
    schema_id: str


class Counter(Row):
    table = "counters"

    tenant: str
    name: str
    revision: int
    taken: int


class ContextRow(Row):
    table = "contexts"
    subject_kind = "context"

    tenant: str
    context_id: str
    revision: int
    domain: str
    owner: str
    created_at: int
    updated_at: int
    expires_at: int = 0
    version: int = 0
    schema_id: str = ""
    readers: tuple[str, ...] = ()
    writers: tuple[str, ...] = ()
    participants: tuple[str, ...] = ()
    metadata: bytes = b""
    settings_events: int = 0
    producer_task: str = ""
    producer: str = ""
    erased: int = 0
    guarded: int = 0
    """Whether an approval has ever been based on it. 0 says, without a read, that a write voids none."""

    def weight(self) -> int:
        return (
            600 + len(self.metadata) + 100 * (len(self.readers) + len(self.writers) + len(self.participants))
        )
