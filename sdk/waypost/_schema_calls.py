"""The client's methods for schemas."""

from collections.abc import AsyncGenerator
from typing import Any

from waypost import _json
from waypost._calls import Calls, Rpc
from waypost._reading import read
from waypost._records.schemas import Schema, SchemaComparison, SchemaRegistration, Violation
from waypost.v1 import schemas_pb2 as pb

_REGISTER = Rpc(pb.DESCRIPTOR, "RegisterSchema", pb.RegisterSchemaResponse)
_VALIDATE = Rpc(pb.DESCRIPTOR, "ValidateSchema", pb.ValidateSchemaResponse)
_COMPARE = Rpc(pb.DESCRIPTOR, "CompareSchemas", pb.CompareSchemasResponse)
_GET = Rpc(pb.DESCRIPTOR, "GetSchema", pb.Schema)
_LIST = Rpc(pb.DESCRIPTOR, "ListSchemas", pb.ListSchemasResponse)


class SchemaCalls(Calls):
    async def register_schema(
        self,
        document: _json.Source,
        *,
        type: str = "",
        idempotency_key: str = "",
    ) -> SchemaRegistration:
        """Publish a schema from YAML or JSON text, a dict or a Path. `type` names one that has no name."""
        request = pb.RegisterSchemaRequest(
            document=_json.source(document), type=type, idempotency_key=idempotency_key
        )
        return read(SchemaRegistration, await self._call(_REGISTER, request))

    async def get_schema(self, schema_id: str) -> Schema:
        """Read a schema by id or type name."""
        return read(Schema, await self._call(_GET, pb.GetSchemaRequest(schema_id=schema_id)))

    def list_schemas(self) -> AsyncGenerator[Schema, None]:
        """Every schema, by id."""
        return self._list(_LIST, pb.ListSchemasRequest(), "schemas", Schema)

    async def validate_data(self, schema_id: str, data: Any) -> list[Violation]:
        """The ways in which the data breaks the schema. Empty if it fits."""
        document = await self._document(data, schema_id=schema_id)
        return await self._violations(pb.ValidateSchemaRequest(schema_id=schema_id, data=document))

    async def validate_mapping(
        self, source_schema_id: str, target_schema_id: str, mapping: dict[str, Any]
    ) -> list[Violation]:
        """The ways in which the mapping's result could break the target schema."""
        request = pb.ValidateSchemaRequest(
            schema_id=target_schema_id, source_schema_id=source_schema_id, mapping=_json.encode(mapping)
        )
        return await self._violations(request)

    async def compare_schemas(self, old_schema_id: str, new_schema_id: str) -> SchemaComparison:
        """Whether each schema's data fits the other, and why not."""
        request = pb.CompareSchemasRequest(old_schema_id=old_schema_id, new_schema_id=new_schema_id)
        return read(SchemaComparison, await self._call(_COMPARE, request))

    async def _violations(self, request: pb.ValidateSchemaRequest) -> list[Violation]:
        return [read(Violation, found) for found in (await self._call(_VALIDATE, request)).violations]
