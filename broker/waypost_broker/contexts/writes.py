"""The RPCs that make versions of contexts."""

from typing import Any

from msgspec.structs import replace

from waypost.errors import (
    AlreadyExists,
    NotFound,
    SchemaNotAccepted,
    StaleVersion,
    VersionConflict,
    VersionRequired,
    WaypostError,
)
from waypost.v1 import contexts_pb2 as pb
from waypost_broker import checks, clock, payloads
from waypost_broker.config import Limits
from waypost_broker.contexts import rules
from waypost_broker.contexts.ids import ContextIds, domain_of
from waypost_broker.contexts.reads import read_context
from waypost_broker.contexts.settings import read_settings
from waypost_broker.gate.call import Call
from waypost_broker.schemas.registry import SchemaRegistry
from waypost_broker.store.change import Conflict
from waypost_broker.store.rows import ContextRow
from waypost_broker.store.store import Store

_RESERVATION_SECONDS = 86400

_Write = pb.ReplaceContextRequest | pb.PatchContextRequest


class ContextWrites:
    def __init__(self, store: Store, schemas: SchemaRegistry, limits: Limits) -> None:
        self._store = store
        self._schemas = schemas
        self._limits = limits
        self._ids = ContextIds(store)

    async def generate_context_id(
        self, call: Call, request: pb.GenerateContextIdRequest
    ) -> pb.GenerateContextIdResponse:
        blank = replace(
            await self._blank(call, request.domain or "ctx"), expires_at=clock.after(_RESERVATION_SECONDS)
        )
        context, change = rules.next_settings(blank, "reserved", call.caller.name)
        response = pb.GenerateContextIdResponse(
            context_id=context.context_id, expires_at=clock.timestamp(context.expires_at)
        )
        await call.commit(change, response)
        return response

    async def create_context(self, call: Call, request: pb.CreateContextRequest) -> pb.ContextWrite:
        if not request.schema_id:
            raise checks.invalid("schema_id", "(the header X-Context-Schema-ID) is required")
        schema = await self._schemas.get(call.caller.tenant, request.schema_id)
        data, value = payloads.parse(request.data, "data", self._limits)
        schema.admit(call, data, value, "data")
        settings = read_settings(call, request, self._limits)
        while True:
            if request.context_id:
                blank = await self._reserved(call, request.context_id)
            else:
                blank = await self._blank(call, request.domain or domain_of(schema.row.type_name))
            blank = replace(blank, schema_id=schema.row.schema_id, created_at=clock.now(), **settings)
            try:
                return await self._store_version(call, blank, data)
            except Conflict:
                continue

    async def replace_context(self, call: Call, request: pb.ReplaceContextRequest) -> pb.ContextWrite:
        context = self._store.peek(ContextRow, call.caller.tenant, request.context_id)
        try:
            context = _pass_version_gate(call, context, request)
        except StaleVersion:
            raise
        except WaypostError:
            # Versions only rise, so staleness is the one thing that the cache can be sure of.
            found = await self._store.get(ContextRow, call.caller.tenant, request.context_id)
            context = _pass_version_gate(call, found, request)
        return await self._write(call, request, context, *payloads.parse(request.data, "data", self._limits))

    async def patch_context(self, call: Call, request: pb.PatchContextRequest) -> pb.ContextWrite:
        found, data = await read_context(self._store, call.caller.tenant, request.context_id)
        context = _pass_version_gate(call, found, request)
        patch, _ = payloads.parse(request.patch, "patch", self._limits)
        patched = payloads.parse(payloads.merged(data, patch), "data", self._limits)
        return await self._write(call, request, context, *patched)

    async def _write(
        self, call: Call, request: _Write, context: ContextRow, data: bytes, value: Any
    ) -> pb.ContextWrite:
        tenant = call.caller.tenant
        if request.schema_id not in ("", context.schema_id):
            own = context.schema_id and (await self._schemas.get(tenant, context.schema_id)).row.type_name
            if request.schema_id != own:
                has = f"the schema {context.schema_id}" if own else "no schema"
                message = f"The context has {has}, not {checks.quoted(request.schema_id)}."
                raise SchemaNotAccepted(message, schema_id=context.schema_id)
        await self._schemas.admit(call, context.schema_id, data, value, "data")
        while True:
            try:
                return await self._store_version(call, context, data)
            except Conflict:
                # If only its settings or participants moved, the write still stands.
                found = await self._store.get(ContextRow, tenant, context.context_id)
            try:
                context = _pass_version_gate(call, found, request)
            except StaleVersion as stale:
                message = f"Another write won, and the context is now at version {stale.current_version}."
                raise VersionConflict(message, **stale.details) from None

    async def _store_version(self, call: Call, context: ContextRow, data: bytes) -> pb.ContextWrite:
        detail = payloads.encode({"intent": call.intent_name}).decode() if call.intent_name else ""
        written, change = rules.next_version(context, data, call.caller.name, detail)
        response = pb.ContextWrite(
            context_id=written.context_id,
            version=written.version,
            created_at=clock.timestamp(written.updated_at),
        )
        await call.commit(change, response)
        return response

    async def _blank(self, call: Call, domain: str) -> ContextRow:
        caller, now = call.caller, clock.now()
        return ContextRow(
            caller.tenant, await self._ids.next(caller.tenant, domain), 0, domain, caller.name, now, now
        )

    async def _reserved(self, call: Call, context_id: str) -> ContextRow:
        found = await self._store.get(ContextRow, call.caller.tenant, context_id)
        if found is None:
            message = (
                f"The id {checks.quoted(context_id)} is not reserved. Get one from /v1/contexts/generate."
            )
            raise NotFound(message)
        context = rules.owned(call.caller, found, context_id)
        if context.version:
            raise AlreadyExists(f"The context {context_id} already exists.", current_version=context.version)
        return context


def _pass_version_gate(call: Call, found: ContextRow | None, request: _Write) -> ContextRow:
    context = rules.writable(call.caller, found, request.context_id)
    if not request.HasField("version"):
        raise VersionRequired(
            "A write needs `version` (the header X-Context-Version): the one that you last saw."
        )
    rules.check_ready(context, call.caller.name)
    rules.check_version(context, request.version)
    return context
