"""The RPCs that register tool servers and set their tools' policies."""

import re
from typing import Any

from msgspec.structs import asdict, replace

from waypost.errors import NotFound
from waypost.v1 import tools_pb2 as pb
from waypost_broker import checks, clock, payloads, protojson
from waypost_broker.gate import grants
from waypost_broker.gate.call import Call
from waypost_broker.gate.freezes import Freezes
from waypost_broker.gate.tenancy import find_tenant
from waypost_broker.net.addresses import check_url, origin
from waypost_broker.secrets.store import Secrets
from waypost_broker.store.change import Change, Conflict
from waypost_broker.store.rows import Event, ToolServerRow
from waypost_broker.store.store import Store
from waypost_broker.tools import listing, offers
from waypost_broker.tools.catalogue import Catalogue, Server, read_policies
from waypost_broker.tools.links import Links
from waypost_broker.tools.policy import MAX_SECONDS, Policy
from waypost_broker.tools.upstream import Upstreams

_NAME = re.compile(r"(?=.{1,32}$)[A-Za-z0-9-]+(_[A-Za-z0-9-]+)*")
_HEADER = re.compile(r"(?!mcp-|content-|host$|accept|connection$|transfer-)[a-z0-9-]{0,100}", re.IGNORECASE)
_FIELDS = ("url", "timeout_seconds", "secret", "secret_header", "credentials")
_RESERVED = "agent"
_MAX_SERVERS = 500


class ToolServers:
    def __init__(
        self,
        store: Store,
        catalogue: Catalogue,
        links: Links,
        upstreams: Upstreams,
        secrets: Secrets,
        freezes: Freezes,
    ) -> None:
        self._store = store
        self._catalogue = catalogue
        self._links = links
        self._upstreams = upstreams
        self._secrets = secrets
        self._freezes = freezes

    async def register_tool_server(self, call: Call, request: pb.RegisterToolServerRequest) -> pb.ToolServer:
        tenant, name = call.caller.tenant, request.name
        if not _NAME.fullmatch(checks.required(name, "name")) or name == _RESERVED:
            shape = f"up to 32 letters, digits and '-' with single '_' between them, but for {_RESERVED!r}"
            raise checks.invalid("name", f"takes {shape}, not {checks.quoted(name)}")
        values = await self._values(call, request)
        given = {field: values[field] for field in checks.given(request, _FIELDS)}
        while True:
            known = await self._store.get(ToolServerRow, tenant, name)
            row = replace(known or ToolServerRow(tenant, name, 0, clock.now()), deleted=0, **given)
            checks.required(row.url, "url")
            if known and known.url and origin(known.url) != origin(row.url):
                _check_credentials_restated(row, given)
            if not known or known.deleted:
                await self._check_room(tenant)
            offered, warnings = await offers.survey(self._upstreams, await self._links.for_survey(row))
            row = _revised(row, offers=offered, warnings=warnings)
            shown = self._view(await self._catalogue.parsed(row))
            if await self._save(call, row, "registered", payloads.encode(asdict(row)), shown):
                return shown

    async def get_tool_server(self, call: Call, request: pb.GetToolServerRequest) -> pb.ToolServer:
        return self._view(await self._find(call, request.name))

    async def list_tool_servers(
        self, call: Call, request: pb.ListToolServersRequest
    ) -> pb.ListToolServersResponse:
        servers = await self._catalogue.servers(call.caller.tenant)
        views = [self._view(server) for server in servers if server.row.name > request.page_token]
        page, token = checks.page(
            views, checks.page_size(request), lambda view: view.name, pb.ToolServer.ByteSize
        )
        return pb.ListToolServersResponse(tool_servers=page, next_page_token=token)

    async def delete_tool_server(
        self, call: Call, request: pb.DeleteToolServerRequest
    ) -> pb.DeleteToolServerResponse:
        done = pb.DeleteToolServerResponse()
        while True:
            # The policies stay, because the grants do: a tool that came back must not come back unguarded.
            row = (await self._find(call, request.name)).row
            gone = ToolServerRow(row.tenant, row.name, row.revision, row.created_at, policies=row.policies)
            if await self._save(call, _revised(gone, deleted=1), "deleted", b"", done):
                return done

    async def set_tool_policy(self, call: Call, request: pb.SetToolPolicyRequest) -> pb.Tool:
        payloads.scan_text(call, request.policy.approval.description, "policy", "approval", "description")
        policy = Policy(request.policy)
        while True:
            tool = await self._catalogue.tool(call.caller.tenant, request.name, fresh=True)
            policy.check(tool.offered.input_schema)
            policies = read_policies(tool.server.row.policies) | {
                tool.own_name: request.policy.SerializeToString()
            }
            row = _revised(tool.server.row, policies=payloads.encode(policies))
            shown = listing.view(tool, self._freezes)
            shown.policy.CopyFrom(request.policy)
            if await self._save(call, row, "policy-set", protojson.encode(request), shown):
                return shown

    async def _values(self, call: Call, request: pb.RegisterToolServerRequest) -> dict[str, Any]:
        if request.url:
            tenant = await find_tenant(self._store, call.caller.tenant)
            check_url(checks.text(request.url, "url", 2000), "url", bool(tenant.private_network))
            payloads.scan_text(call, request.url, "url")
        if not _HEADER.fullmatch(request.secret_header):
            raise checks.invalid("secret_header", "must be a header's name that HTTP and MCP do not use")
        checks.few([str(number) for number in range(len(request.credentials))], "credentials")
        for rule in request.credentials:
            checks.required(rule.secret, "credentials.secret")
            grants.admit(rule.targets, (), "credentials.targets")
            grants.admit_scopes(rule.scopes, "credentials.scopes")
            for name in checks.few(rule.callers, "credentials.callers"):
                checks.principal(name, "credentials.callers")
        for secret in filter(None, (request.secret, *(rule.secret for rule in request.credentials))):
            await self._secrets.value(call.caller.tenant, checks.name(secret, "secret"))
        return {
            "url": request.url,
            "timeout_seconds": checks.within(request.timeout_seconds, "timeout_seconds", MAX_SECONDS),
            "secret": request.secret,
            "secret_header": request.secret_header,
            "credentials": pb.ToolServer(credentials=request.credentials).SerializeToString(),
        }

    async def _check_room(self, tenant: str) -> None:
        if len(await self._store.fetch("tool_server_revisions", tenant=tenant, name=None)) >= _MAX_SERVERS:
            raise checks.invalid("name", f"would be one more than the limit of {_MAX_SERVERS} tool servers")

    async def _find(self, call: Call, name: str) -> Server:
        if server := await self._catalogue.server(call.caller.tenant, name, fresh=True):
            return server
        raise NotFound(f"There is no tool server {checks.quoted(name)}.")

    async def _save(self, call: Call, row: ToolServerRow, kind: str, record: bytes, response: Any) -> bool:
        """False if another change came first."""
        about = f"tool-server/{row.name}"
        event = Event(row.tenant, about, row.revision, kind, call.caller.name, row.updated_at, record)
        try:
            await call.commit(Change([row], [event]), response)
        except Conflict:
            return False
        return True

    def _view(self, server: Server) -> pb.ToolServer:
        row, offered = server.row, server.offers
        return pb.ToolServer(
            name=row.name,
            url=row.url,
            timeout_seconds=server.seconds,
            secret=row.secret,
            secret_header=row.secret_header,
            credentials=server.rules,
            tools=[tool.name for tool in server.tools.values()],
            resource_count=len(offered.resources) + len(offered.templates),
            prompt_count=len(offered.prompts),
            warnings=row.warnings,
            circuit_open=self._upstreams.is_open(row.tenant, row.name),
            created_at=clock.timestamp(row.created_at),
            updated_at=clock.timestamp(row.updated_at),
        )


def _revised(row: ToolServerRow, **changes: Any) -> ToolServerRow:
    return replace(row, revision=row.revision + 1, updated_at=clock.now(), **changes)


def _check_credentials_restated(row: ToolServerRow, given: dict[str, Any]) -> None:
    for field in ("secret", "credentials"):
        if getattr(row, field) and field not in given:
            raise checks.invalid(
                field, "must be given again or cleared when the server moves to another host"
            )
