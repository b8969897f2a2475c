"""The records of agents and their skills."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import datetime
from typing import Literal


@dataclass(frozen=True, slots=True)
class Skill:
    """One thing that an agent can do, as search, routing and its A2A card show it."""

    skill_id: str
    description: str = ""
    _: KW_ONLY
    name: str = ""
    tags: Sequence[str] = ()
    examples: Sequence[str] = ()
    input_modes: Sequence[str] = ()
    output_modes: Sequence[str] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Candidate:
    """One agent's offer of a skill. `score` orders one search's results, and is not a probability."""

    agent_type: str
    skill: Skill
    score: float
    status: Literal["active", "inactive"]


@dataclass(frozen=True, slots=True, kw_only=True)
class AgentInfo:
    """An agent's registration."""

    agent_type: str
    status: Literal["active", "inactive"]
    description: str
    endpoint: str
    supported_schemas: tuple[str, ...]
    output_schema: str
    fallback_schema: str
    allowed_callers: tuple[str, ...]
    grants: tuple[str, ...]
    timeout_seconds: float
    skills: tuple[Skill, ...]
    input_modes: tuple[str, ...]
    output_modes: tuple[str, ...]
    require_signatures: bool
    allow_repeated_message_ids: bool
    offer_as_tool: bool
    card_url: str
    binding: Literal["", "JSONRPC", "HTTP+JSON", "GRPC"]
    protocol_version: str
    warnings: tuple[str, ...]
    has_endpoint_token: bool
    require_approval: bool
    is_flow: bool
    created_at: datetime
    updated_at: datetime
