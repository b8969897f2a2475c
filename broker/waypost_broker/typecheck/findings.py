"""What the static checks of expressions and mappings report."""

from dataclasses import dataclass, field

from waypost_broker.schemas.validation import Violation
from waypost_broker.schemas.wording import Path


@dataclass(frozen=True, slots=True)
class Finding:
    kind: str
    """"unknown-path", "unknown-field", "unmapped-field", "type-mismatch" or "bad-constant"."""
    location: Path
    """The keys as written in the mapping. For an unmapped field, where its key would be."""
    message: str
    column: int = 0
    """In the expression at that location, or 0."""
    violation: Violation | None = field(default=None, compare=False, repr=False)
    """The same, told by target field, with what was expected and what was found."""


def mismatch(got: str, expected: str, field_name: str = "") -> Violation:
    return Violation(field_name, expected, got, f"Type mismatch: {got} -> {expected}")
