"""RFC 9421, for one signature whose components have no parameters.

The signed parameters are taken as written: section 4.1 has the signer send the very text that it signed.
"""

import base64
import binascii
import hashlib
import re
import time
from collections.abc import Iterable, Mapping
from urllib.parse import urlsplit

from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature, encode_dss_signature

from waypost.errors import InvalidSignature
from waypost.keys import PrivateKey, PublicKey

_ECDSA = "ecdsa-p256-sha256"
_LABEL = r"[a-z*][a-z0-9_.*-]*+"
_PARAMETER = re.compile(rf';({_LABEL})=(?:"((?:[ !#-\[\]-~]++|\\["\\])*+)"|([0-9]{{1,15}}))')
_INPUT = re.compile(rf'({_LABEL})=(\(((?:"[^" ]++" ?)*+)\)((?:{_PARAMETER.pattern})*))')
_DIGESTS = {"sha-256": hashlib.sha256, "sha-512": hashlib.sha512}


def content_digest(body: bytes, algorithm: str = "sha-256") -> str:
    return f"{algorithm}=:{base64.b64encode(_DIGESTS[algorithm](body).digest()).decode()}:"


def sign(
    key: PrivateKey, method: str, url: str, headers: Mapping[str, str], names: list[str], nonce: str
) -> dict[str, str]:
    """`headers` has lower-case names, here and below."""
    quoted_names = " ".join(f'"{name}"' for name in names)
    parameters = (
        f'({quoted_names});created={int(time.time())};keyid="{key.key_id}"'
        f';nonce="{nonce}";alg="{key.public_key.algorithm}"'
    )
    signature = key.sign(_signature_base(method, url, headers, names, parameters))
    if key.public_key.algorithm == _ECDSA:
        signature = b"".join(half.to_bytes(32, "big") for half in decode_dss_signature(signature))
    return {
        "Signature-Input": f"waypost={parameters}",
        "Signature": f"waypost=:{base64.b64encode(signature).decode()}:",
    }


class HttpSignature:
    """What a request claims. The caller finds the key, and judges `created` and `nonce`."""

    def __init__(self, headers: Mapping[str, str]) -> None:
        described = _INPUT.fullmatch(headers.get("signature-input", ""))
        if described is None:
            raise InvalidSignature(
                "Signature-Input must describe one signature as RFC 9421 writes it, with plain components."
            )
        label, self._parameters, names, parameters = described.group(1, 2, 3, 4)
        self._headers = headers
        self._names = names.replace('"', "").split()
        self._texts: dict[str, str] = {}
        self._numbers: dict[str, int] = {}
        for name, text, number in _PARAMETER.findall(parameters):
            if number:
                self._numbers[name] = int(number)
            else:
                self._texts[name] = text
        try:
            self.key_id, self.nonce = self._texts["keyid"], self._texts["nonce"]
            self.created = self._numbers["created"]
            self._signature = base64.b64decode(
                headers["signature"].removeprefix(f"{label}=:").removesuffix(":").encode(), validate=True
            )
        except KeyError as missing:
            raise InvalidSignature(f"The signature lacks a valid {missing}.") from None
        except binascii.Error:
            raise InvalidSignature(f"The Signature header must read {label}=:BASE64:.") from None

    def verify(
        self, key: PublicKey, method: str, url: str, body: bytes | None, must_cover: Iterable[str]
    ) -> None:
        """With no `body`, it is the caller who holds the body to Content-Digest."""
        names, signature = self._names, self._signature
        for name in ("@method", "@target-uri", *must_cover, *(["content-digest"] if body != b"" else [])):
            if name not in names:
                raise InvalidSignature(f"The signature must cover {name}.")
        if len(set(names)) != len(names):
            raise InvalidSignature("The signature covers a component twice.")
        if self._texts.get("alg", key.algorithm) != key.algorithm:
            raise InvalidSignature(f"The signature's alg must be {key.algorithm} for this key.")
        if "expires" in self._numbers and self._numbers["expires"] < time.time():
            raise InvalidSignature("The signature has expired.")
        base = _signature_base(method, url, self._headers, names, self._parameters)
        if "content-digest" in names and body is not None:
            _check_digest(self._headers["content-digest"], body)
        if key.algorithm == _ECDSA:
            if len(signature) != 64:
                raise InvalidSignature("In HTTP a P-256 signature is r and s, 32 bytes each, not DER.")
            signature = encode_dss_signature(int.from_bytes(signature[:32]), int.from_bytes(signature[32:]))
        if not key.verify(signature, base):
            raise InvalidSignature("The signature does not match the request and the key that it names.")


def _check_digest(header: str, body: bytes) -> None:
    claims = {claim.strip() for claim in header.split(",")}
    if not any(f"{name}=" in header and content_digest(body, name) in claims for name in _DIGESTS):
        raise InvalidSignature("Content-Digest is not the body's sha-256 or sha-512.")


def _signature_base(
    method: str, url: str, headers: Mapping[str, str], names: list[str], parameters: str
) -> bytes:
    values = {**headers, "@method": method.upper(), "@target-uri": url}
    try:
        lines = [f'"{name}": {values[name] if name in values else _url_parts(url)[name]}' for name in names]
    except (KeyError, ValueError) as missing:
        raise InvalidSignature(f"The request lacks the signed {str(missing)[:100]}.") from None
    return "\n".join([*lines, f'"@signature-params": {parameters}']).encode(errors="surrogateescape")


def _url_parts(url: str) -> dict[str, str]:
    scheme, authority, path, query, _ = urlsplit(url)
    return {
        "@scheme": scheme,
        "@authority": authority.lower().removesuffix(":443" if scheme == "https" else ":80"),
        "@path": path or "/",
        "@query": f"?{query}",
        "@request-target": f"{path}?{query}" if query else path,
    }
