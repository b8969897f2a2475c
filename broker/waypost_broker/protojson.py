"""Converts between protobuf messages and the JSON that REST and the CLI speak.

Unlike protobuf's own JSON mapping, it keeps snake_case, writes int64 as numbers and enums as plain
words, and carries user JSON inline, byte for byte.
"""

import base64
import codecs
import difflib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Annotated, Any, TypeVar

import msgspec
from google.protobuf.descriptor import Descriptor, EnumDescriptor, FieldDescriptor
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp
from msgspec import Meta, Raw

from waypost.errors import InvalidRequest, MalformedInput, TooLarge, WaypostError
from waypost.v1 import options_pb2
from waypost_broker import slips

_M = TypeVar("_M", bound=Message)

_MAX_ECHO_LENGTH = 80
# Each item costs microseconds of the event loop, and a body has room for a million empty ones.
_MAX_ARRAY_ITEMS = 10_000
_NULL = Raw(b"null")


class _Name:
    """An object key that equals no other, so that decoding keeps duplicates."""

    def __init__(self, text: str) -> None:
        self.text = text


_OBJECT = msgspec.json.Decoder(dict[_Name, Raw], dec_hook=lambda _, text: _Name(text))
_ARRAY = msgspec.json.Decoder(list[Raw])


@dataclass(frozen=True, slots=True)
class Scalar:
    """How one value of a field that is not a nested object travels."""

    expected: str
    schema: dict[str, Any]
    decoder: msgspec.json.Decoder[Any]
    read: Callable[[Any], Any] = lambda value: value
    write: Callable[[Any], Any] = lambda value: value


def encode(message: Message) -> bytes:
    return msgspec.json.encode(to_plain(message))


def encode_line(message: Message) -> bytes:
    """Valid JSON has raw line breaks only between tokens, so dropping them changes no value."""
    return encode(message).translate(None, b"\r\n")


def encode_refusal(error: WaypostError) -> bytes:
    facts = {
        "reason": error.reason,
        "message": error.message,
        "details": error.details,
        "trace_id": error.trace_id,
    }
    return msgspec.json.encode({"error": facts})


def to_plain(message: Message) -> dict[str, Any]:
    """The message as dicts and lists, with user JSON as `msgspec.Raw`."""
    plain: dict[str, Any] = {}
    for name, write, repeated, has_presence, shows_zero in _writers(message.DESCRIPTOR):
        if repeated:
            plain[name] = [write(item) for item in getattr(message, name)]
        elif has_presence and not message.HasField(name):
            continue
        elif (value := getattr(message, name)) or shows_zero:
            plain[name] = write(value)
    return plain


def decode(message_type: type[_M], source: bytes) -> _M:
    return message_type(**read_fields(message_type.DESCRIPTOR, source))


def read_fields(descriptor: Any, source: bytes) -> dict[str, Any]:
    """The fields that a JSON object sets, as arguments for the message's constructor."""
    try:
        return _read_object(descriptor, source.decode("utf-8-sig"), "")
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        cause = slips.json_cause(source.removeprefix(codecs.BOM_UTF8), error)
        raise MalformedInput(f"The body is not valid JSON: {cause}.") from None
    except RecursionError:
        raise TooLarge("The body nests too deeply.", limit="document_depth") from None


def read_text(field: FieldDescriptor, text: str, label: str) -> Any:
    """One value of a field from a header, path or query, where strings have no quotes."""
    if is_json(field):
        return text.encode()
    scalar = scalar_of(field)
    assert scalar is not None
    if field.type == field.TYPE_BOOL:
        # Python's HTTP clients and PowerShell write True.
        text = text.lower()
    source = msgspec.json.encode(text) if scalar.schema["type"] == "string" else text.encode()
    return _read_scalar(scalar, source, label)


def unknown_name(what: str, name: str, known: Iterable[str], parent: str = "") -> InvalidRequest:
    name = name[:_MAX_ECHO_LENGTH]
    names = list(known)
    nearest = difflib.get_close_matches(name.lower(), names, n=1, cutoff=0.7)
    advice = f"Did you mean {nearest[0]}?" if nearest else f"It takes {', '.join(names) or 'none'}."
    return InvalidRequest(f"Unknown {what} {parent + name!r}. {advice}", field=parent + name)


def option(field: FieldDescriptor, extension: Any) -> Any:
    options: Any = field.GetOptions()
    return options.Extensions[extension]


@cache
def is_json(field: FieldDescriptor) -> bool:
    return bool(option(field, options_pb2.json))


def enum_words(enum: EnumDescriptor) -> dict[int, str]:
    """TASK_STATE_INPUT_REQUIRED reads `input-required`. The zero value means unset and has no word."""
    prefix = re.sub(r"(?<=.)(?=[A-Z])", "_", enum.name).upper() + "_"
    return {
        value.number: value.name.removeprefix(prefix).lower().replace("_", "-")
        for value in enum.values
        if value.number
    }


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError
    return text


def _timestamp(moment: datetime) -> Timestamp:
    stamp = Timestamp()
    stamp.FromDatetime(moment)
    return stamp


def _integer(bits: int) -> Scalar:
    bounded = Annotated[int, Meta(ge=-(2 ** (bits - 1)), le=2 ** (bits - 1) - 1)]
    schema = {"type": "integer", "format": f"int{bits}"}
    return Scalar(f"a whole number that fits in {bits} bits", schema, msgspec.json.Decoder(bounded))


def _enum(enum: EnumDescriptor) -> Scalar:
    words = enum_words(enum)
    return Scalar(
        f"one of {', '.join(words.values())}",
        {"type": "string", "enum": list(words.values())},
        msgspec.json.Decoder(str),
        read={word: number for number, word in words.items()}.__getitem__,
        # A newer broker may send a value that this client has no word for.
        write=lambda number: words.get(number, number),
    )


_USER_JSON = Scalar(
    "JSON", {}, msgspec.json.Decoder(Raw), read=bytes, write=lambda data: Raw(data or b"null")
)
_TIMESTAMP = Scalar(
    "an RFC 3339 time such as 2030-01-31T12:00:00Z",
    {"type": "string", "format": "date-time"},
    msgspec.json.Decoder(Annotated[datetime, Meta(tz=True)]),
    read=_timestamp,
    write=Timestamp.ToJsonString,
)
_BY_TYPE = {
    FieldDescriptor.TYPE_STRING: Scalar(
        "a string with no NUL character", {"type": "string"}, msgspec.json.Decoder(str), read=_without_nul
    ),
    FieldDescriptor.TYPE_BYTES: Scalar(
        "a base64 string",
        {"type": "string", "contentEncoding": "base64"},
        msgspec.json.Decoder(bytes),
        write=lambda data: base64.b64encode(data).decode(),
    ),
    FieldDescriptor.TYPE_BOOL: Scalar("true or false", {"type": "boolean"}, msgspec.json.Decoder(bool)),
    FieldDescriptor.TYPE_DOUBLE: Scalar("a finite number", {"type": "number"}, msgspec.json.Decoder(float)),
    FieldDescriptor.TYPE_INT32: _integer(32),
    FieldDescriptor.TYPE_INT64: _integer(64),
}


@cache
def scalar_of(field: FieldDescriptor) -> Scalar | None:
    """None for a field that holds a nested object."""
    if field.message_type is not None:
        return _TIMESTAMP if field.message_type.full_name == Timestamp.DESCRIPTOR.full_name else None
    if field.enum_type is not None:
        return _enum(field.enum_type)
    return _USER_JSON if is_json(field) else _BY_TYPE[field.type]


@cache
def _writers(descriptor: Descriptor) -> list[tuple[str, Callable[[Any], Any], bool, bool, bool]]:
    writers = []
    for field in descriptor.fields:
        scalar = scalar_of(field)
        counts = scalar is not None and scalar.schema.get("type") in ("integer", "number", "boolean")
        write = scalar.write if scalar else to_plain
        writers.append(
            (field.name, write, field.is_repeated, field.has_presence, counts or field.has_presence)
        )
    return writers


def _read_object(descriptor: Descriptor, source: str | Raw, path: str) -> dict[str, Any]:
    try:
        members = _OBJECT.decode(source)
    except msgspec.ValidationError:
        raise _wrong_type(path or "The body", "a JSON object") from None
    parent = f"{path}." if path else ""
    values: dict[str, Any] = {}
    seen: set[str] = set()
    for key, raw in members.items():
        field = _fields(descriptor).get(key.text)
        if field is None:
            raise unknown_name("field", key.text, _fields(descriptor), parent)
        label = parent + field.name
        if field.name in seen:
            raise InvalidRequest(f"{label} is given twice.", field=label)
        seen.add(field.name)
        if raw != _NULL or is_json(field):
            values[field.name] = (_read_array if field.is_repeated else _read_one)(field, raw, label)
    for oneof in descriptor.oneofs:
        given = [parent + field.name for field in oneof.fields if field.name in values]
        if len(given) > 1:
            raise InvalidRequest(f"Give only one of {' and '.join(given)}.", field=given[1])
    return values


@cache
def _fields(descriptor: Descriptor) -> dict[str, FieldDescriptor]:
    return {field.name: field for field in descriptor.fields}


def _read_array(field: FieldDescriptor, raw: Raw, path: str) -> list[Any]:
    try:
        items = _ARRAY.decode(raw)
    except msgspec.ValidationError:
        raise _wrong_type(path, "an array") from None
    if len(items) > _MAX_ARRAY_ITEMS:
        message = f"{path} has over {_MAX_ARRAY_ITEMS} items."
        raise TooLarge(message, limit="array_items", maximum=_MAX_ARRAY_ITEMS)
    return [_read_one(field, item, f"{path}[{index}]") for index, item in enumerate(items)]


def _read_one(field: FieldDescriptor, raw: Raw, path: str) -> Any:
    if scalar := scalar_of(field):
        return _read_scalar(scalar, raw, path)
    assert field.message_type is not None
    return _read_object(field.message_type, raw, path)


def _read_scalar(scalar: Scalar, source: bytes | Raw, path: str) -> Any:
    try:
        return scalar.read(scalar.decoder.decode(source))
    except (msgspec.DecodeError, KeyError, ValueError, OverflowError):
        raise _wrong_type(path, scalar.expected) from None


def _wrong_type(path: str, expected: str) -> InvalidRequest:
    return InvalidRequest(f"{path} must be {expected}.", field=path)
