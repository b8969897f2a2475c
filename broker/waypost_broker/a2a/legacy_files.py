"""Files in A2A 0.3's protobuf form, where the official SDKs disagree on what the bytes are."""

import base64
import binascii
from typing import Any, TypeVar

from google.protobuf.message import Message

M = TypeVar("M", bound=Message)

_LEGACY_PACKAGE = "a2a.v1"


def with_encoded_files(message: M) -> M:
    """The Python SDK sends base64 text, and its conversions would garble the raw bytes that others send."""
    _encode_files(message)
    return message


def _encode_files(message: Any) -> None:
    if message.DESCRIPTOR.file.package != _LEGACY_PACKAGE:
        return
    for field, value in message.ListFields():
        if field.name == "file_with_bytes":
            try:
                base64.b64decode(value, validate=True)
            except binascii.Error:
                message.file_with_bytes = base64.b64encode(value)
        elif field.message_type and not field.message_type.GetOptions().map_entry:
            for inner in value if field.is_repeated else [value]:
                _encode_files(inner)
