"""A2A's own errors, and any refusal in the terms of each binding."""

from typing import Any, ClassVar

from google.rpc.error_details_pb2 import ErrorInfo
from grpc import StatusCode

from waypost import errors
from waypost.errors import WaypostError
from waypost_broker.edges.grpc.wire import error_info

_DOMAIN = "a2a-protocol.org"
_SERVER_ERROR = -32000


class ProtocolError(WaypostError):
    http_status = 400
    grpc_code = StatusCode.FAILED_PRECONDITION
    json_rpc_code: ClassVar[int]


class TaskNotFound(ProtocolError):
    reason, json_rpc_code = "TASK_NOT_FOUND", -32001
    http_status, grpc_code = 404, StatusCode.NOT_FOUND


class TaskNotCancelable(ProtocolError):
    reason, json_rpc_code = "TASK_NOT_CANCELABLE", -32002


class UnsupportedOperation(ProtocolError):
    reason, json_rpc_code = "UNSUPPORTED_OPERATION", -32004


class ContentTypeNotSupported(ProtocolError):
    reason, json_rpc_code = "CONTENT_TYPE_NOT_SUPPORTED", -32005
    grpc_code = StatusCode.INVALID_ARGUMENT


class VersionNotSupported(ProtocolError):
    reason, json_rpc_code = "VERSION_NOT_SUPPORTED", -32009


class NotJson(ProtocolError):
    reason, json_rpc_code = "JSON_PARSE", -32700


class NotJsonRpc(ProtocolError):
    reason, json_rpc_code = "INVALID_REQUEST", -32600


class MethodNotFound(ProtocolError):
    reason, json_rpc_code = "METHOD_NOT_FOUND", -32601


class InvalidParams(ProtocolError):
    reason, json_rpc_code = "INVALID_PARAMS", -32602
    grpc_code = StatusCode.INVALID_ARGUMENT


class InternalError(ProtocolError):
    reason, json_rpc_code = "INTERNAL_ERROR", -32603
    http_status, grpc_code = 500, StatusCode.INTERNAL


_COUNTERPARTS: list[tuple[type[WaypostError], type[ProtocolError]]] = [
    (errors.UnsupportedMediaType, ContentTypeNotSupported),
    (errors.InvalidRequest, InvalidParams),
    (errors.UnacceptableData, InvalidParams),
    (errors.Internal, InternalError),
]


def recast(error: WaypostError, kind: type[ProtocolError]) -> ProtocolError:
    """A native refusal that means something more exact in one operation."""
    exact = kind(error.message, **error.details)
    exact.trace_id = error.trace_id
    return exact


class Fault:
    """A refusal with A2A's error for it, if A2A has one."""

    def __init__(self, error: WaypostError) -> None:
        self.error = error
        self.kind = next((kind for native, kind in _COUNTERPARTS if isinstance(error, native)), None)
        if isinstance(error, ProtocolError):
            self.kind = type(error)
        self.http_status = (self.kind or error).http_status
        self.grpc_code = (self.kind or error).grpc_code

    def infos(self) -> list[ErrorInfo]:
        """A2A's reason is first, where clients look. Ours has the details and the trace id."""
        theirs = [ErrorInfo(reason=self.kind.reason, domain=_DOMAIN)] if self.kind else []
        return [*theirs, error_info(self.error)]

    def legacy_name(self) -> str:
        """0.3 clients tell errors apart by the name of their class."""
        return f"{self.kind.__name__.removesuffix('Error')}Error" if self.kind else ""

    def json_rpc(self) -> dict[str, Any]:
        code = self.kind.json_rpc_code if self.kind else _SERVER_ERROR
        return {"code": code, "message": self.error.message, "data": self._details()}

    def rest(self) -> dict[str, Any]:
        status = {"code": self.http_status, "status": self.grpc_code.name, "message": self.error.message}
        return {"error": {**status, "details": self._details()}}

    def _details(self) -> list[dict[str, Any]]:
        return [
            {
                "@type": f"type.googleapis.com/{ErrorInfo.DESCRIPTOR.full_name}",
                "reason": info.reason,
                "domain": info.domain,
                "metadata": dict(info.metadata),
            }
            for info in self.infos()
        ]
