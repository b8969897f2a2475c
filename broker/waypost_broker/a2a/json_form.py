"""A2A's messages as JSON, with users' JSON packed and unpacked on the way."""

from typing import Any, TypeVar

import msgspec
from google.protobuf import json_format
from google.protobuf.message import Message

from waypost.errors import InvalidRequest, TooLarge
from waypost_broker import checks, payloads
from waypost_broker.a2a.values import PACKED, whole
from waypost_broker.config import Limits

M = TypeVar("M", bound=Message)

# Outside users' JSON, a message has room for 100 parts and little else.
_MAX_NODES = 5000
_ENVELOPE_DEPTH = 8


def _number(text: str) -> int | msgspec.Raw:
    return number if isinstance(number := whole(float(text)), int) else msgspec.Raw(text)


_decode = msgspec.json.Decoder(float_hook=_number).decode


def load(body: bytes, limits: Limits) -> Any:
    """A body's value, held to the same rules as any other JSON."""
    room = msgspec.structs.replace(
        limits, document_bytes=limits.request_bytes, document_depth=limits.document_depth + _ENVELOPE_DEPTH
    )
    return _decode(payloads.parse(body, "body", room)[0])


def pack(plain: Any, data_is_wrapped: bool = False, max_nodes: int = _MAX_NODES) -> Any:
    """`data_is_wrapped` is for 0.3's REST binding, where a part's data is inside another `data`."""
    budget = max_nodes

    def walk(node: Any, wrapped: bool) -> Any:
        nonlocal budget
        if (budget := budget - 1) < 0:
            message = f"The message has over {max_nodes} values outside its data and metadata."
            raise TooLarge(message, limit="a2a_values", maximum=max_nodes)
        if isinstance(node, list):
            return [walk(member, wrapped) for member in node]
        if isinstance(node, msgspec.Raw):
            return float(bytes(node))
        if not isinstance(node, dict):
            return node
        return {
            name: {PACKED: payloads.encode(member).decode()}
            if (name == "data" and not wrapped) or (name == "metadata" and member is not None)
            else walk(member, wrapped and name != "data")
            for name, member in node.items()
        }

    return walk(plain, data_is_wrapped)


def unpack(plain: Any, objects_only: bool = False) -> Any:
    """`objects_only` is for 0.3, whose data parts can hold nothing else."""
    if isinstance(plain, list):
        return [unpack(member, objects_only) for member in plain]
    if not isinstance(plain, dict):
        return plain
    if PACKED not in plain:
        return {name: unpack(member, objects_only) for name, member in plain.items()}
    # Valid JSON has raw line breaks only between tokens, and an event stream allows none.
    document = msgspec.Raw(plain[PACKED].replace("\n", "").replace("\r", ""))
    return {"value": document} if objects_only and not plain[PACKED].startswith("{") else document


def parse(packed: Any, message_type: type[M]) -> M:
    if not isinstance(packed, dict):
        raise InvalidRequest(f"A {message_type.DESCRIPTOR.name} must be a JSON object.")
    try:
        return json_format.ParseDict(packed, message_type(), ignore_unknown_fields=True)
    except (json_format.ParseError, OverflowError) as error:
        cause = payloads.withhold_secrets(str(error))
        raise InvalidRequest(
            f"That is not a {message_type.DESCRIPTOR.name}: {checks.quoted(cause)}"
        ) from None


def plain(message: Message, objects_only: bool = False) -> Any:
    """Ready for `payloads.encode`."""
    return unpack(json_format.MessageToDict(message), objects_only)
