"""Published schemas, compiled once. They never change, so a cached one is never out of date."""

import asyncio
from dataclasses import dataclass
from typing import Any

import msgspec

from waypost.errors import NotFound, SchemaViolation
from waypost_broker import checks, payloads
from waypost_broker.cache import BoundedCache
from waypost_broker.gate.call import Call
from waypost_broker.schemas.validation import Validator
from waypost_broker.store.rows import SchemaName, SchemaRow
from waypost_broker.store.store import Store

_COMPILED_SCHEMAS = 4000
_REASONS_IN_MESSAGE = 5


@dataclass(frozen=True, slots=True)
class Schema:
    row: SchemaRow
    json_schema: dict[str, Any]
    validator: Validator

    def validate(self, value: Any, what: str) -> None:
        if violations := self.validator.violations(value):
            reasons = "; ".join(
                f"{found.field} {found.message}" for found in violations[:_REASONS_IN_MESSAGE]
            )
            if len(violations) > _REASONS_IN_MESSAGE:
                reasons += f"; and {len(violations) - _REASONS_IN_MESSAGE} more"
            raise SchemaViolation(
                f"The {what} does not fit {self.row.type_name}: {reasons}.",
                schema_id=self.row.schema_id,
                violations=msgspec.to_builtins(violations),
            )

    def admit(self, call: Call, raw: bytes, value: Any, what: str) -> None:
        # The scan is first, because a violation would show the value.
        payloads.scan(call, raw, value, self.validator.allows_secret)
        self.validate(value, what)


class SchemaRegistry:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._compiled: BoundedCache[tuple[str, str], Schema] = BoundedCache(_COMPILED_SCHEMAS)

    async def get(self, tenant: str, name: str) -> Schema:
        """By id or type name."""
        if schema := self._compiled.get((tenant, name)) or await self.find(tenant, name):
            return schema
        raise NotFound(f"There is no schema {checks.quoted(name)}.")

    async def admit(self, call: Call, name: str, raw: bytes, value: Any, what: str) -> None:
        """With no schema's name, the data is only scanned."""
        if name:
            (await self.get(call.caller.tenant, name)).admit(call, raw, value, what)
        else:
            payloads.scan(call, raw, value)

    async def find(self, tenant: str, name: str) -> Schema | None:
        named = await self._store.get(SchemaName, tenant, name)
        row = named and await self._store.get(SchemaRow, tenant, named.schema_id)
        if not row:
            return None
        schema = self._compiled.get((tenant, row.schema_id)) or await asyncio.to_thread(_compile, row)
        for known_as in {row.schema_id, row.type_name}:
            self._compiled.put((tenant, known_as), schema)
        return schema


def _compile(row: SchemaRow) -> Schema:
    json_schema = msgspec.json.decode(row.json_schema)
    return Schema(row, json_schema, Validator(json_schema))
