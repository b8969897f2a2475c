"""Describes the REST routes in OpenAPI 3.1, in the words of the protos' comments."""

from functools import cache
from typing import Any

import msgspec
from google.protobuf.descriptor import FieldDescriptor

from waypost._version import __version__
from waypost.errors import CATALOGUE
from waypost.v1 import errors_pb2
from waypost_broker import protojson
from waypost_broker.described import Described
from waypost_broker.edges.rest.bindings import BINDINGS, WHOLE_MESSAGE, Binding
from waypost_broker.edges.rest.events import EVENT_STREAM
from waypost_broker.edges.rest.replies import JSON

_Object = dict[str, Any]

_SECURITY_SCHEMES = {
    "token": {"type": "http", "scheme": "bearer", "description": "An admin, user, agent or enrolment token."},
    "signature": {
        "type": "apiKey",
        "in": "header",
        "name": "Signature",
        "description": "An RFC 9421 HTTP message signature, made with an agent's registered key.",
    },
}
_TRACE_HEADER = {"X-Trace-ID": {"description": "Finds the request in the log.", "schema": {"type": "string"}}}
_RANGE_PARAMETERS = [
    {"name": name, "in": "header", "description": description, "schema": {"type": "string"}}
    for name, description in (
        ("Range", "One range of bytes, as in `bytes=0-1023`."),
        ("If-Range", "The range holds only if the content still has this `ETag`."),
    )
]


@cache
def openapi_json() -> bytes:
    return msgspec.json.encode(_Builder().document())


class _Builder(Described):
    def __init__(self) -> None:
        super().__init__("#/components/schemas/")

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
            services[service.name] = self.comments[service.full_name]
        return {
            "openapi": "3.1.0",
            "info": {"title": "Waypost", "version": __version__},
            "tags": [{"name": name, "description": comment} for name, comment in services.items()],
            "security": [{scheme: []} for scheme in _SECURITY_SCHEMES],
            "paths": paths,
            "components": {
                "securitySchemes": _SECURITY_SCHEMES,
                "responses": {"Refusal": self._refusal()},
                "schemas": self.schemas,
            },
        }

    def _operation(self, binding: Binding, name: str) -> _Object:
        descriptor = binding.method.descriptor
        places = {"path": binding.path_fields, "header": binding.header_fields, "query": binding.query_fields}
        operation: _Object = {
            "operationId": name,
            "tags": [descriptor.containing_service.name],
            "description": self.comments[descriptor.full_name],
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
        if binding.is_download:
            operation["parameters"] += _RANGE_PARAMETERS
            operation["responses"]["206"] = self._success(binding) | {"description": "The range of it."}
        if binding.method.is_public:
            operation["security"] = []
        if binding.body:
            operation["requestBody"] = self._request_body(binding)
        return operation

    def _parameter(self, name: str, place: str, field: FieldDescriptor) -> _Object:
        schema = self.field(field)
        shape = {"content": {JSON: {"schema": schema}}} if protojson.is_json(field) else {"schema": schema}
        description = schema.pop("description")
        return {"name": name, "in": place, "required": place == "path", "description": description, **shape}

    def _request_body(self, binding: Binding) -> _Object:
        request = binding.method.descriptor.input_type
        if binding.body == WHOLE_MESSAGE:
            reference = self.message(request)
            self.schemas[request.name]["additionalProperties"] = False
            return {"content": {JSON: {"schema": reference}}}
        field = request.fields_by_name[binding.body]
        media_types = [JSON] if protojson.is_json(field) else [JSON, "application/yaml"]
        if binding.method.is_transfer:
            media_types = ["*/*"]
        return {
            "required": True,
            "description": self.comments[field.full_name],
            "content": {media_type: {"schema": {}} for media_type in media_types},
        }

    def _success(self, binding: Binding) -> _Object:
        if binding.is_download:
            return {
                "description": "The content.",
                "headers": _TRACE_HEADER,
                "content": {"*/*": {"schema": {}}},
            }
        response = binding.method.descriptor.output_type
        description = self.comments[response.full_name]
        if binding.response_body:
            schema = self.field(response.fields_by_name[binding.response_body])
        else:
            schema = self.message(response)
        if binding.method.streams:
            schema = self._event(schema, binding.event_id_field)
        headers = {name: {"schema": self.field(field)} for name, field in binding.response_headers.items()}
        return {
            "description": description,
            "headers": headers | _TRACE_HEADER,
            "content": {EVENT_STREAM if binding.method.streams else JSON: {"schema": schema}},
        }

    def _event(self, item: _Object, id_field: str) -> _Object:
        """OpenAPI 3.1 has no word for a stream's items, so this is the shape that 3.2 gives `itemSchema`."""
        data = {"contentMediaType": JSON, "contentSchema": {"anyOf": [item, self._refusal_body()]}}
        return {
            "type": "object",
            "description": "One server-sent event.",
            "properties": {
                "id": {"type": "string", "description": f"The item's `{id_field}`, for Last-Event-ID."},
                "event": {"enum": ["message", "error"], "description": "An error ends the stream."},
                "data": {"type": "string", **data},
            },
        }

    def _refusal_body(self) -> _Object:
        error = self.message(errors_pb2.Error.DESCRIPTOR)
        return {"type": "object", "required": ["error"], "properties": {"error": error}}

    def _refusal(self) -> _Object:
        reasons = (f"- {error.http_status} `{reason}`" for reason, error in CATALOGUE.items())
        retry_after = {
            "description": "Seconds to wait, with 425, 429 and 503.",
            "schema": {"type": "integer"},
        }
        return {
            "description": "\n".join(["The request was refused.\n", *reasons]),
            "headers": {"Retry-After": retry_after, **_TRACE_HEADER},
            "content": {JSON: {"schema": self._refusal_body()}},
        }
