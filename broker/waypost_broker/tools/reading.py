"""The RPCs that pass a read of a resource or a prompt on to its server, and record it."""

import re
from hashlib import sha256
from urllib.parse import unquote

from waypost.errors import InvalidRequest, NotFound, PermissionDenied
from waypost.v1 import tools_pb2 as pb
from waypost_broker import checks, clock, payloads
from waypost_broker.config import Limits
from waypost_broker.gate import grants
from waypost_broker.gate.call import Call
from waypost_broker.store.change import Change
from waypost_broker.store.rows import Event
from waypost_broker.store.store import Store
from waypost_broker.tasks import lineage
from waypost_broker.tasks.machine import new_id
from waypost_broker.tools.catalogue import JOINER, Catalogue, Server
from waypost_broker.tools.links import Asker, Links
from waypost_broker.tools.listing import template_stem
from waypost_broker.tools.upstream import Json, Upstreams

_PASSED_ON = ("_meta", "inputResponses", "requestState", "argument", "context")
_VARIABLE = re.compile(r"\{[^{}]*\}")
# URL parsers drop tabs and line breaks, and read a backslash as a slash.
_CLIMBS_OUT = re.compile(r"[\x00-\x1f]|(^|[/\\:])\.\.\s*([/\\?#;]|$)")


class ToolReading:
    def __init__(
        self, store: Store, catalogue: Catalogue, links: Links, upstreams: Upstreams, limits: Limits
    ) -> None:
        self._store = store
        self._catalogue = catalogue
        self._links = links
        self._upstreams = upstreams
        self._limits = limits

    async def read_resource(self, call: Call, request: pb.ReadResourceRequest) -> pb.McpResult:
        uri = checks.text(checks.required(request.uri, "uri"), "uri", 2000)
        if _CLIMBS_OUT.search(unquote(unquote(uri))):
            raise checks.invalid("uri", "has `..` or a control character, which could lead out of a grant")
        payloads.scan_text(call, uri, "uri")
        servers = await self._catalogue.servers(call.caller.tenant, request.server)
        held = await grants.held_by(self._store, call.caller)
        allowed = [server for server in servers if grants.allows(held, f"resource:{server.named(uri)}")]
        if not allowed and not call.caller.is_admin:
            raise PermissionDenied(f"{call.caller.name} has no grant resource:SERVER{JOINER}{uri}.")
        if not request.server:
            allowed = [server for server in allowed if uri in server.offers.resources] or [
                server
                for server in allowed
                if any(fits(uri, template) for template in server.offers.templates)
            ]
        server, params = _only(allowed, uri), {**self._params(request.mcp_params), "uri": uri}
        target = f"resource:{server.named(uri)}"
        return await self._read(call, server, target, "resources/read", params, request.parent_task_id)

    async def get_prompt(self, call: Call, request: pb.GetPromptRequest) -> pb.McpResult:
        server, name = await self._prompt(call, request.name)
        params = {**self._params(request.mcp_params), "name": name}
        if request.arguments:
            data, params["arguments"] = payloads.parse(request.arguments, "arguments", self._limits)
            payloads.scan(call, data, params["arguments"])
        return await self._read(
            call, server, f"prompt:{request.name}", "prompts/get", params, request.parent_task_id
        )

    async def complete_argument(self, call: Call, request: pb.CompleteArgumentRequest) -> pb.McpResult:
        if bool(request.prompt) == bool(template := request.uri_template):
            raise InvalidRequest("Give `prompt` or `uri_template`, and not both.")
        if request.prompt:
            server, name = await self._prompt(call, request.prompt)
            target, reference = f"prompt:{request.prompt}", {"type": "ref/prompt", "name": name}
        else:
            # Suggestions name resources, so the caller must be free to read all that the template covers.
            held = await grants.held_by(self._store, call.caller)
            servers = await self._catalogue.servers(call.caller.tenant, request.server)
            servers = [
                server for server in servers if grants.allows(held, f"{template_stem(server, template)}*")
            ]
            server = _only([server for server in servers if template in server.offers.templates], template)
            target, reference = template_stem(server, template), {"type": "ref/resource", "uri": template}
        link = await self._links.for_request(server, target, await self._asker(call, request.parent_task_id))
        params = {**self._params(request.mcp_params), "ref": reference}
        return pb.McpResult(
            result=payloads.encode(await self._upstreams.request(link, "completion/complete", params))
        )

    async def _prompt(self, call: Call, name: str) -> tuple[Server, str]:
        await grants.require(self._store, call.caller, f"prompt:{name}")
        server_name, _, own_name = name.partition(JOINER)
        server = await self._catalogue.server(call.caller.tenant, server_name)
        if not (server and own_name in server.offers.prompts):
            raise NotFound(f"There is no prompt {checks.quoted(name)}.")
        return server, own_name

    async def _asker(self, call: Call, parent_id: str) -> Asker:
        parent, end_user, scopes = await lineage.standing_of(self._store, call.caller, parent_id)
        return Asker(call.caller.name, end_user, scopes, parent.task_id if parent else "")

    async def _read(
        self, call: Call, server: Server, target: str, method: str, params: Json, parent_id: str
    ) -> pb.McpResult:
        asker = await self._asker(call, parent_id)
        link = await self._links.for_request(server, target, asker)
        result = payloads.encode(await self._upstreams.request(link, method, params))
        facts = {
            "target": target,
            "task_id": asker.task_id,
            "end_user": asker.end_user,
            "output_hash": sha256(result).hexdigest(),
        }
        detail = payloads.encode({name: value for name, value in facts.items() if value}).decode()
        now = clock.now()
        about = f"task-access/{asker.task_id}" if asker.task_id else "access"
        event = Event(
            call.caller.tenant, f"{about}/{new_id('read', now)}", 1, "read", asker.caller, now, b"", detail
        )
        await self._store.commit(Change((), [event]))
        return pb.McpResult(result=result)

    def _params(self, given: bytes) -> Json:
        params = payloads.parse(given or b"{}", "mcp_params", self._limits)[1]
        if not isinstance(params, dict) or not isinstance(params.get("_meta", {}), dict):
            raise checks.invalid("mcp_params", "must be an object, and so must its `_meta`")
        return {name: params[name] for name in _PASSED_ON if name in params}


def fits(uri: str, template: str) -> bool:
    """Whether the template's literal parts are there in order. It only chooses the server to ask."""
    first, *rest = _VARIABLE.split(template)
    if not uri.startswith(first):
        return False
    place = len(first)
    for literal in rest:
        if (place := uri.find(literal, place)) < 0:
            return False
        place += len(literal)
    return uri.endswith(rest[-1]) if rest else uri == first


def _only(servers: list[Server], uri: str) -> Server:
    if not servers:
        raise NotFound(f"There is no resource {checks.quoted(uri)} that the caller may read.")
    if len(servers) > 1:
        names = ", ".join(server.row.name for server in servers)
        raise checks.invalid("server", f"is required, because {names} all have {checks.quoted(uri)}")
    return servers[0]
