"""A card's signature: a JWS over its RFC 8785 form, with the payload left out."""

from typing import Any

import rfc8785
from joserfc import jws

from waypost.keys import PrivateKey
from waypost_broker.jwts.jose import key_kind


def sign(card: dict[str, Any], key: PrivateKey, keys_url: str) -> dict[str, str]:
    algorithm, key_type = key_kind(key.public_key)
    header = {"alg": algorithm, "typ": "JOSE", "kid": key.key_id, "jku": keys_url}
    signer = key_type.import_key(key._raw)
    protected, _, signature = jws.serialize_compact(header, rfc8785.dumps(card), signer, [algorithm]).split(
        "."
    )
    return {"protected": protected, "signature": signature}
