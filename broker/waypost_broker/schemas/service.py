"""The RPCs that publish, read, check and compare schemas."""

import asyncio
import itertools
import re
from collections.abc import Callable
from typing import Any

import msgspec

from waypost.errors import InvalidRequest, SchemaImmutable
from waypost.v1 import schemas_pb2 as pb
from waypost_broker import checks, clock, payloads
from waypost_broker.config import Limits
from waypost_broker.gate.call import Call
from waypost_broker.schemas.compatibility import incompatibilities
from waypost_broker.schemas.definition import SchemaDefinition, parse_schema
from waypost_broker.schemas.registry import Schema, SchemaRegistry
from waypost_broker.schemas.validation import Violation
from waypost_broker.store.change import Change, Conflict
from waypost_broker.store.rows import Event, SchemaName, SchemaRow
from waypost_broker.store.store import Store

_canonical = msgspec.json.Encoder(order="sorted").encode


class SchemaService:
    def __init__(
        self,
        store: Store,
        registry: SchemaRegistry,
        limits: Limits,
        check_mapping: Callable[[Any, Any, Any], list[Violation]],
    ) -> None:
        self._check_mapping = check_mapping
        self._store = store
        self._registry = registry
        self._limits = limits

    async def register_schema(
        self, call: Call, request: pb.RegisterSchemaRequest
    ) -> pb.RegisterSchemaResponse:
        definition = await asyncio.to_thread(
            parse_schema, request.document, type_name=request.type, max_bytes=self._limits.schema_bytes
        )
        tenant, author, type_name = call.caller.tenant, call.caller.name, definition.type_name
        while True:
            for name in filter(None, (type_name, definition.chosen_id)):
                if published := await self._registry.find(tenant, name):
                    _check_same(published, definition, name)
                    return pb.RegisterSchemaResponse(
                        schema_id=published.row.schema_id, status="exists", type=type_name
                    )
            schema_id = definition.chosen_id or await self._free_id(tenant, type_name)
            rules, now = payloads.encode(definition.json_schema), clock.now()
            row = SchemaRow(tenant, schema_id, type_name, definition.description.encode(), rules, author, now)
            names = [SchemaName(tenant, name, schema_id) for name in {schema_id, type_name}]
            event = Event(tenant, f"schema/{schema_id}", 1, "published", author, now, rules)
            response = pb.RegisterSchemaResponse(schema_id=schema_id, status="created", type=type_name)
            try:
                await call.commit(Change([row, *names], [event]), response)
            except Conflict:
                continue
            return response

    async def _free_id(self, tenant: str, type_name: str) -> str:
        stem = re.split(r"[_.-]", type_name)[0].lower()[:32]
        numbers = itertools.count(1)
        while await self._store.get(SchemaName, tenant, schema_id := f"sch_{stem}_{next(numbers):03}"):
            pass
        return schema_id

    async def get_schema(self, call: Call, request: pb.GetSchemaRequest) -> pb.Schema:
        return _view((await self._named(call, request.schema_id, "schema_id")).row)

    async def list_schemas(self, call: Call, request: pb.ListSchemasRequest) -> pb.ListSchemasResponse:
        size = checks.page_size(request)
        rows = await self._store.rows(
            SchemaRow, "list_schemas", tenant=call.caller.tenant, after=request.page_token, limit=size + 1
        )
        rows, token = checks.page(
            rows, size, lambda row: row.schema_id, lambda row: len(row.json_schema) + len(row.description)
        )
        return pb.ListSchemasResponse(schemas=map(_view, rows), next_page_token=token)

    async def validate_schema(
        self, call: Call, request: pb.ValidateSchemaRequest
    ) -> pb.ValidateSchemaResponse:
        schema = await self._named(call, request.schema_id, "schema_id")
        if bool(request.data) == bool(request.mapping):
            raise InvalidRequest("Give either `data`, or `mapping` with `source_schema_id`.")
        if request.data:
            violations = schema.validator.violations(payloads.parse(request.data, "data", self._limits)[1])
        else:
            source = await self._named(call, request.source_schema_id, "source_schema_id")
            _, mapping = payloads.parse(request.mapping, "mapping", self._limits)
            if not isinstance(mapping, dict):
                raise checks.invalid(
                    "mapping", "must be an object from target field to expression or constant"
                )
            violations = await asyncio.to_thread(
                self._check_mapping, source.json_schema, schema.json_schema, mapping
            )
        return pb.ValidateSchemaResponse(
            valid=not violations,
            violations=[
                pb.Violation(
                    field=found.field,
                    expected=payloads.encode(found.expected),
                    got=payloads.encode(found.got),
                    message=found.message,
                )
                for found in violations
            ],
        )

    async def compare_schemas(
        self, call: Call, request: pb.CompareSchemasRequest
    ) -> pb.CompareSchemasResponse:
        old = await self._named(call, request.old_schema_id, "old_schema_id")
        new = await self._named(call, request.new_schema_id, "new_schema_id")
        return pb.CompareSchemasResponse(backward=await compare(old, new), forward=await compare(new, old))

    async def _named(self, call: Call, name: str, field: str) -> Schema:
        return await self._registry.get(call.caller.tenant, checks.required(name, field))


async def compare(source: Schema, target: Schema) -> pb.Compatibility:
    reasons = await asyncio.to_thread(incompatibilities, source.json_schema, target.json_schema)
    return pb.Compatibility(
        compatible=not reasons,
        compatible_with_defaults=all(reason.fixed_by_default for reason in reasons),
        reasons=[pb.Incompatibility(**msgspec.structs.asdict(reason)) for reason in reasons],
    )


def _check_same(published: Schema, definition: SchemaDefinition, name: str) -> None:
    row = published.row
    if (
        row.type_name != definition.type_name
        or definition.chosen_id not in ("", row.schema_id)
        or row.description != definition.description.encode()
        or _canonical(published.json_schema) != _canonical(definition.json_schema)
    ):
        raise SchemaImmutable(
            f"The name {name} belongs to the published schema {row.schema_id}, which differs from this one"
            " and cannot change. Publish this one under a new name.",
            schema_id=row.schema_id,
        )


def _view(row: SchemaRow) -> pb.Schema:
    return pb.Schema(
        schema_id=row.schema_id,
        type=row.type_name,
        description=row.description.decode(),
        json_schema=row.json_schema,
        created_by=row.created_by,
        created_at=clock.timestamp(row.created_at),
    )
