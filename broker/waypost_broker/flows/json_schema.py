"""The JSON Schema of a definition, made from its proto."""

from functools import cache
from typing import Any

import msgspec

from waypost.v1.flow_definition_pb2 import FlowDefinition
from waypost_broker.described import Described

_REQUIRED = {
    "FlowDefinition": ["flow_id", "nodes"],
    "FlowNode": ["node_id"],
    "FlowEdge": ["from", "to"],
    "MappingCondition": ["when", "then"],
    "ConditionalMapping": ["input_mapping"],
}


@cache
def definition_schema() -> bytes:
    described = Described("#/$defs/")
    described.message(FlowDefinition.DESCRIPTOR)
    schemas: dict[str, Any] = described.schemas
    for name, schema in schemas.items():
        schema["additionalProperties"] = False
        if name in _REQUIRED:
            schema["required"] = _REQUIRED[name]
    for trigger in ("on_error", "on_timeout"):
        schemas["FlowEdge"]["properties"][trigger]["type"] = ["boolean", "string"]
    schemas["FlowNode"]["properties"]["scopes"] |= {"type": "array", "items": {"type": "string"}}
    root = schemas.pop("FlowDefinition")
    root["properties"]["$schema"] = {"type": "string"}
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "Context Flow Definition"}
    return msgspec.json.format(msgspec.json.encode({**head, **root, "$defs": schemas}))
