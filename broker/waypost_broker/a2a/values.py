"""Users' JSON inside A2A's protobuf messages.

A protobuf Value is slow, rounds large integers and nests only so deep. So a message that comes from JSON or
is bound for it holds each piece of users' JSON packed: as text under one key. Only gRPC gets real Values.
"""

import math
import secrets
from typing import Any

import msgspec
from google.protobuf.struct_pb2 import NULL_VALUE, Struct, Value

from waypost.errors import InvalidRequest

PACKED = f"json-{secrets.token_hex(8)}"
"""Random, so that no key in a user's Value is taken for it."""

_EXACT_INTEGERS = 2**53
# A level of JSON is three of protobuf, whose parsers stop at 100.
_MAX_DEPTH = 28
_encode = msgspec.json.Encoder(order="sorted").encode


def read_value(value: Value) -> bytes:
    if value.HasField("struct_value"):
        return read_struct(value.struct_value) or b"{}"
    return _encode(_plain(value))


def read_struct(struct: Struct) -> bytes:
    """Keys are sorted, so that one message gives the same bytes however its map was ordered."""
    fields = struct.fields
    if len(fields) == 1 and PACKED in fields:
        return fields[PACKED].string_value.encode()
    return _encode({name: _plain(fields[name]) for name in fields}) if fields else b""


def pack(document: bytes, struct: Struct) -> None:
    struct.fields[PACKED].string_value = document.decode()


def write_value(document: bytes, value: Value) -> None:
    """What a Value cannot hold becomes a string of its JSON, so that nothing is lost."""
    _fill(value, msgspec.json.decode(document), _MAX_DEPTH)


def write_struct(document: bytes, struct: Struct) -> None:
    for name, member in msgspec.json.decode(document).items():
        _fill(struct.fields[name], member, _MAX_DEPTH - 1)


def whole(number: float) -> int | float:
    """A2A has one type of number, so 2.0 and 2 are the same, and agents expect the second."""
    return int(number) if number.is_integer() and abs(number) <= _EXACT_INTEGERS else number


def _plain(value: Value) -> Any:
    match value.WhichOneof("kind"):
        case "string_value":
            return value.string_value
        case "number_value":
            if not math.isfinite(value.number_value):
                raise InvalidRequest(f"JSON has no number {value.number_value}.")
            return whole(value.number_value)
        case "bool_value":
            return value.bool_value
        case "struct_value":
            fields = value.struct_value.fields
            return {name: _plain(fields[name]) for name in fields}
        case "list_value":
            return list(map(_plain, value.list_value.values))
    return None


def _fill(value: Value, plain: Any, depth: int) -> None:
    kind = type(plain)
    if kind is str:
        value.string_value = plain
    elif kind is float or (kind is int and abs(plain) <= _EXACT_INTEGERS):
        value.number_value = plain
    elif kind is dict and depth:
        (struct := value.struct_value).SetInParent()
        fields = struct.fields
        for name, member in plain.items():
            _fill(fields[name], member, depth - 1)
    elif kind is list and depth:
        (items := value.list_value).SetInParent()
        add = items.values.add
        for member in plain:
            _fill(add(), member, depth - 1)
    elif kind is bool:
        value.bool_value = plain
    elif plain is None:
        value.null_value = NULL_VALUE
    else:
        value.string_value = _encode(plain).decode()
