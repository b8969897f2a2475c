"""The lists of tools, resources and prompts that a caller may use."""

from collections.abc import Callable
from typing import Any

import msgspec
from mcp_types.methods import validate_server_result
from pydantic import ValidationError

from waypost.v1 import tools_pb2 as pb
from waypost.v1.agents_pb2 import ListAgentToolsRequest
from waypost_broker.edges.mcp.agent_calls import TASK_TOOL
from waypost_broker.edges.mcp.exchange import Json
from waypost_broker.edges.mcp.peer import Peer

# Many clients read only the first page.
_PAGE_SIZE = 1000
_AGENTS = "agents/"
# What a caller is shown follows from its grants, which can change at any time.
UNCACHED = {"ttlMs": 0, "cacheScope": "private"}


async def list_tools(peer: Peer) -> Json:
    exchange, cursor = peer.exchange, peer.params.get("cursor") or ""
    tools: list[Json] = []
    if exchange.server or not cursor.startswith(_AGENTS):
        request = pb.ListToolsRequest(
            server=exchange.server,
            parent_task_id=exchange.parent_task_id,
            page_token=cursor,
            callable_only=True,
        )
        found, cursor = await _first_page(peer, request, lambda page: page.tools)
        tools = [_tool(peer, tool) for tool in found]
        if cursor or exchange.server:
            return _page(peer, "tools", tools, cursor)
    after = cursor.removeprefix(_AGENTS)
    agents, cursor = await _first_page(
        peer, ListAgentToolsRequest(page_token=after), lambda page: page.agent_tools
    )
    if agents and not after:
        tools.append(TASK_TOOL)
    tools += (msgspec.json.decode(agent.definition) for agent in agents)
    return _page(peer, "tools", tools, cursor and _AGENTS + cursor)


async def list_prompts(peer: Peer) -> Json:
    request = pb.ListPromptsRequest(server=peer.exchange.server, page_token=peer.params.get("cursor") or "")
    found, cursor = await _first_page(peer, request, lambda page: page.prompts)
    return _page(peer, "prompts", [_named(peer, prompt) for prompt in found], cursor)


async def list_resources(peer: Peer) -> Json:
    templates = peer.context.method == "resources/templates/list"
    request = pb.ListResourcesRequest(server=peer.exchange.server, page_token=peer.params.get("cursor") or "")
    found, cursor = await _first_page(
        peer, request, lambda page: [item for item in page.resources if item.is_template == templates]
    )
    resources = [msgspec.json.decode(resource.definition) for resource in found]
    return _page(peer, "resourceTemplates" if templates else "resources", resources, cursor)


async def _first_page(peer: Peer, request: Any, items_of: Callable[[Any], Any]) -> tuple[Any, str]:
    """The first that is not empty, and the token of the next."""
    request.page_size = _PAGE_SIZE
    while True:
        page = await peer.exchange.call(request)
        if (items := items_of(page)) or not page.next_page_token:
            return items, page.next_page_token
        request.page_token = page.next_page_token


def _named(peer: Peer, item: pb.Tool | pb.Prompt) -> Json:
    return {**msgspec.json.decode(item.definition), "name": peer.exchange.shown_name(item.name)}


def _tool(peer: Peer, tool: pb.Tool) -> Json:
    definition = _named(peer, tool)
    # The gateway offers no MCP tasks, and the older revisions know only objects as output.
    definition.pop("execution", None)
    output = definition.get("outputSchema")
    if not peer.is_current and isinstance(output, dict) and output.get("type") != "object":
        del definition["outputSchema"]
    return definition


def _page(peer: Peer, field: str, items: list[Json], cursor: str) -> Json:
    """An item that the client would refuse is left out, so that one server cannot spoil the others' list."""

    def holding(some: list[Json]) -> Json:
        return {"resultType": "complete", field: some, **UNCACHED}

    def fits(some: list[Json]) -> bool:
        try:
            validate_server_result(peer.context.method, peer.context.protocol_version, holding(some))
        except ValidationError:
            return False
        return True

    page = holding(items if fits(items) else [item for item in items if fits([item])])
    return page | {"nextCursor": cursor} if cursor else page
