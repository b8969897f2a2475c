"""Tool servers, and the ledger of side effects."""

from waypost_broker.store.rows.base import Row


class ToolServerRow(Row):
    table = "tool_servers"
    subject_kind = "tool"

    tenant: str
    name: str
    revision: int
    created_at: int
    updated_at: int = 0
    url: str = ""
    timeout_seconds: float = 0.0
    secret: str = ""
    """A secret's name."""
    secret_header: str = ""
    credentials: bytes = b""
    """A serialised ToolServer with only that field."""
    offers: bytes = b"{}"
    """See `tools.offers`."""
    policies: bytes = b"{}"
    """Serialised ToolPolicy messages by the server's own names, as JSON."""
    warnings: tuple[str, ...] = ()
    deleted: int = 0

    def weight(self) -> int:
        return 1000 + len(self.offers) + len(self.policies)


class EffectRow(Row):
    """See `tools.effects`."""

    table = "effects"
    key_length = 3

    tenant: str
    tool: str
    business_key: str
    revision: int
    state: str = ""
    task_id: str = ""
    arguments_hash: bytes = b""
    entry_id: str = ""
    result: bytes = b""
    """Only if it came after its task had ended."""
    doubted_at: int = 0
    """When its attempt was cut short, if the tool may then still have been at work."""
    changes: int = 0
    updated_at: int = 0
