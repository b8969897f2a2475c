"""Where each part of an HTTP request goes in an RPC's request message."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl

from google.api import annotations_pb2
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import Message

from waypost.errors import InvalidRequest, MalformedInput
from waypost.v1 import options_pb2
from waypost_broker import protojson
from waypost_broker.api import METHODS, Method

WHOLE_MESSAGE = "*"
# EventSource reconnects to the same URL, whose query still names the first starting place.
_OVERRIDING_HEADER = "Last-Event-ID"


@dataclass(frozen=True, slots=True)
class Binding:
    method: Method
    verb: str
    path: str
    body: str
    """The field that takes the raw body, WHOLE_MESSAGE, or empty if there is no body."""
    response_body: str
    path_fields: dict[str, FieldDescriptor]
    query_fields: dict[str, FieldDescriptor]
    header_fields: dict[str, FieldDescriptor]
    """By header name, as are `response_headers`."""
    response_headers: dict[str, FieldDescriptor]
    event_id_field: str
    is_download: bool
    meaningful_headers: tuple[str, ...]
    """Those that a signature must cover if they are sent, in lower case."""

    def acted_on(self, headers: Mapping[str, str]) -> tuple[str, ...]:
        return tuple(name for name in self.meaningful_headers if name in headers)

    def read(
        self, path_values: Mapping[str, str], query: bytes, headers: Mapping[str, str], body: bytes
    ) -> Message:
        values = self._read_query(query) | self._read_body(body)
        for name, field in self.path_fields.items():
            _agree(values, name, protojson.read_text(field, path_values[name], name), "the path")
        for header, field in self.header_fields.items():
            if text := headers.get(header.lower()):
                if header == _OVERRIDING_HEADER:
                    values.pop(field.name, None)
                _agree(values, field.name, protojson.read_text(field, _utf8(text, header), header), header)
        request: Message = self.method.request_type(**values)
        return request

    def _read_body(self, body: bytes) -> dict[str, Any]:
        if self.body == WHOLE_MESSAGE:
            return protojson.read_fields(self.method.descriptor.input_type, body.strip() or b"{}")
        if self.body:
            return {self.body: body}
        if body.strip() not in (b"", b"{}"):
            raise InvalidRequest(f"{self.verb} {self.path} takes no body. Use query parameters and headers.")
        return {}

    def _read_query(self, query: bytes) -> dict[str, Any]:
        try:
            pairs = parse_qsl(query.decode(), keep_blank_values=True, errors="strict")
        except UnicodeDecodeError:
            raise MalformedInput("The query is not UTF-8.") from None
        values: dict[str, Any] = {}
        for name, text in pairs:
            field = self.query_fields.get(name)
            if field is None:
                raise protojson.unknown_name("query parameter", name, self.query_fields)
            if not text:
                continue
            value = protojson.read_text(field, text, name)
            if field.is_repeated:
                values.setdefault(name, []).append(value)
            elif name in values:
                raise InvalidRequest(f"{name} is given twice.", field=name)
            else:
                values[name] = value
        return values


def _utf8(header_text: str, header: str) -> str:
    try:
        return header_text.encode("latin-1").decode()
    except UnicodeDecodeError:
        raise MalformedInput(f"{header} is not UTF-8.") from None


def _agree(values: dict[str, Any], name: str, value: Any, source: str) -> None:
    if values.setdefault(name, value) != value:
        raise InvalidRequest(f"{name} disagrees with {source}. Give it once.", field=name)


def _by_header(message: Descriptor) -> dict[str, FieldDescriptor]:
    return {name: field for field in message.fields if (name := protojson.option(field, options_pb2.header))}


def _bindings(method: Method) -> Iterator[Binding]:
    options: Any = method.descriptor.GetOptions()
    first = options.Extensions[annotations_pb2.http]
    request, response = method.descriptor.input_type, method.descriptor.output_type
    event_ids = (field.name for field in response.fields if protojson.option(field, options_pb2.event_id))
    event_id_field = next(event_ids, "")
    header_fields, is_download = _by_header(request), method.is_transfer and method.streams
    ranges = ("range", "if-range") if is_download else ()
    for rule in (first, *first.additional_bindings):
        verb = rule.WhichOneof("pattern")
        path = getattr(rule, verb)
        in_path = re.findall(r"\{(\w+)\}", path)
        remaining = [field for field in request.fields if field.name not in (*in_path, rule.body)]
        remaining = [field for field in remaining if protojson.scalar_of(field)]
        if method.descriptor.client_streaming:
            # HTTP has its own way to say how long a body is.
            remaining = [field for field in remaining if field.name not in ("more", "size")]
        yield Binding(
            method=method,
            verb=verb.upper(),
            path=path,
            body=rule.body,
            response_body=rule.response_body,
            path_fields={name: request.fields_by_name[name] for name in in_path},
            query_fields={field.name: field for field in remaining if rule.body != WHOLE_MESSAGE},
            header_fields=header_fields,
            response_headers=_by_header(response),
            event_id_field=event_id_field,
            is_download=is_download,
            meaningful_headers=(*map(str.lower, header_fields), *ranges, "x-dev-user"),
        )


BINDINGS = [binding for method in METHODS.values() for binding in _bindings(method)]
