"""Makes a server's result fit for the client's revision."""

from typing import Any

import mcp_types as types
import msgspec
from mcp_types.methods import validate_server_result
from mcp_types.version import LATEST_MODERN_VERSION
from pydantic import ValidationError

from waypost.errors import ToolFailed
from waypost_broker.edges.mcp.exchange import Json
from waypost_broker.edges.mcp.peer import Peer


def passed_on(peer: Peer, result: Json) -> Json:
    """It is checked here, because the library would write a malformed one to the log."""
    result = {"resultType": "complete", **result}
    if isinstance(meta := result.get("_meta"), dict):
        meta.pop(types.SERVER_INFO_META_KEY, None)
    if peer.context.method == "tools/call" and result["resultType"] == "complete":
        structured = result.get("structuredContent")
        if not result.get("content"):
            result["content"] = [] if structured is None else [as_text(structured)]
        if not (peer.is_current or isinstance(structured, dict)):
            result.pop("structuredContent", None)
    try:
        validate_server_result(peer.context.method, peer.context.protocol_version, result)
    except ValidationError:
        raise ToolFailed("The server answered, but with a result that MCP does not allow.") from None
    return result


def checked_questions(questions: Any) -> Json:
    try:
        result = {"resultType": "input_required", "inputRequests": questions}
        validate_server_result("tools/call", LATEST_MODERN_VERSION, result)
    except ValidationError:
        raise ToolFailed("The server asked a question that MCP does not allow.") from None
    return dict(questions)


def as_text(value: object) -> Json:
    return {"type": "text", "text": value if isinstance(value, str) else msgspec.json.encode(value).decode()}
