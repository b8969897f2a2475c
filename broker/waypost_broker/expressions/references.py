"""Finds the paths that an expression reads, and the type that each seems meant to have."""

from collections.abc import Iterator
from dataclasses import dataclass

from waypost_broker.expressions.functions import FUNCTIONS, PRESENT
from waypost_broker.expressions.syntax import (
    EACH,
    Calculation,
    Call,
    Comparison,
    ListOf,
    Literal,
    Logic,
    Lookup,
    Minus,
    Not,
    Selection,
    Term,
)
from waypost_broker.expressions.values import Path, kind_of


@dataclass(frozen=True, slots=True)
class Reference:
    path: Path
    """Stops before any `[*]`."""
    column: int
    hint: str
    """"number", "string", "boolean" or "array", as far as the place of use tells, or else ""."""


def references(term: Term, hint: str = "") -> Iterator[Reference]:
    """In the order written."""
    if isinstance(term, Lookup):
        yield Reference(term.path, term.column, hint)
    for part, part_hint in _hinted_parts(term, hint):
        yield from references(part, part_hint)


def _hinted_parts(term: Term, hint: str) -> list[tuple[Term, str]]:
    match term:
        case ListOf():
            return [(item, "") for item in term.items]
        case Selection(steps=(step, *_)):
            return [(term.subject, "array" if step is EACH or isinstance(step, int) else "")]
        case Minus():
            return [(term.operand, "number")]
        case Not():
            return [(term.operand, "boolean")]
        case Logic():
            return [(operand, "boolean") for operand in term.operands]
        case Comparison(operator="in"):
            return [(term.left, _member_kind(term.right)), (term.right, "array")]
        case Comparison():
            shared = _evident_kind(term.left) or _evident_kind(term.right)
            shared = shared or ("" if term.operator in ("==", "!=") else "number")
            return [(term.left, shared), (term.right, shared)]
        case Calculation():
            shared = _evident_kind(term) or hint
            last_numeric = max(
                (index for index, step in enumerate(term.operations, 1) if step.operator != "+"), default=-1
            )
            return [
                (operand, "number" if index <= last_numeric else shared)
                for index, operand in enumerate(_operands(term))
            ]
        case Call():
            return list(zip(term.arguments, _argument_hints(term, hint), strict=True))
        case _:
            return []


def _argument_hints(call: Call, hint: str) -> list[str]:
    match call.name, call.arguments:
        case "if", _:
            return ["boolean", *[_evident_kind(call) or hint] * 2]
        case "default", _:
            return [_evident_kind(call) or hint] * 2
        case "contains", (whole, part):
            return [
                "array" if _evident_kind(part) in ("number", "boolean") else "string",
                _member_kind(whole),
            ]
        case "min" | "max", (_,):
            return ["array"]
    parameters = map(FUNCTIONS[call.name].parameter, range(len(call.arguments)))
    return [kinds[0] if kinds and kinds != PRESENT else "" for kinds in parameters]


def _member_kind(whole: Term) -> str:
    if isinstance(whole, ListOf):
        return _evident_kind(whole.items[0]) if whole.items else ""
    return "string" if _evident_kind(whole) == "string" else ""


def _operands(term: Calculation) -> list[Term]:
    return [term.first, *(operation.operand for operation in term.operations)]


def _evident_kind(term: Term) -> str:
    """The term's type where it shows without a schema."""
    match term:
        case Literal():
            return "" if term.value is None else kind_of(term.value)
        case ListOf():
            return "array"
        case Selection():
            return "array" if EACH in term.steps else ""
        case Minus():
            return "number"
        case Not() | Logic() | Comparison():
            return "boolean"
        case Calculation():
            kinds = set(map(_evident_kind, _operands(term)))
            if any(operation.operator != "+" for operation in term.operations):
                kinds.add("number")
            return next((kind for kind in ("string", "number") if kind in kinds), "")
        case Call(name="if" | "default"):
            return _evident_kind(term.arguments[-2]) or _evident_kind(term.arguments[-1])
        case Call():
            return FUNCTIONS[term.name].result.replace("integer", "number")
        case _:
            return ""
