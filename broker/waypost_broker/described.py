"""The protos' messages as JSON Schema, in the words of their comments."""

from collections.abc import Iterator
from importlib.resources import files
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorSet

from waypost_broker import protojson

_Object = dict[str, Any]


def _comments() -> Iterator[tuple[str, str]]:
    """Each comment with the full name of the message, field, service or RPC that it describes."""
    source = files("waypost_broker").joinpath("comments.binpb").read_bytes()
    for file in FileDescriptorSet.FromString(source).file:
        for location in file.source_code_info.location:
            # A path alternates a field number of the descriptor with an index into that field.
            node: Any = file
            names = [file.package]
            for number, index in zip(location.path[::2], location.path[1::2], strict=False):
                node = getattr(node, node.DESCRIPTOR.fields_by_number[number].name)[index]
                names.append(getattr(node, "name", ""))
            yield ".".join(names), " ".join(location.leading_comments.split())


class Described:
    def __init__(self, reference_prefix: str) -> None:
        self.comments = dict(_comments())
        self.schemas: _Object = {}
        self._prefix = reference_prefix

    def message(self, message: Any) -> _Object:
        if message.name not in self.schemas:
            schema = self.schemas[message.name] = {"type": "object"}
            schema["description"] = self.comments[message.full_name]
            properties = {field.name: self.field(field) for field in message.fields}
            self.schemas[message.name]["properties"] = properties
        return {"$ref": f"{self._prefix}{message.name}"}

    def field(self, field: FieldDescriptor) -> _Object:
        if scalar := protojson.scalar_of(field):
            schema = scalar.schema
        else:
            assert field.message_type is not None
            schema = self.message(field.message_type)
        if field.is_repeated:
            schema = {"type": "array", "items": schema}
        return {**schema, "description": self.comments[field.full_name]}
