"""Reads a request of the client credentials grant (RFC 6749, 4.4)."""

import base64
from collections.abc import Mapping
from urllib.parse import parse_qsl, unquote_plus

from waypost.errors import InvalidRequest, Unauthenticated
from waypost.v1.credentials_pb2 import CreateAccessTokenRequest
from waypost_broker import checks

_FORM = "application/x-www-form-urlencoded"
_MAX_FIELDS = 50


def read_token_request(headers: Mapping[str, str], body: bytes) -> CreateAccessTokenRequest:
    if headers.get("content-type", "").partition(";")[0].strip().lower() != _FORM:
        raise InvalidRequest(f"The body must be {_FORM}.")
    form = _read_form(body)
    if not form.get("grant_type"):
        raise InvalidRequest("`grant_type` is required.")
    if form["grant_type"] != "client_credentials":
        raise checks.invalid("grant_type", "must be client_credentials")
    client_id, secret = form.get("client_id", ""), form.get("client_secret", "")
    if "authorization" in headers:
        named, (client_id, basic_secret) = client_id, _read_basic(headers["authorization"])
        if secret or named not in ("", client_id):
            raise InvalidRequest("Send the client's credentials one way: in the header or in the form.")
        secret = basic_secret
    return CreateAccessTokenRequest(
        client_id=client_id, client_secret=secret, scope=form.get("scope"), resource=form.get("resource", "")
    )


def _read_form(body: bytes) -> dict[str, str]:
    """A field with no value counts as left out (3.2)."""
    try:
        pairs = parse_qsl(body.decode().strip(), max_num_fields=_MAX_FIELDS, errors="strict")
    except ValueError:
        raise InvalidRequest(f"The form must be UTF-8, with at most {_MAX_FIELDS} fields.") from None
    form: dict[str, str] = {}
    for name, value in pairs:
        if name == "resource" and name in form:
            raise checks.invalid(name, "may be given once: a token is for one resource")
        if name in form:
            raise InvalidRequest("The form repeats a field.")
        form[name] = value
    return form


def _read_basic(header: str) -> tuple[str, str]:
    scheme, _, encoded = header.partition(" ")
    try:
        client_id, secret = base64.b64decode(encoded.strip(), validate=True).decode().split(":", 1)
    except ValueError:
        scheme = ""
    if scheme.lower() != "basic":
        raise Unauthenticated("The authorization header must be Basic, with the client's id and secret.")
    return unquote_plus(client_id), unquote_plus(secret)
