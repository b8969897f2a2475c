"""What Waypost asks of an RFC 9421 signature."""

from datetime import timedelta
from typing import Any

import http_sf
from http_message_signatures import HTTPMessageVerifier, MappingKeyResolver, algorithms
from http_message_signatures.exceptions import HTTPMessageSignaturesException

from waypost.errors import InvalidSignature
from waypost.keys import PublicKey
from waypost_broker.gate.call import HttpRequest

_ALGORITHMS: dict[str, Any] = {
    algorithm.algorithm_id: algorithm
    for algorithm in (algorithms.ECDSA_P256_SHA256, algorithms.ED25519, algorithms.RSA_V1_5_SHA256)
}


def parameters(request: HttpRequest) -> tuple[str, int, str]:
    """The key id, creation time and nonce that the request's one signature claims."""
    try:
        signatures: Any = http_sf.parse(
            request.headers.get("signature-input", "").encode(), tltype="dictionary"
        )
        [(_, claimed)] = signatures.values()
    except (ValueError, http_sf.StructuredFieldError):
        raise InvalidSignature(
            "Signature-Input must describe exactly one signature, as RFC 9421 says."
        ) from None
    for name, kind in (("keyid", str), ("created", int), ("nonce", str)):
        if type(claimed.get(name)) is not kind:
            raise InvalidSignature(f"Signature-Input lacks a valid `{name}` parameter.")
    return claimed["keyid"], claimed["created"], claimed["nonce"]


def verify(request: HttpRequest, key: PublicKey, max_age_seconds: float) -> None:
    verifier = HTTPMessageVerifier(
        signature_algorithm=_ALGORITHMS[key.algorithm],
        key_resolver=MappingKeyResolver(public_keys={key.key_id: key.raw}, private_keys={}),
    )
    verifier.max_clock_skew = timedelta(seconds=max_age_seconds)
    required = tuple(dict.fromkeys(("@method", "@target-uri", *request.acted_on)))
    try:
        verifier.verify(request, max_age=None, require_components=required, body=request.body)
    except HTTPMessageSignaturesException as error:
        cause = str(error)[:200] or "it does not match the request and the key that it names"
        raise InvalidSignature(f"The signature is refused: {cause}.") from None
