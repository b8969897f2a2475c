"""Reads an HTTP request within its limits, before anything is known of the caller."""

import asyncio
from collections.abc import Mapping

from starlette.requests import ClientDisconnect, Request
from starlette.types import Scope

from waypost.errors import InvalidRequest, PermissionDenied, TooLarge
from waypost_broker.loopback import is_loopback

BODY_SECONDS = 30.0


def joined_headers(scope: Scope) -> dict[str, str]:
    headers: dict[str, str] = {}
    for raw_name, raw_value in scope["headers"]:
        name, value = raw_name.decode("latin-1"), raw_value.strip().decode("latin-1")
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers


def url_as_written(scope: Scope, headers: Mapping[str, str]) -> str:
    target = scope["raw_path"] + (b"?" + scope["query_string"] if scope["query_string"] else b"")
    return f"{scope['scheme']}://{headers.get('host', '')}{target.decode('latin-1')}"


def refuse_foreign_host(headers: Mapping[str, str]) -> None:
    """A web page can point its own name at this machine."""
    if not is_loopback(headers.get("host", "")):
        raise PermissionDenied("In dev mode the Host header must be localhost, 127.0.0.1 or [::1].")


def refuse_foreign_site(scheme: str, headers: Mapping[str, str]) -> None:
    """Dev mode trusts whoever reaches the port, and any web page can make a local browser do that."""
    refuse_foreign_host(headers)
    own_origin = f"{scheme}://{headers['host'].lower()}"
    if (
        headers.get("origin", own_origin).lower() != own_origin
        or headers.get("sec-fetch-site") == "cross-site"
    ):
        raise PermissionDenied("In dev mode the broker refuses requests from another origin.")


async def read_body(request: Request, headers: Mapping[str, str], maximum: int) -> bytes:
    if int(headers.get("content-length", 0)) > maximum:
        raise _too_large(maximum)
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > maximum:
                    raise _too_large(maximum)
    except TimeoutError:
        raise InvalidRequest(f"The body did not arrive within {BODY_SECONDS:g} seconds.") from None
    except ClientDisconnect:
        raise cut_short() from None
    return bytes(body)


def cut_short() -> InvalidRequest:
    return InvalidRequest("The connection closed before the body was whole.")


def _too_large(maximum: int) -> TooLarge:
    return TooLarge(f"The body is over {maximum} bytes.", limit="request_bytes", maximum=maximum)
