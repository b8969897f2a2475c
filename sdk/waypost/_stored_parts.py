"""What the broker and the SDK share about parts whose content is a stored artifact."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from waypost.v1 import messages_pb2 as pb

STORED = b"artf_"
"""Bytes without this hold no stored part."""
MEDIA_TYPES = {pb.PART_FORM_TEXT: "text/plain; charset=utf-8", pb.PART_FORM_DATA: "application/json"}


def stored_parts(message: Any) -> Iterator[pb.Part]:
    """Those at any depth in a protobuf message."""
    if isinstance(message, pb.Part):
        if message.HasField("stored"):
            yield message
        return
    for name, is_repeated in ways_to_parts(message.DESCRIPTOR):
        if is_repeated:
            for inner in getattr(message, name):
                yield from stored_parts(inner)
        elif message.HasField(name):
            yield from stored_parts(getattr(message, name))


@cache
def ways_to_parts(descriptor: Any) -> list[tuple[str, bool]]:
    """The fields under which a part can be, and whether each is repeated."""
    return [
        (field.name, field.is_repeated)
        for field in descriptor.fields
        if field.message_type and _holds_parts(field.message_type, set())
    ]


def _holds_parts(descriptor: Any, seen: set[str]) -> bool:
    seen.add(descriptor.full_name)
    inner = (field.message_type for field in descriptor.fields if field.message_type)
    return descriptor is pb.Part.DESCRIPTOR or any(
        _holds_parts(kind, seen) for kind in inner if kind.full_name not in seen
    )


def content_of(part: pb.Part) -> tuple[pb.PartForm.ValueType, bytes]:
    """The bytes that would be stored for it, and how to put them back. None for a URL or a reference."""
    match part.WhichOneof("content"):
        case "text":
            return pb.PART_FORM_TEXT, part.text.encode()
        case "raw":
            return pb.PART_FORM_RAW, part.raw
        case "data":
            return pb.PART_FORM_DATA, part.data
    return pb.PART_FORM_UNSPECIFIED, b""
