"""The RPCs that list tools, resources and prompts, as far as the caller may use them."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from google.protobuf.message import Message

from waypost.v1 import tools_pb2 as pb
from waypost_broker import checks, payloads
from waypost_broker.api import TOOL_CALLERS
from waypost_broker.gate import grants
from waypost_broker.gate.call import Call
from waypost_broker.gate.freezes import Freezes
from waypost_broker.store.store import Store
from waypost_broker.tasks import lineage
from waypost_broker.tools.catalogue import Catalogue, Server, Tool

M = TypeVar("M", bound=Message)


def view(tool: Tool, freezes: Freezes) -> pb.Tool:
    definition = tool.offered.definition
    description = definition.get("description")
    return pb.Tool(
        name=tool.name,
        description=description if isinstance(description, str) else "",
        input_schema=payloads.encode(definition["inputSchema"]),
        definition=payloads.encode(definition),
        policy=tool.policy.written,
        frozen=freezes.holds(tool.server.row.tenant, tool.receiver),
    )


def template_stem(server: Server, template: str) -> str:
    """What the grants of all of its resources start with."""
    return f"resource:{server.named(template.partition('{')[0])}"


class ToolListing:
    def __init__(self, store: Store, catalogue: Catalogue, freezes: Freezes) -> None:
        self._store = store
        self._catalogue = catalogue
        self._freezes = freezes

    async def list_tools(self, call: Call, request: pb.ListToolsRequest) -> pb.ListToolsResponse:
        caller = call.caller
        held = await grants.held_by(self._store, caller)
        scopes = (await lineage.standing_of(self._store, caller, request.parent_task_id)).scopes
        if request.callable_only and caller.roles.isdisjoint(TOOL_CALLERS):
            return pb.ListToolsResponse()
        sees_all = not request.callable_only and (caller.oversees or "author" in caller.roles)
        tools = (
            view(tool, self._freezes)
            for tool in await self._asked_for(caller.tenant, request)
            if sees_all or (grants.allows(held, tool.receiver) and not tool.missing_scopes(scopes))
        )
        page, token = _page(tools, request, lambda tool: tool.name)
        return pb.ListToolsResponse(tools=page, next_page_token=token)

    async def list_resources(self, call: Call, request: pb.ListResourcesRequest) -> pb.ListResourcesResponse:
        held, found = await grants.held_by(self._store, call.caller), []
        for server in await self._catalogue.servers(call.caller.tenant, request.server):
            for uri, definition in server.offers.resources.items():
                if grants.allows(held, f"resource:{server.named(uri)}"):
                    found.append(_resource(server, uri, definition, is_template=False))
            for template, definition in server.offers.templates.items():
                stem = template_stem(server, template)
                if grants.allows(held, stem) or any(grant.startswith(stem) for grant in held):
                    found.append(_resource(server, template, definition, is_template=True))
        page, token = _page(found, request, lambda item: f"{item.server} {item.uri} {item.is_template:d}")
        return pb.ListResourcesResponse(resources=page, next_page_token=token)

    async def list_prompts(self, call: Call, request: pb.ListPromptsRequest) -> pb.ListPromptsResponse:
        held = await grants.held_by(self._store, call.caller)
        prompts = (
            pb.Prompt(name=server.named(name), definition=payloads.encode(definition))
            for server in await self._catalogue.servers(call.caller.tenant, request.server)
            for name, definition in server.offers.prompts.items()
            if grants.allows(held, f"prompt:{server.named(name)}")
        )
        page, token = _page(prompts, request, lambda prompt: prompt.name)
        return pb.ListPromptsResponse(prompts=page, next_page_token=token)

    async def _asked_for(self, tenant: str, request: pb.ListToolsRequest) -> list[Tool]:
        if request.name:
            tool = await self._catalogue.find(tenant, request.name)
            return [tool] if tool and request.server in ("", tool.server.row.name) else []
        servers = await self._catalogue.servers(tenant, request.server)
        return [tool for server in servers for tool in server.tools.values()]


def _resource(server: Server, uri: str, definition: Any, *, is_template: bool) -> pb.Resource:
    return pb.Resource(
        server=server.row.name, uri=uri, is_template=is_template, definition=payloads.encode(definition)
    )


def _page(items: Iterable[M], request: Any, key: Callable[[M], str]) -> tuple[list[M], str]:
    later = sorted((item for item in items if key(item) > request.page_token), key=key)
    return checks.page(later, checks.page_size(request), key, lambda item: item.ByteSize())
