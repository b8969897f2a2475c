"""Turns results and refusals into HTTP responses."""

import math

import msgspec
from google.protobuf.message import Message
from starlette.responses import Response

from waypost.errors import WaypostError
from waypost_broker import protojson
from waypost_broker.edges.rest.bindings import Binding

JSON = "application/json"
_WORTH_RETRYING = (425, 429, 503)


def result_reply(binding: Binding, result: Message) -> Response:
    headers = {}
    for header, field in binding.response_headers.items():
        if (value := getattr(result, field.name)) != "":
            headers[header] = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    if binding.response_body:
        return Response(getattr(result, binding.response_body) or b"null", headers=headers, media_type=JSON)
    return Response(protojson.encode(result), headers=headers, media_type=JSON)


def event_frame(binding: Binding, item: Message) -> bytes:
    event_id = str(getattr(item, binding.event_id_field)).encode()
    return b"id: %b\ndata: %b\n\n" % (event_id, protojson.encode_line(item))


def refusal_frame(error: WaypostError) -> bytes:
    return b"event: error\ndata: %b\n\n" % protojson.encode_refusal(error)


def refusal_reply(error: WaypostError) -> Response:
    return Response(protojson.encode_refusal(error), error.http_status, refusal_headers(error), JSON)


def refusal_headers(error: WaypostError) -> dict[str, str]:
    headers = {}
    if error.http_status in _WORTH_RETRYING:
        headers["Retry-After"] = str(max(1, math.ceil(error.details.get("retry_after_seconds", 1))))
    elif error.http_status == 401:
        headers["WWW-Authenticate"] = 'Bearer realm="waypost"'
        for name, detail in (("error", "oauth_error"), ("resource_metadata", "resource_metadata")):
            if value := error.details.get(detail):
                headers["WWW-Authenticate"] += f', {name}="{value}"'
    elif error.http_status == 403 and "scopes" in error.details:
        headers["WWW-Authenticate"] = 'Bearer realm="waypost", error="insufficient_scope"'
    elif error.http_status == 416:
        headers["Content-Range"] = f"bytes */{error.details['size']}"
    elif error.http_status == 405:
        headers["Allow"] = ", ".join(error.details["allowed"])
    return headers
