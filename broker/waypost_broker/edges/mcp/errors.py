"""Refusals and failures in MCP's two forms: a protocol error, and a tool's result that a model can read."""

import mcp_types as types
from mcp import MCPError

from waypost.errors import (
    InvalidRequest,
    NotFound,
    PermissionDenied,
    RateLimited,
    TooLarge,
    UnacceptableData,
    WaypostError,
)
from waypost.v1.tools_pb2 import ListToolsRequest
from waypost_broker import checks, payloads
from waypost_broker.edges.mcp.exchange import Exchange, Json, facts
from waypost_broker.edges.mcp.peer import Peer
from waypost_broker.outbound.mcp.revisions import OLDER_RESOURCE_NOT_FOUND

# MCP asks that a code of one's own lie outside JSON-RPC's range.
_OVER_LIMIT = 429
_RESERVED_BY_MCP = (OLDER_RESOURCE_NOT_FOUND, *range(-32099, -32019))


def unknown(kind: str, name: str) -> MCPError:
    """One that the caller may not use looks the same as one that is not there."""
    return MCPError(types.INVALID_PARAMS, f"Unknown {kind}: {checks.quoted(name)}.")


async def is_hidden(error: WaypostError, exchange: Exchange) -> bool:
    """Whether what was asked for is not there or not granted. Raises if the parent task is at fault."""
    if error.reason not in (NotFound.reason, PermissionDenied.reason) or "scopes" in error.details:
        return False
    if exchange.parent_task_id:
        await exchange.call(ListToolsRequest(parent_task_id=exchange.parent_task_id, page_size=1))
    return True


def lacking(capabilities: list[str]) -> MCPError:
    return MCPError(
        types.MISSING_REQUIRED_CLIENT_CAPABILITY,
        f"The server asks a question that needs the client capability {', '.join(capabilities)}.",
        {"requiredCapabilities": {name: {} for name in capabilities}},
    )


def _is_for_the_client(peer: Peer, code: object) -> bool:
    """Whether it acts on this error itself, and then asks again. The current revision has no URL error."""
    return code == types.MISSING_REQUIRED_CLIENT_CAPABILITY or (
        code == types.URL_ELICITATION_REQUIRED and not peer.is_current
    )


def protocol_error(peer: Peer, error: WaypostError) -> MCPError:
    """A server's code that MCP defines speaks of the broker's request, and would mislead the client."""
    code = error.details.get("code")
    if isinstance(code, int) and (code not in _RESERVED_BY_MCP or _is_for_the_client(peer, code)):
        return MCPError(code, error.message, error.details.get("data"))
    if isinstance(error, RateLimited):
        return MCPError(_OVER_LIMIT, error.message, facts(error))
    is_callers = isinstance(error, InvalidRequest | NotFound | PermissionDenied | TooLarge | UnacceptableData)
    return MCPError(types.INVALID_PARAMS if is_callers else types.INTERNAL_ERROR, error.message, facts(error))


def error_result(peer: Peer, failure: Json) -> Json:
    if _is_for_the_client(peer, (details := failure["details"]).get("code")):
        raise MCPError(details["code"], failure["message"], details.get("data"))
    return _as_result(failure)


def _as_result(failure: Json) -> Json:
    """Not as `structuredContent`, which some clients check against the output schema even in an error."""
    text = payloads.encode(failure).decode()
    return {
        "resultType": "complete",
        "isError": True,
        "content": [{"type": "text", "text": text}],
        "_meta": {"waypost/error": failure},
    }


def unfinished(reason: str, message: str, **details: object) -> Json:
    return _as_result({"reason": reason, "message": message, "details": details})
