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


def refusal_reply(error: WaypostError) -> Response:
    headers = {}
    if error.http_status in _WORTH_RETRYING:
        headers["Retry-After"] = str(max(1, math.ceil(error.details.get("retry_after_seconds", 1))))
    elif error.http_status == 401:
        headers["WWW-Authenticate"] = 'Bearer realm="waypost"'
    elif error.http_status == 405:
        headers["Allow"] = ", ".join(error.details["allowed"])
    return Response(protojson.encode_refusal(error), error.http_status, headers, JSON)
