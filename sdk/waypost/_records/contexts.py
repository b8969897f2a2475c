"""The records of contexts."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any


@dataclass(frozen=True, slots=True, kw_only=True)
class Context:
    """A context at its latest version. In a list, `data` is None."""

    context_id: str
    version: int
    data: Any
    schema_id: str
    domain: str
    owner: str
    readers: tuple[str, ...]
    writers: tuple[str, ...]
    participants: tuple[str, ...]
    metadata: dict[str, Any] | None
    created_at: datetime
    updated_at: datetime
    expires_at: datetime | None
    producer_task_id: str


@dataclass(frozen=True, slots=True, kw_only=True)
class ContextWrite:
    """A write that is on disk."""

    context_id: str
    version: int
    created_at: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class ContextVersion:
    """One version in a context's history."""

    context_id: str
    version: int
    data: Any
    author: str
    created_at: datetime
    data_hash: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Intent:
    """A named pipeline that a call can select."""

    name: str
    description: str
    steps: tuple[str, ...]
