"""The phrases that schema messages share. Whatever echoes input is cut short here."""

import difflib
import json
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from waypost._paths import format_path
from waypost.errors import InvalidSchema

Path = tuple[str | int, ...]

MAX_REPORTED = 100
"""How many violations, incompatibilities or problems one answer lists."""

_MAX_ECHO_LENGTH = 80
_MAX_LISTED = 10
_PROBLEMS_IN_MESSAGE = 3

# What each assertion asks of a value, to follow "must".
_DEMANDS = {
    "minimum": "be at least {}",
    "maximum": "be at most {}",
    "exclusiveMinimum": "be above {}",
    "exclusiveMaximum": "be below {}",
    "multipleOf": "be a multiple of {}",
    "minLength": "have a length of at least {}",
    "maxLength": "have a length of at most {}",
    "minItems": "have at least {} item(s)",
    "maxItems": "have at most {} item(s)",
    "minProperties": "have at least {} field(s)",
    "maxProperties": "have at most {} field(s)",
    "uniqueItems": "have no repeated items",
    "pattern": "match the pattern {}",
    "format": "have the format {}",
}


def shortened(text: str, length: int = _MAX_ECHO_LENGTH) -> str:
    return text if len(text) <= length else text[:length] + "..."


def abridged(value: Any) -> Any:
    """A short scalar as it is, and anything else as a short string. A container's content is never shown."""
    if isinstance(value, dict):
        return f"an object with {len(value)} field(s)"
    if isinstance(value, list):
        return f"an array of {len(value)} item(s)"
    if isinstance(value, int) and abs(value) >= 10**_MAX_ECHO_LENGTH:
        return f"an integer of over {_MAX_ECHO_LENGTH} digits"
    return shortened(value) if isinstance(value, str) else value


def shown(value: Any) -> str:
    """The value as it reads inside a sentence."""
    if isinstance(value, str | bool | None):
        return json.dumps(abridged(value), ensure_ascii=False)
    return str(abridged(value))


def listed(values: Sequence[Any]) -> str:
    rest = f" and {len(values) - _MAX_LISTED} more" if len(values) > _MAX_LISTED else ""
    return ", ".join(map(shown, values[:_MAX_LISTED])) + rest


def field_name(path: Iterable[str | int]) -> str:
    return format_path([shortened(step) if isinstance(step, str) else step for step in path])


def type_names(types: Collection[str]) -> str:
    names = [name for name in types if name != "integer" or "number" not in types]
    return " or ".join(sorted(names, key=lambda name: (name == "null", name))) or "nothing"


def demand(keyword: str, limit: Any) -> str:
    return _DEMANDS[keyword].format(shown(limit))


def suggestion(word: str, known: Iterable[str]) -> str:
    """The words `; did you mean "x"?` if something known is close, else ''."""
    by_folded = {shortened(name).lower(): name for name in known}
    nearest = difflib.get_close_matches(shortened(word).lower(), by_folded, n=1)
    return f"; did you mean {shown(by_folded[nearest[0]])}?" if nearest else ""


def invalid_schema(problems: Sequence[tuple[str, str]]) -> InvalidSchema:
    """One refusal for all the (field, message) problems of a schema."""
    sentences = [
        f"{field}: {message}{'' if message.endswith(('?', '.')) else '.'}"
        for field, message in problems[:_PROBLEMS_IN_MESSAGE]
    ]
    if len(problems) > _PROBLEMS_IN_MESSAGE:
        sentences.append(f"And {len(problems) - _PROBLEMS_IN_MESSAGE} more.")
    return InvalidSchema(
        f"The schema is invalid. {' '.join(sentences)}",
        problems=[{"field": field, "message": message} for field, message in problems[:MAX_REPORTED]],
    )
