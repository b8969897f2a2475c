"""A refusal as the protos' Error message."""

from waypost.errors import WaypostError
from waypost.v1.errors_pb2 import Error
from waypost_broker import payloads


def error_message(error: WaypostError) -> Error:
    return Error(
        reason=error.reason,
        message=error.message,
        details=payloads.encode(error.details),
        trace_id=error.trace_id,
    )
