"""Range and shape checks for the plain fields of requests."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

from waypost.errors import InvalidRequest, TooLarge

T = TypeVar("T")

MAX_NAMES = 100
MAX_TTL_SECONDS = 100 * 365 * 86400

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,127}")
_KEY_ID = re.compile(r"[\w-]{43}", re.ASCII)
_OUTSIDE_USER = r"user:[a-z0-9][a-z0-9_-]{0,31}:[a-z0-9_.@%-]{1,765}"
_PRINCIPAL = re.compile(rf"{_NAME.pattern}|user:[A-Za-z0-9][A-Za-z0-9_.@-]{{0,127}}|{_OUTSIDE_USER}")


def quoted(value: str) -> str:
    """A caller's text, cut short for a message."""
    return repr(value if len(value) <= 140 else value[:140] + "...")


def invalid(field: str, problem: str) -> InvalidRequest:
    return InvalidRequest(f"`{field}` {problem}.", field=field)


def required(value: T, field: str) -> T:
    if not value:
        raise invalid(field, "is required")
    return value


def name(value: str, field: str) -> str:
    if not _NAME.fullmatch(required(value, field)):
        raise invalid(field, f"takes up to 128 letters, digits, '_', '.' and '-', not {quoted(value)}")
    return value


def is_name(value: str) -> bool:
    return bool(_NAME.fullmatch(value))


def is_key_id(value: str) -> bool:
    return bool(_KEY_ID.fullmatch(value))


def account_name(given: str) -> str:
    """An account is known by its name in lower case, without `user:`."""
    return given.strip().lower().removeprefix("user:")


def is_principal(value: str) -> bool:
    return bool(_PRINCIPAL.fullmatch(value))


def principal(value: str, field: str) -> str:
    if not is_principal(value):
        raise invalid(field, f"takes an agent type or user:NAME, not {quoted(value)}")
    return value


def principals(values: Sequence[str], field: str) -> tuple[str, ...]:
    return tuple(value if value == "*" else principal(value, field) for value in few(values, field))


def few(values: Sequence[str], field: str) -> tuple[str, ...]:
    if len(values) > MAX_NAMES:
        raise too_many(field)
    return tuple(dict.fromkeys(values))


def too_many(field: str) -> TooLarge:
    return TooLarge(f"`{field}` has over {MAX_NAMES} entries.", limit="list_entries", maximum=MAX_NAMES)


def text(value: str, field: str, max_length: int) -> str:
    if len(value) > max_length:
        raise TooLarge(f"`{field}` is over {max_length} characters.", limit=field, maximum=max_length)
    if "\0" in value:
        raise invalid(field, "holds a NUL character")
    return value


def within(value: Any, field: str, maximum: float) -> Any:
    if not 0 <= value <= maximum:
        raise invalid(field, f"must be from 0 to {maximum}, not {value}")
    return value


def given(request: Any, fields: Collection[str]) -> list[str]:
    """Which of these fields a partial update sets, or empties by naming them in `clear`."""
    for field in request.clear:
        if field not in fields:
            raise invalid("clear", f"takes {', '.join(fields)}, not {quoted(field)}")
        if getattr(request, field):
            raise invalid(field, "is both set and cleared")
    return [field for field in fields if getattr(request, field) or field in request.clear]


def page_size(request: Any) -> int:
    if request.page_size < 0:
        raise invalid("page_size", "must not be negative")
    return int(min(request.page_size or 100, 1000))


def page(
    rows: list[T], size: int, token: Callable[[T], str], weight: Callable[[T], int]
) -> tuple[list[T], str]:
    """Of rows fetched with one to spare: a page of about 2 MB at most, and the next page's token."""
    total = 0
    for count, row in enumerate(rows):
        if count == size or total > 2_000_000:
            return rows[:count], token(rows[count - 1])
        total += weight(row)
    return rows, ""
