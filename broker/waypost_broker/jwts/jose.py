"""Signs, reads and verifies compact JWTs. It judges no claim."""

import warnings
from dataclasses import dataclass
from typing import Any

import msgspec
from joserfc import jwk, jws
from joserfc.errors import JoseError, SecurityWarning
from joserfc.util import urlsafe_b64encode

from waypost.keys import PrivateKey, PublicKey, load_public_key

Key = jwk.RSAKey | jwk.ECKey | jwk.OKPKey

ALGORITHMS = (
    *("RS256", "RS384", "RS512", "PS256", "PS384", "PS512"),
    *("ES256", "ES384", "ES512", "EdDSA", "Ed25519"),
)
_KEY_TYPES: dict[str, Any] = {"RSA": jwk.RSAKey, "EC": jwk.ECKey, "OKP": jwk.OKPKey}
_KINDS: dict[str, tuple[str, Any]] = {
    "ecdsa-p256-sha256": ("ES256", jwk.ECKey),
    "ed25519": ("Ed25519", jwk.OKPKey),
    "rsa-v1_5-sha256": ("RS256", jwk.RSAKey),
}
_RSA_BITS = range(2048, 8193)
_UNREADABLE = (JoseError, ValueError, TypeError, KeyError, AttributeError, RecursionError)

# Providers add headers of their own, and some put a certificate there.
_REGISTRY = jws.JWSRegistry(algorithms=ALGORITHMS, strict_check_header=False)
_REGISTRY.max_header_length, _REGISTRY.max_signature_length = 2**14, 2**11
# Providers still use the name EdDSA, and a weak key is left out below.
warnings.filterwarnings("ignore", category=SecurityWarning)


def key_kind(key: PublicKey) -> tuple[str, Any]:
    """Its JOSE algorithm, and the library's class for it."""
    return _KINDS[key.algorithm]


def public_jwk(pem: str) -> dict[str, Any]:
    key = load_public_key(pem)
    algorithm, key_type = key_kind(key)
    return {**key_type.import_key(pem).as_dict(), "kid": key.key_id, "alg": algorithm, "use": "sig"}


@dataclass(slots=True)
class Jwt:
    """Nothing in it is to be trusted until `is_signed_by` says so."""

    kind: str
    """Its `typ`, in lower case and without `application/`."""
    key_id: str
    algorithm: str
    claims: dict[str, Any]
    _signed: jws.CompactSignature
    _signer: Key | None = None

    @property
    def is_asymmetric(self) -> bool:
        return self.algorithm in ALGORITHMS

    def is_signed_by(self, key: Key) -> bool:
        try:
            if key is not self._signer and jws.validate_compact(self._signed, key, registry=_REGISTRY):
                self._signer = key
        except _UNREADABLE:
            return False
        return key is self._signer


class Signer:
    """Calls the library's algorithm directly: checking the header anew would cost more than the signature."""

    def __init__(self, key: PrivateKey) -> None:
        algorithm, key_type = key_kind(key.public_key)
        self._header = {"alg": algorithm, "kid": key.key_id}
        self._algorithm = _REGISTRY.get_alg(algorithm)
        self._key = key_type.import_key(key._raw)

    def sign(self, kind: str, claims: dict[str, Any]) -> str:
        parts = ({**self._header, "typ": kind}, claims)
        signed = b".".join(urlsafe_b64encode(msgspec.json.encode(part)) for part in parts)
        return (signed + b"." + urlsafe_b64encode(self._algorithm.sign(signed, self._key))).decode()


class Jose:
    """What `load_jose` gives."""

    signer = Signer

    @staticmethod
    def read(token: str) -> Jwt | None:
        """None if it is not a JWT."""
        try:
            signed = jws.extract_compact(token.encode(), registry=_REGISTRY)
            header, claims = signed.headers(), msgspec.json.decode(signed.payload, type=dict[str, Any])
            kind, key_id, algorithm = msgspec.convert(
                [header.get(name, "") for name in ("typ", "kid", "alg")], tuple[str, str, str]
            )
        except _UNREADABLE:
            return None
        return Jwt(kind.lower().removeprefix("application/"), key_id, algorithm, claims, signed)

    @staticmethod
    def broker_key(pem: str) -> Key:
        described = public_jwk(pem)
        key: Key = _KEY_TYPES[described["kty"]].import_key(described)
        return key

    @staticmethod
    def provider_key(described: Any) -> Key | None:
        """None if the entry of a key set is not a strong public key for signatures."""
        try:
            key: Key = _KEY_TYPES[described["kty"]].import_key(described)
            key.check_use("sig")
        except _UNREADABLE:
            return None
        is_weak = isinstance(key, jwk.RSAKey) and key.public_key.key_size not in _RSA_BITS
        return None if is_weak or key.is_private else key
