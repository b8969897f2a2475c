"""Registered agents, and where their workers are."""

from waypost_broker.store.rows.base import Row


class AgentRow(Row):
    table = "agents"
    subject_kind = "agent"

    tenant: str
    agent_type: str
    revision: int
    created_at: int
    updated_at: int
    description: str = ""
    endpoint: str = ""
    private_endpoint: int = 0
    timeout_seconds: float = 0.0
    supported_schemas: tuple[str, ...] = ()
    output_schema: str = ""
    fallback_schema: str = ""
    allowed_callers: tuple[str, ...] = ()
    grants: tuple[str, ...] = ()
    skills: bytes = b""
    """See `agents.skills`."""
    input_modes: tuple[str, ...] = ()
    output_modes: tuple[str, ...] = ()
    require_signatures: int = 0
    allow_repeated_message_ids: int = 0
    offer_as_tool: int = 0
    card: bytes = b""
    """The serialised A2A card of the server that does its work, if one does."""
    card_url: str = ""
    binding: str = ""
    protocol_version: str = ""
    warnings: tuple[str, ...] = ()
    endpoint_token: str = ""
    """Sealed."""
    require_approval: int = 0
    is_flow: int = 0

    def weight(self) -> int:
        names = len(self.supported_schemas) + len(self.allowed_callers) + len(self.grants)
        return 700 + len(self.description) + len(self.skills) + len(self.card) + 100 * names


class Presence(Row):
    table = "presence"
    key_length = 3
    overwrites = True

    tenant: str
    agent_type: str
    node: str
    present: int
