"""Resources, prompts and completions, which are relayed as they come."""

import mcp_types as types
import msgspec
from mcp import MCPError

from waypost.errors import ToolFailed, WaypostError
from waypost.v1 import tools_pb2 as pb
from waypost_broker import checks, payloads
from waypost_broker.edges.mcp import errors
from waypost_broker.edges.mcp.exchange import Json, facts
from waypost_broker.edges.mcp.peer import Peer
from waypost_broker.edges.mcp.results import checked_questions, passed_on
from waypost_broker.outbound.mcp.revisions import OLDER_RESOURCE_NOT_FOUND

_MAX_ROUNDS = 20


async def read_resource(peer: Peer) -> Json:
    exchange, uri = peer.exchange, peer.params["uri"]
    request = pb.ReadResourceRequest(uri=uri, server=exchange.server, parent_task_id=exchange.parent_task_id)
    try:
        result = await _answered(peer, request)
    except WaypostError as error:
        if error.details.get("field") == "server":
            message = f"Several servers have {checks.quoted(uri)}. Read it at /mcp/SERVER."
            raise MCPError(types.INVALID_PARAMS, message, facts(error)) from None
        if not await errors.is_hidden(error, exchange):
            raise
        code = types.INVALID_PARAMS if peer.is_current else OLDER_RESOURCE_NOT_FOUND
        raise MCPError(code, f"Unknown resource: {checks.quoted(uri)}.", {"uri": uri}) from None
    return passed_on(peer, {"ttlMs": 0, **result, "cacheScope": "private"})


async def get_prompt(peer: Peer) -> Json:
    exchange, name = peer.exchange, peer.params["name"]
    request = pb.GetPromptRequest(
        name=exchange.full_name(name), arguments=peer.arguments, parent_task_id=exchange.parent_task_id
    )
    try:
        return passed_on(peer, await _answered(peer, request))
    except WaypostError as error:
        raise (errors.unknown("prompt", name) if await errors.is_hidden(error, exchange) else error) from None


async def complete(peer: Peer) -> Json:
    exchange, reference = peer.exchange, peer.params["ref"]
    rest = {name: peer.params[name] for name in ("argument", "context") if name in peer.params}
    request = pb.CompleteArgumentRequest(
        mcp_params=payloads.encode(rest), parent_task_id=exchange.parent_task_id
    )
    if reference["type"] == "ref/prompt":
        kind, name = "prompt", reference["name"]
        request.prompt = exchange.full_name(name)
    else:
        kind, name = "resource template", reference["uri"]
        request.uri_template, request.server = name, exchange.server
    try:
        return passed_on(peer, msgspec.json.decode((await exchange.call(request)).result))
    except WaypostError as error:
        if error.details.get("code") == types.METHOD_NOT_FOUND:
            return {"resultType": "complete", "completion": {"values": []}}
        raise (errors.unknown(kind, name) if await errors.is_hidden(error, exchange) else error) from None


async def _answered(peer: Peer, request: pb.ReadResourceRequest | pb.GetPromptRequest) -> Json:
    """A current client answers questions by sending its request again. An older one is asked."""
    round_: Json = peer.params
    for _ in range(_MAX_ROUNDS):
        params = {
            name: round_[name] for name in ("inputResponses", "requestState") if round_.get(name) is not None
        }
        request.mcp_params = payloads.encode({"_meta": peer.meta_to_pass_on(), **params})
        result: Json = msgspec.json.decode((await peer.exchange.call(request)).result)
        if peer.is_current or result.get("resultType") != "input_required":
            return result
        questions = checked_questions(result.get("inputRequests") or {})
        if capabilities := peer.lacks(questions):
            raise errors.lacking(capabilities)
        round_ = {"inputResponses": await peer.ask(questions), "requestState": result.get("requestState")}
    raise ToolFailed(f"The server still had questions after {_MAX_ROUNDS} rounds.")
