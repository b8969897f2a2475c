"""The one error of the language. Its messages name types and paths, never data."""

from collections.abc import Sequence
from typing import Any

from waypost_broker.expressions.values import Path, kind_of

_NOUNS = {
    "missing": "missing",
    "null": "null",
    "boolean": "a boolean",
    "number": "a number",
    "string": "a string",
    "array": "a list",
    "object": "an object",
}


class ExpressionError(Exception):
    def __init__(self, message: str, column: int = 0, location: Path = ()) -> None:
        super().__init__(message)
        self.message = message
        self.column = column
        """Counted in characters from 1. It is 0 for a fault of a mapping that is in no expression."""
        self.location = location
        """Within a mapping, the keys as written."""

    def place(self, column: int) -> None:
        """Set the column, unless an inner part of the expression has."""
        self.column = self.column or column


def wrong_type(
    user: str, wanted: Sequence[str], subject: str, value: Any, column: int = 0
) -> ExpressionError:
    kind = kind_of(value)
    if kind in ("missing", "null"):
        advice = "give it a fallback with default()"
    elif kind == "string" and "number" in wanted:
        advice = "convert it with number(), as default() only replaces missing and null"
    else:
        advice = "default() only replaces missing and null"
    needs = " or ".join(_NOUNS[name] for name in wanted)
    return ExpressionError(f"{user} needs {needs}, but {subject} is {_NOUNS[kind]}; {advice}", column)


def wrong_item(user: str, wanted: str, index: int, item: Any) -> ExpressionError:
    advice = "; drop nulls with compact()" if item is None else ""
    found = _NOUNS[kind_of(item)]
    return ExpressionError(
        f"{user} needs each item to be {_NOUNS[wanted]}, but item {index} is {found}{advice}"
    )
