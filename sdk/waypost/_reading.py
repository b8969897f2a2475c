"""Builds records from protobuf messages, guided by the messages' descriptors."""

import dataclasses
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache
from operator import attrgetter
from typing import Any, TypeVar

from google.protobuf.descriptor import Descriptor, EnumDescriptor, FieldDescriptor
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

import waypost
from waypost import _json, _refusals
from waypost.errors import InvalidRequest
from waypost.v1 import options_pb2

R = TypeVar("R")
_Reader = Callable[[Any], Any]


def read(record: type[R], message: Message) -> R:
    result: R = _record_reader(record, message.DESCRIPTOR)(message)  # type: ignore[arg-type]
    return result


def enum_number(enum: EnumDescriptor, word: str | None) -> Any:
    """The number for a word such as "input-required". None is the enum's unset value."""
    words = _enum_words(enum)
    for number, known in words.items():
        if known == word:
            return number
    raise InvalidRequest(f"{word!r} is not one of {', '.join(filter(None, words.values()))}")


@cache
def _enum_words(enum: EnumDescriptor) -> dict[int, str | None]:
    prefix = enum.values[0].name.removesuffix("UNSPECIFIED")
    return {
        value.number: value.name.removeprefix(prefix).lower().replace("_", "-") if value.number else None
        for value in enum.values
    }


@cache
def _record_reader(record: Any, descriptor: Descriptor) -> _Reader:
    readers = [
        (field.name, _field_reader(descriptor.fields_by_name[field.name]))
        for field in dataclasses.fields(record)
        if field.name in descriptor.fields_by_name
    ]
    return lambda message: record(**{name: reader(message) for name, reader in readers})


def _field_reader(field: FieldDescriptor) -> _Reader:
    name, get, convert = field.name, attrgetter(field.name), _converter(field)
    if field.is_repeated:
        return lambda message: tuple(map(convert, get(message)) if convert else get(message))
    value: _Reader = (lambda message: convert(get(message))) if convert else get
    if field.has_presence:
        return lambda message: value(message) if message.HasField(name) else None
    return value


def _converter(field: FieldDescriptor) -> _Reader | None:
    options: Any = field.GetOptions()
    if options.Extensions[options_pb2.json]:
        return _json.decode
    if field.enum_type is not None:
        return _enum_words(field.enum_type).get
    if field.message_type is None:
        return None
    name = field.message_type.name
    if name == "Timestamp":
        return _read_time
    if name == "Error":
        return _refusals.from_message
    return _record_reader(getattr(waypost, name), field.message_type)


def _read_time(time: Timestamp) -> datetime:
    # Several times faster than Timestamp.ToDatetime, and as exact to the microsecond.
    return datetime.fromtimestamp(time.seconds + time.nanos / 1e9, UTC)
