"""Turns what the broker refused with back into the catalogue's exceptions."""

import grpc
from google.rpc import error_details_pb2, status_pb2

from waypost import _json
from waypost.errors import CATALOGUE, InvalidRequest, Unavailable, WaypostError
from waypost.v1 import errors_pb2


def from_message(error: errors_pb2.Error) -> WaypostError:
    refusal = CATALOGUE.get(error.reason, WaypostError)(error.message, **(_json.decode(error.details) or {}))
    refusal.reason = error.reason
    refusal.trace_id = error.trace_id
    return refusal


def from_status(error: grpc.aio.AioRpcError) -> WaypostError:
    """A status without the broker's details comes from the network or from some other server."""
    trailer = (error.trailing_metadata() or grpc.aio.Metadata()).get("grpc-status-details-bin")
    info = error_details_pb2.ErrorInfo()
    if isinstance(trailer, bytes):
        status = status_pb2.Status.FromString(trailer)
        if any(detail.Unpack(info) for detail in status.details):
            return from_message(
                errors_pb2.Error(
                    reason=info.reason,
                    message=status.message,
                    details=info.metadata.get("details", "").encode(),
                    trace_id=info.metadata.get("trace_id", ""),
                )
            )
    if error.code() == grpc.StatusCode.UNIMPLEMENTED:
        return InvalidRequest("the server at this address is not a Waypost broker")
    return Unavailable(error.details() or error.code().name)


def may_pass(error: WaypostError) -> bool:
    """Whether the fault is the broker's or the moment's, and not the request's."""
    return error.retryable or error.http_status >= 500
