"""The three things that get signed: a gRPC call, a session frame and an HTTP request."""

import base64
import hashlib
import secrets
import time
from collections.abc import Iterable, Mapping
from typing import BinaryIO

from google.protobuf.message import Message

from waypost._http_signature import HttpSignature, as_sent, content_digest, sign
from waypost.errors import InvalidSignature
from waypost.keys import PrivateKey, PublicKey

__all__ = ["call_payload", "frame_payload", "sign_call", "sign_http", "verify_http"]

_ALWAYS_COVERED = ("@method", "@target-uri", "content-digest")
_COVERED_PREFIXES = ("x-", "a2a-")
_COVERED_HEADERS = ("content-type", "idempotency-key", "last-event-id", "range", "if-range")
# What an agent acts on. A proxy may add other x- headers after the broker has signed.
_AGENT_HEADERS = ("x-context-", "x-task-", "x-intent-", "x-tenant", "idempotency-key")


def call_payload(method_path: str, key_id: str, created: int, nonce: str, body: bytes) -> bytes:
    """The bytes that the signature of a plain gRPC call covers."""
    digest = hashlib.sha256(body).hexdigest()
    return f"waypost-call-v1\n{method_path}\n{key_id}\n{created}\n{nonce}\n{digest}".encode()


def sign_call(key: PrivateKey, method_path: str, request: Message | bytes) -> list[tuple[str, str]]:
    """The gRPC metadata that signs one call. It works once."""
    body = request if isinstance(request, bytes) else request.SerializeToString()
    created, nonce = int(time.time()), _new_nonce()
    signature = key.sign(call_payload(method_path, key.key_id, created, nonce, body))
    return [
        ("waypost-key-id", key.key_id),
        ("waypost-created", str(created)),
        ("waypost-nonce", nonce),
        ("waypost-signature", base64.b64encode(signature).decode()),
    ]


def frame_payload(challenge: bytes, number: int, body: bytes) -> bytes:
    """The bytes that the signature of a session frame covers."""
    return b"".join((b"waypost-frame-v1\n", challenge, number.to_bytes(8, "big"), body))


def sign_http(
    key: PrivateKey, method: str, url: str, headers: Mapping[str, str], body: bytes | BinaryIO
) -> dict[str, str]:
    """The RFC 9421 headers to add to a request. `url` is the absolute URL, exactly as it is sent.

    A file is read in pieces from where it stands, and left there.
    """
    values = _by_lower_name(headers) | {"content-digest": content_digest(body)}
    names = [
        *_ALWAYS_COVERED,
        *(n for n in values if n.startswith(_COVERED_PREFIXES) or n in _COVERED_HEADERS),
    ]
    return {"Content-Digest": values["content-digest"], **sign(key, method, url, values, names, _new_nonce())}


def verify_http(
    public_keys: Iterable[PublicKey],
    method: str,
    url: str,
    headers: Mapping[str, str],
    body: bytes,
    *,
    max_age_seconds: float = 300,
    tenant: str | None = "default",
) -> PublicKey:
    """Return the key that signed this request with `sign_http`, or raise InvalidSignature.

    `url` may be as it was registered, with a default port, a fragment or no path.
    A broker signs for all of its tenants with one key, so a request for any but `tenant` is refused. None
    takes them all. It keeps no record of nonces: an agent tells a repeat by its Idempotency-Key.
    """
    values = _by_lower_name(headers)
    signature = HttpSignature(values)
    key = next((key for key in public_keys if key.key_id == signature.key_id), None)
    if key is None:
        raise InvalidSignature("The request is signed with an unknown key.")
    if abs(time.time() - signature.created) > max_age_seconds:
        raise InvalidSignature(f"The signature's time is more than {max_age_seconds:g} s from now.")
    acted_on = [name for name in values if name.startswith(_AGENT_HEADERS)]
    try:
        signature.verify(key, method, as_sent(url), body, acted_on)
    except InvalidSignature:
        if url == as_sent(url):
            raise
        signature.verify(key, method, url, body, acted_on)
    if tenant is not None and values.get("x-tenant", "default") != tenant:
        raise InvalidSignature(f"The request was signed for another tenant than {tenant}.")
    return key


def _new_nonce() -> str:
    return secrets.token_urlsafe(18)


def _by_lower_name(headers: Mapping[str, str]) -> dict[str, str]:
    """A web framework's headers can repeat a name, and the agent may read either value, so both count."""
    joined: dict[str, str] = {}
    for written, value in headers.items():
        name = written.lower()
        joined[name] = f"{joined[name]}, {value.strip()}" if name in joined else value.strip()
    return joined
