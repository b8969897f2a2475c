"""Registered servers and their tools, parsed once for each revision."""

import asyncio
import functools
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from waypost.errors import NotFound
from waypost.v1 import tools_pb2 as pb
from waypost_broker import checks
from waypost_broker.cache import BoundedCache
from waypost_broker.gate import grants
from waypost_broker.schemas.registry import Schema
from waypost_broker.schemas.validation import Validator
from waypost_broker.store.rows import SchemaRow, ToolServerRow
from waypost_broker.store.store import Store
from waypost_broker.tasks.machine import TOOL
from waypost_broker.tools.offers import OfferedTool, read_offers
from waypost_broker.tools.policy import Policy
from waypost_broker.tools.upstream import Json

JOINER = "__"
DEFAULT_SECONDS = 30.0
_QUEUE_SECONDS = 60

read_policies = msgspec.json.Decoder(dict[str, bytes]).decode


class Server:
    def __init__(self, row: ToolServerRow) -> None:
        self.row = row
        self.offers = read_offers(row.offers)
        self.rules = pb.ToolServer.FromString(row.credentials).credentials
        policies = read_policies(row.policies)
        self.tools = {
            name: Tool(self, name, offered, Policy(pb.ToolPolicy.FromString(policies.get(name, b""))))
            for name, offered in self.offers.tools.items()
        }

    @property
    def seconds(self) -> float:
        return self.row.timeout_seconds or DEFAULT_SECONDS

    def named(self, own_name: str) -> str:
        """As the gateway calls one of its tools, resources or prompts."""
        return f"{self.row.name}{JOINER}{own_name}"


@dataclass(eq=False)
class Tool:
    server: Server
    own_name: str
    offered: OfferedTool
    policy: Policy

    @property
    def name(self) -> str:
        return self.server.named(self.own_name)

    @property
    def receiver(self) -> str:
        """The agent type of its calls, which is also the grant that they need."""
        return TOOL + self.name

    @property
    def seconds(self) -> float:
        return self.policy.written.timeout_seconds or self.server.seconds

    @property
    def lifetime_seconds(self) -> float:
        """Of a call, apart from its waits for people."""
        return self.seconds + _QUEUE_SECONDS

    @property
    def is_safe_to_repeat(self) -> bool:
        hints = self.offered.definition.get("annotations")
        return isinstance(hints, dict) and True in (hints.get("readOnlyHint"), hints.get("idempotentHint"))

    @functools.cached_property
    def takes(self) -> Schema:
        return self._schema(self.offered.input_schema, "input")

    @functools.cached_property
    def gives(self) -> Schema | None:
        return self._schema(self.offered.output_schema, "output") if self.offered.output_schema else None

    def missing_scopes(self, scopes: Sequence[str]) -> list[str]:
        return [scope for scope in self.policy.written.scopes if not grants.allows(scopes, scope)]

    def _schema(self, json_schema: Json, side: str) -> Schema:
        name = f"the {side} schema of {self.name}"
        row = SchemaRow(self.server.row.tenant, f"{self.receiver}/{side}", name, b"", b"", "", 0)
        return Schema(row, json_schema, Validator(json_schema))


class Catalogue:
    def __init__(self, store: Store, cache_bytes: int) -> None:
        self._store = store
        self._servers: BoundedCache[tuple[str, str], Server] = BoundedCache(cache_bytes)

    async def server(self, tenant: str, name: str, *, fresh: bool = False) -> Server | None:
        row = await (self._store.get if fresh else self._store.cached)(ToolServerRow, tenant, name[:255])
        return await self.parsed(row) if row and not row.deleted else None

    async def parsed(self, row: ToolServerRow) -> Server:
        server = self._servers.get((row.tenant, row.name))
        if not (server and (server.row is row or server.row == row)):
            server = await asyncio.to_thread(Server, row)
            self._servers.put((row.tenant, row.name), server, 10 * row.weight())
        return server

    async def servers(self, tenant: str, only: str = "") -> list[Server]:
        """By name."""
        found = []
        for name, revision in await self._store.fetch(
            "tool_server_revisions", tenant=tenant, name=only or None
        ):
            known = self._store.peek(ToolServerRow, tenant, name)
            found.append(await self.server(tenant, name, fresh=not known or known.revision != revision))
        return list(filter(None, found))

    async def find(self, tenant: str, name: str, *, fresh: bool = False) -> Tool | None:
        server_name, _, own_name = name.partition(JOINER)
        server = await self.server(tenant, server_name, fresh=fresh)
        return server.tools.get(own_name) if server else None

    async def tool(self, tenant: str, name: str, *, fresh: bool = False) -> Tool:
        if tool := await self.find(tenant, name, fresh=fresh):
            return tool
        raise NotFound(f"There is no tool {checks.quoted(name)}. Tools are named SERVER{JOINER}TOOL.")
