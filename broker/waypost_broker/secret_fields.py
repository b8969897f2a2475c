"""Finds out whether a request holds a secret: a field that its proto marks `debug_redact`."""

import functools

from google.protobuf.descriptor import Descriptor
from google.protobuf.message import Message


@functools.cache
def secret_fields(descriptor: Descriptor) -> tuple[str, ...]:
    """The marked fields, and the single messages that have one."""
    return tuple(
        field.name
        for field in descriptor.fields
        if field.GetOptions().debug_redact
        or (field.message_type and not field.is_repeated and secret_fields(field.message_type))
    )


def holds_secret(message: Message, fields: tuple[str, ...]) -> bool:
    for name in fields:
        value = getattr(message, name)
        if not isinstance(value, Message):
            if value:
                return True
        elif message.HasField(name) and holds_secret(value, secret_fields(value.DESCRIPTOR)):
            return True
    return False
