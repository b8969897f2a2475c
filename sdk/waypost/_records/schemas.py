"""The records of schemas."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal


@dataclass(frozen=True, slots=True, kw_only=True)
class Schema:
    """A published schema, as JSON Schema whichever format it was written in."""

    schema_id: str
    type: str
    description: str
    json_schema: Any
    created_by: str
    created_at: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class SchemaRegistration:
    """The outcome of publishing a schema."""

    schema_id: str
    status: Literal["created", "exists"]
    type: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Violation:
    """One way in which a field breaks its schema."""

    field: str
    expected: Any
    got: Any
    message: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Incompatibility:
    """One reason why data may not fit another schema."""

    field: str
    message: str
    fixed_by_default: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Compatibility:
    """Whether one schema's data always fits another."""

    compatible: bool
    compatible_with_defaults: bool
    reasons: tuple[Incompatibility, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class SchemaComparison:
    """`backward`: a reader of the new schema takes old data. `forward`: the reverse."""

    backward: Compatibility
    forward: Compatibility
