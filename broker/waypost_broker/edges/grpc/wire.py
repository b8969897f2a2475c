"""Requests from bytes, and refusals as gRPC statuses."""

import asyncio
import math
from datetime import timedelta
from typing import Any, NoReturn

from google.protobuf.message import DecodeError
from google.rpc import status_pb2
from google.rpc.error_details_pb2 import ErrorInfo, RetryInfo
from grpc import StatusCode
from grpc.aio import InternalError, ServicerContext

from waypost.errors import MalformedInput, WaypostError
from waypost_broker import payloads

Context = ServicerContext[Any, Any]
CLIENT_LEFT = (InternalError, asyncio.InvalidStateError)
"""What a write raises when the client leaves in the middle of it."""

# Clients refuse trailers over 8 KB by default. The message goes twice, once percent-encoded.
_MESSAGE_BYTES = 700
_DETAILS_BYTES = 2500


def parse(message_type: Any, data: bytes) -> Any:
    try:
        return message_type.FromString(data)
    except DecodeError:
        raise MalformedInput(f"The bytes are not a valid {message_type.DESCRIPTOR.full_name}.") from None


def error_info(error: WaypostError) -> ErrorInfo:
    facts = {"details": _shortened(error.details).decode(), "trace_id": error.trace_id}
    return ErrorInfo(reason=error.reason, domain="waypost", metadata=facts)


async def abort(context: Context, error: WaypostError) -> NoReturn:
    await abort_with(context, error.grpc_code, error.message, [error_info(error)], error)


async def abort_with(
    context: Context, code: StatusCode, message: str, infos: list[ErrorInfo], cause: WaypostError
) -> NoReturn:
    message = message.encode()[:_MESSAGE_BYTES].decode(errors="ignore")
    status = status_pb2.Status(code=code.value[0], message=message)
    for info in infos:
        status.details.add().Pack(info)
    trailers: list[tuple[str, str | bytes]] = []
    if seconds := cause.details.get("retry_after_seconds"):
        status.details.add().Pack(RetryInfo(retry_delay=timedelta(seconds=seconds)))
        # A stub's retry policy reads only this.
        trailers.append(("grpc-retry-pushback-ms", str(math.ceil(seconds * 1000))))
    await context.abort(code, message, (*trailers, ("grpc-status-details-bin", status.SerializeToString())))


def _shortened(details: dict[str, Any]) -> bytes:
    while len(encoded := payloads.encode(details)) > _DETAILS_BYTES:
        largest = max(details, key=lambda name: len(payloads.encode(details[name])))
        details = {**details, "truncated": True}
        value = details.pop(largest)
        if isinstance(value, list) and len(value) > 1:
            details[largest] = value[: len(value) * 3 // 4]
    return encoded
