"""Requests from bytes, and refusals as gRPC statuses."""

from typing import Any, NoReturn

from google.protobuf.message import DecodeError
from google.rpc import error_details_pb2, status_pb2
from grpc.aio import ServicerContext

from waypost.errors import MalformedInput, WaypostError
from waypost_broker import payloads

Context = ServicerContext[Any, Any]

# Clients refuse trailers over 8 KB by default. The message goes twice, once percent-encoded.
_MESSAGE_BYTES = 700
_DETAILS_BYTES = 2500


def parse(message_type: Any, data: bytes) -> Any:
    try:
        return message_type.FromString(data)
    except DecodeError:
        raise MalformedInput(f"The bytes are not a valid {message_type.DESCRIPTOR.full_name}.") from None


async def abort(context: Context, error: WaypostError) -> NoReturn:
    message = error.message.encode()[:_MESSAGE_BYTES].decode(errors="ignore")
    status = status_pb2.Status(code=error.grpc_code.value[0], message=message)
    facts = {"details": _shortened(error.details).decode(), "trace_id": error.trace_id}
    status.details.add().Pack(
        error_details_pb2.ErrorInfo(reason=error.reason, domain="waypost", metadata=facts)
    )
    await context.abort(error.grpc_code, message, (("grpc-status-details-bin", status.SerializeToString()),))


def _shortened(details: dict[str, Any]) -> bytes:
    while len(encoded := payloads.encode(details)) > _DETAILS_BYTES:
        largest = max(details, key=lambda name: len(payloads.encode(details[name])))
        details = {**details, "truncated": True}
        value = details.pop(largest)
        if isinstance(value, list) and len(value) > 1:
            details[largest] = value[: len(value) * 3 // 4]
    return encoded
