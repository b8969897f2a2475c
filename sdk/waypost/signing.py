"""The three things that get signed: a gRPC call, a session frame and an HTTP request."""

import base64
import hashlib
import re
import secrets
import time
from collections.abc import Iterable, Mapping

from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature, encode_dss_signature
from google.protobuf.message import Message

from waypost.errors import InvalidSignature
from waypost.keys import PrivateKey, PublicKey

__all__ = ["call_payload", "frame_payload", "sign_call", "sign_http", "verify_http"]

_ECDSA = "ecdsa-p256-sha256"
_ALWAYS_COVERED = ("@method", "@target-uri", "content-digest")
_COVERED_HEADERS = ("content-type", "idempotency-key", "last-event-id")
# What an agent acts on. A proxy may add other x- headers after the broker has signed.
_AGENT_HEADERS = ("x-context-", "x-task-", "x-intent-", "idempotency-key")
_SIGNATURE_INPUT = re.compile(
    r'waypost=(?P<parameters>\((?P<names>[^)]*)\);created=(?P<created>[0-9]{1,15});keyid="(?P<key_id>[^"]*)".*)'
)
_SIGNATURE = re.compile(r"waypost=:((?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?):")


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
    key: PrivateKey, method: str, url: str, headers: Mapping[str, str], body: bytes
) -> dict[str, str]:
    """The RFC 9421 headers to add to a request. `url` is the absolute URL, exactly as it is sent."""
    values = _components(method, url, headers, body)
    names = [*_ALWAYS_COVERED, *(n for n in values if n.startswith("x-") or n in _COVERED_HEADERS)]
    quoted_names = " ".join(f'"{name}"' for name in names)
    parameters = (
        f'({quoted_names});created={int(time.time())};keyid="{key.key_id}"'
        f';nonce="{_new_nonce()}";alg="{key.public_key.algorithm}"'
    )
    signature = key.sign(_signature_base(names, values, parameters))
    if key.public_key.algorithm == _ECDSA:
        signature = b"".join(half.to_bytes(32, "big") for half in decode_dss_signature(signature))
    return {
        "Content-Digest": values["content-digest"],
        "Signature-Input": f"waypost={parameters}",
        "Signature": f"waypost=:{base64.b64encode(signature).decode()}:",
    }


def verify_http(
    public_keys: Iterable[PublicKey],
    method: str,
    url: str,
    headers: Mapping[str, str],
    body: bytes,
    *,
    max_age_seconds: float = 300,
) -> PublicKey:
    """Return the key that signed this request with `sign_http`, or raise InvalidSignature.

    It keeps no record of nonces: an agent tells a repeat by its Idempotency-Key.
    """
    values = _components(method, url, headers, body)
    described = _SIGNATURE_INPUT.fullmatch(values.get("signature-input", ""))
    encoded = _SIGNATURE.fullmatch(values.get("signature", ""))
    if described is None or encoded is None:
        raise InvalidSignature("the request has no Waypost signature")
    key = next((key for key in public_keys if key.key_id == described["key_id"]), None)
    if key is None:
        raise InvalidSignature("the request is signed with an unknown key")
    if abs(time.time() - int(described["created"])) > max_age_seconds:
        raise InvalidSignature(f"the signature's time is more than {max_age_seconds:g} s from now")
    names = described["names"].replace('"', "").split()
    required = {*_ALWAYS_COVERED, *(name for name in values if name.startswith(_AGENT_HEADERS))}
    if not required <= set(names) <= values.keys():
        raise InvalidSignature("the request's headers are not the ones that were signed")
    signature = base64.b64decode(encoded[1])
    if key.algorithm == _ECDSA:
        signature = encode_dss_signature(int.from_bytes(signature[:32]), int.from_bytes(signature[32:]))
    if not key.verify(signature, _signature_base(names, values, described["parameters"])):
        raise InvalidSignature("the signature does not match the request")
    return key


def _new_nonce() -> str:
    return secrets.token_urlsafe(18)


def _components(method: str, url: str, headers: Mapping[str, str], body: bytes) -> dict[str, str]:
    digest = base64.b64encode(hashlib.sha256(body).digest()).decode()
    return {name.lower(): value.strip() for name, value in headers.items()} | {
        "@method": method.upper(),
        "@target-uri": url,
        "content-digest": f"sha-256=:{digest}:",
    }


def _signature_base(names: Iterable[str], values: Mapping[str, str], parameters: str) -> bytes:
    lines = [f'"{name}": {values[name]}' for name in names]
    return "\n".join([*lines, f'"@signature-params": {parameters}']).encode(errors="surrogateescape")
