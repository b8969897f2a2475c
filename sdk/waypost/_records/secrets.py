"""The records of secrets."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal


@dataclass(frozen=True, slots=True, kw_only=True)
class Secret:
    """A secret, without its value."""

    name: str
    version: int
    description: str
    updated_by: str
    updated_at: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class SecretLease:
    """A secret's value. Fetch it again for each use, and do not keep it past `expires_at`."""

    name: str
    version: int
    expires_at: datetime
    value: str = field(repr=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class MasterKey:
    """A key that stored credentials are encrypted under. One that is "unused" can be thrown away."""

    key_id: str
    state: Literal["current", "retiring", "unused"]
    values: int
    in_key_file: bool
