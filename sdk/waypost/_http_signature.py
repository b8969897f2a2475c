"""RFC 9421, for a signature whose components have no parameters.

The signed parameters are taken as written: section 4.1 has the signer send the very text that it signed.
"""

import base64
import hashlib
import re
import time
from collections.abc import Iterable, Mapping
from typing import BinaryIO
from urllib.parse import quote, urlsplit

from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature, encode_dss_signature

from waypost.errors import InvalidSignature
from waypost.keys import PrivateKey, PublicKey

_ECDSA = "ecdsa-p256-sha256"
_OUR_LABEL = "waypost"
# RFC 8941. Only strings and integers are read, and any other value is passed over.
# No text may match in two ways: these run before the caller is known, and must take linear time.
# No group is possessive, because Python 3.11.2 keeps the text that its last, failed round had read.
_KEY = r"[a-z*][a-z0-9_.*-]*+"
_TEXT = r'(?:[ !#-\[\]-~]++|\\["\\])*'
_MEMBER = re.compile(rf'({_KEY})((?:[^",]++|"{_TEXT}")*)(?:,[ \t]*+|\Z)')
_PARAMETER = re.compile(rf'; *+({_KEY})(?:=(?:"({_TEXT})"|([!#-:<-~]++)))?')
_INPUT = re.compile(rf'=(\( *+((?:"[^" ]++" *+)*)\)((?:{_PARAMETER.pattern})*))')
_BYTES = re.compile(r"=:([A-Za-z0-9+/]*+)={0,2}:(?:;|\Z)")
_INTEGER_DIGITS = 15
_DIGESTS = {"sha-256": hashlib.sha256, "sha-512": hashlib.sha512}


def content_digest(body: bytes | BinaryIO) -> str:
    """A file is read in pieces from where it stands, and left there."""
    if isinstance(body, bytes):
        digest = hashlib.sha256(body)
    else:
        start, digest = body.tell(), hashlib.sha256()
        while piece := body.read(2**20):
            digest.update(piece)
        body.seek(start)
    return f"sha-256=:{base64.b64encode(digest.digest()).decode()}:"


def claimed_digest(header: str, algorithm: str) -> bytes:
    """What a Content-Digest gives for this algorithm. Empty if it gives none, or is malformed."""
    return _bytes(_dictionary(header).get(algorithm, ""))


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
        "Signature-Input": f"{_OUR_LABEL}={parameters}",
        "Signature": f"{_OUR_LABEL}=:{base64.b64encode(signature).decode()}:",
    }


class HttpSignature:
    """What a request claims. The caller finds the key, and judges `created` and `nonce`."""

    def __init__(self, headers: Mapping[str, str]) -> None:
        inputs = _dictionary(headers.get("signature-input", ""))
        # A proxy may add a signature of its own.
        label = next(iter(inputs)) if len(inputs) == 1 else _OUR_LABEL
        if inputs and label not in inputs:
            raise InvalidSignature(f"Of several signatures, the one to check must be labelled {label}.")
        if not (described := _INPUT.fullmatch(inputs.get(label, ""))):
            raise InvalidSignature(
                "Signature-Input must describe a signature as RFC 9421 writes it, with plain components."
            )
        self._parameters, names, parameters = described.group(1, 2, 3)
        self._headers = headers
        self._names = names.replace('"', "").split()
        self._texts: dict[str, str] = {}
        self._numbers: dict[str, int] = {}
        for name, text, bare in _PARAMETER.findall(parameters):
            if bare.isdigit() and len(bare) <= _INTEGER_DIGITS:
                self._numbers[name] = int(bare)
            else:
                self._texts[name] = text
        try:
            self.key_id, self.nonce = self._texts["keyid"], self._texts["nonce"]
            self.created = self._numbers["created"]
        except KeyError as missing:
            raise InvalidSignature(f"The signature lacks a valid {missing}.") from None
        if "expires" in self._texts:
            raise InvalidSignature("The signature's expires must be Unix seconds, as an integer.")
        self._signature = _bytes(_dictionary(headers.get("signature", "")).get(label, ""))
        if not self._signature:
            raise InvalidSignature(f"The Signature header must hold {label}=:BASE64:.")

    def verify(
        self, key: PublicKey, method: str, url: str, body: bytes | None, must_cover: Iterable[str]
    ) -> None:
        """With no `body`, it is the caller who holds the body to Content-Digest."""
        names, covered, signature = self._names, set(self._names), self._signature
        for name in ("@method", "@target-uri", *must_cover, *(["content-digest"] if body != b"" else [])):
            if name not in covered:
                raise InvalidSignature(f"The signature must cover {name}.")
        if len(covered) != len(names):
            raise InvalidSignature("The signature covers a component twice.")
        if self._texts.get("alg", key.algorithm) != key.algorithm:
            raise InvalidSignature(f"The signature's alg must be {key.algorithm} for this key.")
        if "expires" in self._numbers and self._numbers["expires"] < time.time():
            raise InvalidSignature("The signature has expired.")
        base = _signature_base(method, url, self._headers, names, self._parameters)
        if "content-digest" in covered and body is not None:
            _check_digest(self._headers["content-digest"], body)
        if key.algorithm == _ECDSA:
            if len(signature) != 64:
                raise InvalidSignature("In HTTP a P-256 signature is r and s, 32 bytes each, not DER.")
            signature = encode_dss_signature(int.from_bytes(signature[:32]), int.from_bytes(signature[32:]))
        if not key.verify(signature, base):
            raise InvalidSignature("The signature does not match the request and the key that it names.")


def as_sent(url: str) -> str:
    """The URL that its receiver sees. What is already percent-encoded stays as it is."""
    scheme, authority, path, query, _ = urlsplit(url)
    target = quote((path or "/") + (f"?{query}" if query else ""), safe="%/?:@!$&'()*+,;=[]")
    return f"{scheme}://{_normal_authority(scheme, authority)}{target}"


def _dictionary(header: str) -> dict[str, str]:
    """What follows each key of a structured field. Empty if the field is malformed."""
    members, position = {}, 0
    while member := _MEMBER.match(header, position):
        members[member[1]], position = member[2].rstrip(" \t"), member.end()
    return members if position == len(header) else {}


def _bytes(member: str) -> bytes:
    """Empty if it is not a byte sequence, whose padding may be left out."""
    found = _BYTES.match(member)
    return base64.b64decode(f"{found[1]}==") if found and len(found[1]) % 4 != 1 else b""


def _check_digest(header: str, body: bytes) -> None:
    for algorithm, hashed in _DIGESTS.items():
        if (claimed := claimed_digest(header, algorithm)) and claimed == hashed(body).digest():
            return
    raise InvalidSignature("Content-Digest is not the body's sha-256 or sha-512.")


def _signature_base(
    method: str, url: str, headers: Mapping[str, str], names: list[str], parameters: str
) -> bytes:
    derived, lines = {"@method": method.upper(), "@target-uri": url}, []
    try:
        for name in names:
            value = (derived.get(name) or _url_parts(url)[name]) if name[0] == "@" else headers[name]
            lines.append(f'"{name}": {value}')
    except (KeyError, ValueError) as missing:
        raise InvalidSignature(f"The request lacks the signed {str(missing)[:100]}.") from None
    return "\n".join([*lines, f'"@signature-params": {parameters}']).encode(errors="surrogateescape")


def _url_parts(url: str) -> dict[str, str]:
    scheme, authority, path, query, _ = urlsplit(url)
    return {
        "@scheme": scheme,
        "@authority": _normal_authority(scheme, authority),
        "@path": path or "/",
        "@query": f"?{query}",
        "@request-target": f"{path}?{query}" if query else path,
    }


def _normal_authority(scheme: str, authority: str) -> str:
    return authority.lower().removesuffix(":443" if scheme == "https" else ":80")
