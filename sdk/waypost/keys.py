"""Signing keys: P-256, Ed25519 and RSA."""

import base64
import hashlib
import os
import re
from datetime import datetime
from pathlib import Path
from typing import Literal

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes, PublicKeyTypes

from waypost.errors import InvalidKey

__all__ = ["KeyKind", "PrivateKey", "PublicKey", "generate_key", "load_key", "load_public_key"]

KeyKind = Literal["p256", "ed25519", "rsa"]

_RSA_BITS = range(2048, 8193)
_SUPPORTED = "use P-256, Ed25519 or RSA of 2048 to 8192 bits"
_SHA256 = hashes.SHA256()
_ECDSA = ec.ECDSA(_SHA256)
_PKCS1 = padding.PKCS1v15()
_PEM_LABEL = re.compile(rb"-----BEGIN ([A-Z0-9 ]{1,40})-----")


class PublicKey:
    """A key that checks signatures. One from a certificate keeps its period of validity."""

    __slots__ = ("_scheme", "algorithm", "key_id", "not_after", "not_before", "pem", "raw")

    def __init__(
        self, raw: PublicKeyTypes, not_before: datetime | None = None, not_after: datetime | None = None
    ) -> None:
        self._scheme: tuple[object, ...]
        if isinstance(raw, ec.EllipticCurvePublicKey):
            if not isinstance(raw.curve, ec.SECP256R1):
                raise InvalidKey(f"the curve {raw.curve.name} is not supported: {_SUPPORTED}")
            self.algorithm, self._scheme = "ecdsa-p256-sha256", (_ECDSA,)
        elif isinstance(raw, ed25519.Ed25519PublicKey):
            self.algorithm, self._scheme = "ed25519", ()
        elif isinstance(raw, rsa.RSAPublicKey):
            if raw.key_size not in _RSA_BITS:
                raise InvalidKey(f"this RSA key has {raw.key_size} bits: {_SUPPORTED}")
            self.algorithm, self._scheme = "rsa-v1_5-sha256", (_PKCS1, _SHA256)
        else:
            raise InvalidKey(f"a {type(raw).__name__} is not supported: {_SUPPORTED}")
        spki = serialization.PublicFormat.SubjectPublicKeyInfo
        digest = hashlib.sha256(raw.public_bytes(serialization.Encoding.DER, spki)).digest()
        self.raw: ec.EllipticCurvePublicKey | ed25519.Ed25519PublicKey | rsa.RSAPublicKey = raw
        self.key_id = base64.urlsafe_b64encode(digest).rstrip(b"=").decode()
        self.pem = raw.public_bytes(serialization.Encoding.PEM, spki).decode()
        self.not_before = not_before
        self.not_after = not_after

    def verify(self, signature: bytes, message: bytes) -> bool:
        """Whether this key's owner signed the message. An ECDSA signature is in DER."""
        try:
            self.raw.verify(signature, message, *self._scheme)  # type: ignore[arg-type]
        except InvalidSignature:
            return False
        return True

    def __repr__(self) -> str:
        return f"PublicKey({self.algorithm}, {self.key_id})"


class PrivateKey:
    """A key that signs. Get one from `generate_key` or `load_key`."""

    __slots__ = ("_raw", "key_id", "public_key")

    def __init__(self, raw: PrivateKeyTypes) -> None:
        self.public_key = PublicKey(raw.public_key())
        self.key_id = self.public_key.key_id
        assert isinstance(raw, ec.EllipticCurvePrivateKey | ed25519.Ed25519PrivateKey | rsa.RSAPrivateKey)
        self._raw = raw

    def sign(self, message: bytes) -> bytes:
        """Sign the message. An ECDSA signature is in DER."""
        return self._raw.sign(message, *self.public_key._scheme)  # type: ignore[arg-type]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the key to a new file that only its owner can read. FileExistsError if it is there."""
        pem = self._raw.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(pem)
            file.flush()
            os.fsync(file.fileno())

    def __repr__(self) -> str:
        return f"PrivateKey({self.public_key.algorithm}, {self.key_id})"


def generate_key(kind: KeyKind = "p256") -> PrivateKey:
    """Make a new key. The broker checks P-256 faster than Ed25519."""
    match kind:
        case "p256":
            return PrivateKey(ec.generate_private_key(ec.SECP256R1()))
        case "ed25519":
            return PrivateKey(ed25519.Ed25519PrivateKey.generate())
        case "rsa":
            return PrivateKey(rsa.generate_private_key(65537, 3072))
    raise InvalidKey(f"unknown kind of key {kind!r}: use p256, ed25519 or rsa")


def load_key(path: str | os.PathLike[str]) -> PrivateKey:
    """Read a PEM private key that has no passphrase."""
    pem = Path(path).read_bytes()
    labels = _PEM_LABEL.findall(pem)
    if not any(label.endswith(b"PRIVATE KEY") for label in labels):
        found = f"a {labels[0].decode().lower()}" if labels else "no PEM text in ASCII or UTF-8"
        raise InvalidKey(f"{path} holds {found}, and signing needs a PEM private key")
    if b"OPENSSH PRIVATE KEY" in labels:
        raise InvalidKey(f"{path} is in OpenSSH's format, and signing needs a PKCS #8 PEM key")
    try:
        return PrivateKey(serialization.load_pem_private_key(pem, password=None))
    except TypeError:
        raise InvalidKey(f"{path} has a passphrase: remove it with `openssl pkey`") from None
    except (ValueError, UnsupportedAlgorithm):
        raise InvalidKey(f"the private key in {path} is damaged or unsupported: {_SUPPORTED}") from None


def load_public_key(pem: str | bytes) -> PublicKey:
    """Read a PEM public key, or the first certificate of a PEM chain."""
    data = pem.encode(errors="replace") if isinstance(pem, str) else pem
    labels = _PEM_LABEL.findall(data)
    if any(b"PRIVATE KEY" in label for label in labels):
        raise InvalidKey("this is a private key: keep it secret, and give its public key")
    if not labels or labels[0] not in (b"PUBLIC KEY", b"RSA PUBLIC KEY", b"CERTIFICATE"):
        raise InvalidKey(
            "expected PEM text in UTF-8 with -----BEGIN PUBLIC KEY----- or -----BEGIN CERTIFICATE-----"
        )
    try:
        if labels[0] != b"CERTIFICATE":
            return PublicKey(serialization.load_pem_public_key(data))
        certificate = x509.load_pem_x509_certificate(data)
        return PublicKey(
            certificate.public_key(), certificate.not_valid_before_utc, certificate.not_valid_after_utc
        )
    except (ValueError, UnsupportedAlgorithm, x509.InvalidVersion):
        raise InvalidKey(
            f"the {labels[0].decode().lower()} is damaged, cut short or unsupported: {_SUPPORTED}"
        ) from None
