"""The errors that end nodes and runs."""

from waypost._paths import format_path
from waypost.errors import WaypostError
from waypost.v1 import runs_pb2 as pb
from waypost.v1.errors_pb2 import Error
from waypost_broker import payloads
from waypost_broker.approvals.entries import NOT_APPROVED
from waypost_broker.expressions.language import ExpressionError
from waypost_broker.refusals import error_message

_STOP_CONDITIONS = {
    "ROUND_LIMIT": pb.STOP_CONDITION_ROUNDS,
    "TOKEN_BUDGET_EXCEEDED": pb.STOP_CONDITION_TOKENS,
    "DEADLINE_EXCEEDED": pb.STOP_CONDITION_TIME,
    "APPROVAL_BYPASSED": pb.STOP_CONDITION_APPROVAL,
}


def stop_condition(error: Error | None) -> pb.StopCondition.ValueType:
    return _STOP_CONDITIONS.get(error.reason if error else "", pb.STOP_CONDITION_UNSPECIFIED)


def fault(error: ExpressionError | WaypostError, where: str) -> Error:
    if isinstance(error, WaypostError) and error.reason != WaypostError.reason:
        return error_message(error)
    if isinstance(error, ExpressionError):
        field = f", field {format_path(location)}" if (location := error.location) else ""
        where += f"{field}, column {error.column}" if error.column else field
    return Error(reason="EXPRESSION_FAILED", message=f"In the {where}: {error.message.rstrip('.')}.")


def node_failed(node_id: str, error: Error) -> Error:
    """A person's verdict keeps its reason, so that a flow around this one can tell it from a fault."""
    reason = error.reason if error.reason in NOT_APPROVED else "NODE_FAILED"
    details = payloads.encode({"node_id": node_id, "reason": error.reason})
    return Error(reason=reason, message=f"The node {node_id} failed: {error.message}"[:4000], details=details)


def round_limit(node_id: str, max_rounds: int) -> Error:
    message = f"The node {node_id} has run {max_rounds} times, which is the flow's max_rounds."
    return Error(reason="ROUND_LIMIT", message=message, details=payloads.encode({"node_id": node_id}))


def approval_bypassed(node_id: str, guard_id: str) -> Error:
    message = f"The node {node_id} would have started without the required approval of {guard_id}."
    return Error(reason="APPROVAL_BYPASSED", message=message, details=payloads.encode({"node_id": node_id}))
