"""A2A 1.0's requests and results as JSON, where that differs from protobuf's own mapping."""

from typing import Any

from a2a.types import a2a_pb2 as a2a
from google.protobuf.message import Message

from waypost_broker import checks
from waypost_broker.a2a import json_form
from waypost_broker.edges.a2a.service import Operation


def read(operation: Operation, packed: Any) -> Any:
    request = json_form.parse(packed, operation.request_type)
    # Ignoring unknown fields also ignores an unknown state, and the list would then be of every task.
    if (
        isinstance(request, a2a.ListTasksRequest)
        and not request.status
        and packed.get("status") not in (None, 0, "0", "TASK_STATE_UNSPECIFIED")
    ):
        raise checks.invalid("status", f"takes {', '.join(a2a.TaskState.keys()[1:])}")
    return request


def write(result: Message, request: Message) -> Any:
    plain = json_form.plain(result)
    if isinstance(request, a2a.ListTasksRequest):
        plain = {"tasks": [], "nextPageToken": "", "totalSize": 0, **plain}
        for task in plain["tasks"] if request.include_artifacts else ():
            task.setdefault("artifacts", [])
    return plain
