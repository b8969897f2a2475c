"""JSON values as expressions see them. Values are shared, not copied, so treat them as read-only."""

import enum
from decimal import Decimal, InvalidOperation
from typing import Any, Final

import msgspec

Path = tuple[str | int, ...]


class _Missing(enum.Enum):
    MISSING = enum.auto()

    def __repr__(self) -> str:
        return "MISSING"


MISSING: Final = _Missing.MISSING
"""The value of a path that leads nowhere."""

_KINDS: dict[type, str] = {
    _Missing: "missing",
    type(None): "null",
    bool: "boolean",
    str: "string",
    list: "array",
    dict: "object",
    **dict.fromkeys((int, float, Decimal, msgspec.Raw), "number"),
}


def _decimal_or_raw(digits: str) -> Decimal | msgspec.Raw:
    try:
        return Decimal(digits)
    except InvalidOperation:
        # The exponent is beyond Decimal. Such a number can only be passed through.
        return msgspec.Raw(digits)


_decode = msgspec.json.Decoder(float_hook=_decimal_or_raw).decode
_encode = msgspec.json.Encoder(decimal_format="number").encode


def decode(raw: bytes) -> Any:
    """JSON, with integers as int and other numbers as Decimal, so that none is rounded."""
    return _decode(raw)


def encode(value: Any) -> bytes:
    return _encode(value)


def merged(base: Any, over: Any) -> Any:
    """Objects merge field by field. Anywhere else `over` wins, even if it is null."""
    if not (isinstance(base, dict) and isinstance(over, dict)):
        return over
    return base | {name: merged(base.get(name), member) for name, member in over.items()}


def kind_of(value: Any) -> str:
    """The JSON type, with integers as "number", or "missing"."""
    return _KINDS[type(value)]


def is_unicode(text: str) -> bool:
    """False for text with half of a surrogate pair, which cannot be encoded."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True
