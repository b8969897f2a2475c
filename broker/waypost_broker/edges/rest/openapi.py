"""Describes the REST routes in OpenAPI 3.1, in the words of the protos' comments."""

from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import Any

import msgspec
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorSet

from waypost._version import __version__
from waypost.errors import CATALOGUE
from waypost.v1 import errors_pb2
from waypost_broker import protojson
from waypost_broker.edges.rest.bindings import BINDINGS, WHOLE_MESSAGE, Binding
from waypost_broker.edges.rest.events import EVENT_STREAM
from waypost_broker.edges.rest.replies import JSON

_Object = dict[str, Any]

_SECURITY_SCHEMES = {
    "token": {"type": "http", "scheme": "bearer", "description": "An admin, agent or enrolment token."},
    "signature": {
        "type": "apiKey",
        "in": "header",
        "name": "Signature",
        "description": "An RFC 9421 HTTP message signature, made with an agent's registered key.",
    },
}
_TRACE_HEADER = {"X-Trace-ID": {"description": "Finds the request in the log.", "schema": {"type": "string"}}}


@cache
def openapi_json() -> bytes:
    return msgspec.json.encode(_Builder().document())


def _comments() -> Iterator[tuple[str, str]]:
    """Each comment with the full name of the message, field, service or RPC that it describes."""
    source = files("waypost_broker.edges.rest").joinpath("comments.binpb").read_bytes()
    for file in FileDescriptorSet.FromString(source).file:
        for location in file.source_code_info.location:
            # A path alternates a field number of the descriptor with an index into that field.
            node: Any = file
            names = [file.package]
            for number, index in zip(location.path[::2], location.path[1::2], strict=False):
                node = getattr(node, node.DESCRIPTOR.fields_by_number[number].name)[index]
                names.append(getattr(node, "name", ""))
            yield ".".join(names), " ".join(location.leading_comments.split())


class _Builder:
    def __init__(self) -> None:
        self._comments = dict(_comments())
        self._schemas: _Object = {}

    def document(self) -> _Object:
        paths: _Object = {}
        services = {}
        described = set()
        for binding in BINDINGS:
            method = binding.method
            name = method.name + (binding.verb.title() if method in described else "")
            described.add(method)
            paths.setdefault(binding.path, {})[binding.verb.lower()] = self._operation(binding, name)
            service = method.descriptor.containing_service
            services[service.name] = self._comments[service.full_name]
        return {
            "openapi": "3.1.0",
            "info": {"title": "Waypost", "version": __version__},
            "tags": [{"name": name, "description": comment} for name, comment in services.items()],
            "security": [{scheme: []} for scheme in _SECURITY_SCHEMES],
            "paths": paths,
            "components": {
                "securitySchemes": _SECURITY_SCHEMES,
                "responses": {"Refusal": self._refusal()},
                "schemas": self._schemas,
            },
        }

    def _operation(self, binding: Binding, name: str) -> _Object:
        descriptor = binding.method.descriptor
        places = {"path": binding.path_fields, "header": binding.header_fields, "query": binding.query_fields}
        operation = {
            "operationId": name,
            "tags": [descriptor.containing_service.name],
            "description": self._comments[descriptor.full_name],
            "x-roles": sorted(binding.method.roles),
            "parameters": [
                self._parameter(parameter, place, field)
                for place, fields in places.items()
                for parameter, field in fields.items()
            ],
            "responses": {
                "200": self._success(binding),
                "default": {"$ref": "#/components/responses/Refusal"},
            },
        }
        if binding.body:
            operation["requestBody"] = self._request_body(binding)
        return operation

    def _parameter(self, name: str, place: str, field: FieldDescriptor) -> _Object:
        schema = self._field(field)
        shape = {"content": {JSON: {"schema": schema}}} if protojson.is_json(field) else {"schema": schema}
        description = schema.pop("description")
        return {"name": name, "in": place, "required": place == "path", "description": description, **shape}

    def _request_body(self, binding: Binding) -> _Object:
        request = binding.method.descriptor.input_type
        if binding.body == WHOLE_MESSAGE:
            return {"content": {JSON: {"schema": self._message(request)}}}
        field = request.fields_by_name[binding.body]
        media_types = [JSON] if protojson.is_json(field) else [JSON, "application/yaml"]
        return {
            "required": True,
            "description": self._comments[field.full_name],
            "content": {media_type: {"schema": {}} for media_type in media_types},
        }

    def _success(self, binding: Binding) -> _Object:
        response = binding.method.descriptor.output_type
        description = self._comments[response.full_name]
        if binding.response_body:
            schema = self._field(response.fields_by_name[binding.response_body])
        else:
            schema = self._message(response)
        if binding.method.streams:
            description += (
                f" Each event's `data` is one of these, and its `id` the `{binding.event_id_field}`."
            )
        headers = {name: {"schema": self._field(field)} for name, field in binding.response_headers.items()}
        return {
            "description": description,
            "headers": headers | _TRACE_HEADER,
            "content": {EVENT_STREAM if binding.method.streams else JSON: {"schema": schema}},
        }

    def _refusal(self) -> _Object:
        reasons = (f"- {error.http_status} `{reason}`" for reason, error in CATALOGUE.items())
        error = self._message(errors_pb2.Error.DESCRIPTOR)
        retry_after = {
            "description": "Seconds to wait, with 425, 429 and 503.",
            "schema": {"type": "integer"},
        }
        return {
            "description": "\n".join(["The request was refused.\n", *reasons]),
            "headers": {"Retry-After": retry_after, **_TRACE_HEADER},
            "content": {
                JSON: {"schema": {"type": "object", "required": ["error"], "properties": {"error": error}}}
            },
        }

    def _message(self, message: Descriptor) -> _Object:
        if message.name not in self._schemas:
            schema = self._schemas[message.name] = {"type": "object"}
            schema["description"] = self._comments[message.full_name]
            properties = {field.name: self._field(field) for field in message.fields}
            self._schemas[message.name]["properties"] = properties
        return {"$ref": f"#/components/schemas/{message.name}"}

    def _field(self, field: FieldDescriptor) -> _Object:
        if scalar := protojson.scalar_of(field):
            schema = scalar.schema
        else:
            assert field.message_type is not None
            schema = self._message(field.message_type)
        if field.is_repeated:
            schema = {"type": "array", "items": schema}
        return {**schema, "description": self._comments[field.full_name]}
