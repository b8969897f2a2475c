"""Checks what callers and agents say in messages and artifacts."""

import secrets
from collections.abc import Iterable

from waypost.errors import TooLarge
from waypost.v1.messages_pb2 import Artifact, Message, Part, Role
from waypost_broker import checks, payloads
from waypost_broker.artifacts.parts import move_out
from waypost_broker.config import Limits
from waypost_broker.gate.call import Call
from waypost_broker.payloads import Exemption


def lone_data(parts: Iterable[Part]) -> bytes:
    """The data part, if there is exactly one."""
    found = [part.data for part in parts if part.HasField("data")]
    return found[0] if len(found) == 1 else b""


def admit_message(call: Call, message: Message, role: Role.ValueType, limits: Limits) -> Message:
    check_message(call, message, role, limits)
    move_out(call, message, limits)
    return message


def check_message(
    call: Call, message: Message, role: Role.ValueType, limits: Limits, exempt: Exemption | None = None
) -> None:
    """`exempt` judges the paths within a data part."""
    _admit_parts(call, message, "message", limits, exempt)
    message.role = role
    message.message_id = checks.text(message.message_id, "message_id", 255) or f"msg_{secrets.token_hex(12)}"


def admit_artifact(call: Call, artifact: Artifact, limits: Limits) -> None:
    checks.text(checks.required(artifact.artifact_id, "artifact_id"), "artifact_id", 255)
    _admit_parts(call, artifact, "artifact", limits)
    payloads.scan_text(call, artifact.description, "artifact", "description")
    move_out(call, artifact, limits)


def _admit_parts(
    call: Call, holder: Message | Artifact, field: str, limits: Limits, exempt: Exemption | None = None
) -> None:
    # A large file is neither parsed nor kept in the message, so only the size of a request limits it.
    if (size := holder.ByteSize()) > limits.document_bytes and (
        size - sum(len(part.raw) for part in holder.parts if len(part.raw) > limits.inline_bytes)
        > limits.document_bytes
    ):
        message = f"The {field} is over {limits.document_bytes} bytes. Upload its content to /v1/artifacts."
        raise TooLarge(message, limit="document_bytes", maximum=limits.document_bytes)
    if holder.metadata:
        holder.metadata = payloads.metadata(call, holder.metadata, limits)
    parts = checks.required(holder.parts, f"{field}.parts")
    if len(parts) > checks.MAX_NAMES:
        raise TooLarge(
            f"The {field} has over {checks.MAX_NAMES} parts.", limit="list_entries", maximum=checks.MAX_NAMES
        )
    for index, part in enumerate(parts):
        if part.metadata:
            part.metadata = payloads.metadata(call, part.metadata, limits)
        match kind := part.WhichOneof("content"):
            case "data":
                data, value = payloads.parse(part.data, f"{field}.parts[{index}].data", limits)
                part.data = data
                payloads.scan(call, data, value, exempt, inside=(field, "parts", index, "data"))
            case "text" | "url":
                payloads.scan_text(call, getattr(part, kind), field, "parts", index, kind)
            case None:
                raise checks.invalid(f"{field}.parts[{index}]", "needs text, raw, url, data or stored")
