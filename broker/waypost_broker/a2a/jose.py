"""A card's signature: a JWS over its RFC 8785 form, with the payload left out."""

from typing import Any

import rfc8785
from joserfc import jwk, jws

from waypost.keys import PrivateKey, PublicKey, load_public_key

_KINDS: dict[str, tuple[str, Any]] = {
    "ecdsa-p256-sha256": ("ES256", jwk.ECKey),
    "ed25519": ("Ed25519", jwk.OKPKey),
    "rsa-v1_5-sha256": ("RS256", jwk.RSAKey),
}


def key_kind(key: PublicKey) -> tuple[str, Any]:
    """Its JOSE algorithm, and the library's class for it."""
    return _KINDS[key.algorithm]


def sign(card: dict[str, Any], key: PrivateKey, keys_url: str) -> dict[str, str]:
    algorithm, key_type = key_kind(key.public_key)
    header = {"alg": algorithm, "typ": "JOSE", "kid": key.key_id, "jku": keys_url}
    signer = key_type.import_key(key._raw)
    protected, _, signature = jws.serialize_compact(header, rfc8785.dumps(card), signer, [algorithm]).split(
        "."
    )
    return {"protected": protected, "signature": signature}


def public_jwk(pem: str) -> dict[str, Any]:
    key = load_public_key(pem)
    algorithm, key_type = key_kind(key)
    return {**key_type.import_key(pem).as_dict(), "kid": key.key_id, "alg": algorithm, "use": "sig"}
