"""Judges what a client's own secret scan found, given only the fields' paths."""

from typing import Annotated

import msgspec

from waypost._secrets import KINDS, Finding
from waypost.v1 import schemas_pb2 as pb
from waypost_broker import checks, payloads
from waypost_broker.agents.registry import find_agent
from waypost_broker.contexts import rules
from waypost_broker.gate.call import Call
from waypost_broker.schemas.registry import SchemaRegistry
from waypost_broker.store.rows import ContextRow
from waypost_broker.store.store import Store


class _Flagged(msgspec.Struct):
    path: Annotated[tuple[str | int, ...], msgspec.Meta(max_length=128)]
    kind: str


class Screening:
    def __init__(self, store: Store, registry: SchemaRegistry) -> None:
        self._store = store
        self._registry = registry

    async def screen_secrets(self, call: Call, request: pb.ScreenSecretsRequest) -> pb.ScreenSecretsResponse:
        try:
            flagged = msgspec.json.decode(request.findings, type=list[_Flagged])
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise checks.invalid("findings", f"must be an array of paths and kinds: {error}") from None
        if any(found.kind not in KINDS for found in flagged):
            raise checks.invalid("findings", f"takes the kinds {', '.join(KINDS)}")
        schemas = [
            await self._registry.get(call.caller.tenant, name) for name in await self._schemas(call, request)
        ]
        payloads.refuse_secrets(
            call,
            (Finding(found.path, found.kind) for found in flagged),
            lambda path: any(schema.validator.allows_secret(path) for schema in schemas),
            "sdk",
        )
        return pb.ScreenSecretsResponse()

    async def _schemas(self, call: Call, request: pb.ScreenSecretsRequest) -> list[str]:
        tenant = call.caller.tenant
        if request.context_id:
            context = await self._store.get(ContextRow, tenant, request.context_id)
            names = [rules.readable(call.caller, context, request.context_id).schema_id]
        elif request.input_agent_type:
            names = list((await find_agent(self._store, tenant, request.input_agent_type)).supported_schemas)
        elif request.output_agent_type:
            names = [(await find_agent(self._store, tenant, request.output_agent_type)).output_schema]
        else:
            names = [request.schema_id]
        return list(filter(None, names))
