"""The tree of a parsed expression. Columns take no part in equality."""

import enum
from dataclasses import dataclass, field
from typing import Any, Final

from waypost_broker.expressions.patterns import Pattern
from waypost_broker.expressions.values import Path


class Each(enum.Enum):
    ITEM = enum.auto()


EACH: Final = Each.ITEM
"""The step `[*]`."""

Step = str | int | Each


@dataclass(frozen=True, slots=True)
class Term:
    column: int = field(compare=False)


@dataclass(frozen=True, slots=True)
class Literal(Term):
    value: Any


@dataclass(frozen=True, slots=True)
class PatternLiteral(Literal):
    pattern: Pattern = field(compare=False)


@dataclass(frozen=True, slots=True)
class ListOf(Term):
    items: tuple[Term, ...]


@dataclass(frozen=True, slots=True)
class Lookup(Term):
    """A `$` path, up to its first `[*]`."""

    path: Path


@dataclass(frozen=True, slots=True)
class Selection(Term):
    """Steps into the value of another term."""

    subject: Term
    steps: tuple[Step, ...]


@dataclass(frozen=True, slots=True)
class Call(Term):
    name: str
    arguments: tuple[Term, ...]


@dataclass(frozen=True, slots=True)
class Minus(Term):
    operand: Term


@dataclass(frozen=True, slots=True)
class Not(Term):
    operand: Term


@dataclass(frozen=True, slots=True)
class Logic(Term):
    operator: str
    operands: tuple[Term, ...]


@dataclass(frozen=True, slots=True)
class Comparison(Term):
    """Its column is the operator's."""

    operator: str
    left: Term
    right: Term


@dataclass(frozen=True, slots=True)
class Operation:
    column: int = field(compare=False)
    operator: str
    operand: Term


@dataclass(frozen=True, slots=True)
class Calculation(Term):
    """A run of operators of one precedence. It is flat, so that a long sum is not a deep tree."""

    first: Term
    operations: tuple[Operation, ...]
