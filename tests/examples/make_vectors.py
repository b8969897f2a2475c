"""Rewrites docs/examples/signing-vectors.json with new keys, whose private halves it forgets.

It spells out each format from docs/signing.md, so that the vectors also check the SDK.
"""

import base64
import hashlib
import json
from pathlib import Path

import rfc8785
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature, encode_dss_signature

from waypost.keys import generate_key
from waypost.v1 import contexts_pb2, session_pb2

KEYS = {kind: generate_key(kind) for kind in ("p256", "ed25519", "rsa")}
P256_ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551
CREATED, NONCE = 1790000000, "k3Jx-9fQ_2mZpL7vT0aBc4dE"
DATA = '{"text": "你好，Zoë 👋"}'.encode()
PATCH = "/waypost.v1.ContextService/PatchContext"
REQUEST = contexts_pb2.PatchContextRequest(
    context_id="note_20260921_000001", version=3, patch=DATA
).SerializeToString()
BATCH = session_pb2.ClientBatch(
    calls=[session_pb2.SessionCall(id=1, method=PATCH, request=REQUEST)]
).SerializeToString()
URL = "https://broker.example/v1/contexts/%E7%AC%94%E8%AE%B0_20260921_000001?intent=data_enrichment"
# By code point U+FF5E comes before U+1F600, and in UTF-16 after it. JavaScript objects put "9" before "10".
PARAMS = {
    "～": "wave",
    "😀": "smile",
    "中": "middle",
    "é": "acute",
    "9": 0.5,
    "10": 1e21,
    "a": 2.0,
    "B": 1e-7,
}
CARD = {
    "name": "字数统计",
    "description": '数一数 "text" 里的词 🧮\n<b>&</b> \u2028\u001f\\',
    "version": "1.0.0",
    "supportedInterfaces": [
        {"url": "https://broker.example/a2a", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
    ],
    "capabilities": {
        "streaming": True,
        "pushNotifications": False,
        "extensions": [{"uri": "https://broker.example/labels", "params": PARAMS}],
    },
    "defaultInputModes": ["application/json"],
    "defaultOutputModes": ["application/json"],
    "skills": [{"id": "count", "name": "Count", "description": "统计词数", "tags": ["文本"]}],
}


def b64(data):
    return base64.b64encode(data).decode()


def b64url(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def as_is(data):
    return data


def r_and_s(der):
    return b"".join(half.to_bytes(32) for half in decode_dss_signature(der))


def high_s(der):
    r, s = decode_dss_signature(der)
    return encode_dss_signature(r, max(s, P256_ORDER - s))


def flipped(signature):
    return signature[:-1] + bytes([signature[-1] ^ 1])


# In each of these, `signed` is what the signer had where the receiver gets something else.


def call(name, key, *, valid=True, encode=as_is, signed=None, method=PATCH, body=REQUEST):
    def payload(method=method, created=CREATED, nonce=NONCE, body=body):
        digest = hashlib.sha256(body).hexdigest()
        return f"waypost-call-v1\n{method}\n{KEYS[key].key_id}\n{created}\n{nonce}\n{digest}".encode()

    fields = {"method": method, "created": CREATED, "nonce": NONCE, "body_base64": b64(body)}
    signature = encode(KEYS[key].sign(payload(**signed or {})))
    return vector(name, key, valid, payload(), **fields, signature_base64=b64(signature))


def frame(name, key, *, valid=True, encode=as_is, signed=None, number=258, body=BATCH):
    challenge = bytes(range(0, 256, 8))

    def payload(challenge=challenge, number=number, body=body):
        return b"waypost-frame-v1\n" + challenge + number.to_bytes(8) + body

    fields = {"challenge_base64": b64(challenge), "number": number, "body_base64": b64(body)}
    signature = encode(KEYS[key].sign(payload(**signed or {})))
    return vector(name, key, valid, payload(), **fields, signature_base64=b64(signature))


def http(name, key, *, valid=True, encode=None, signed=None, method="PATCH", body=DATA, bits=256):
    signed = signed or {}
    digest = hashlib.new(f"sha{bits}", signed.get("body", body)).digest()
    headers = {"content-digest": f"sha-{bits}=:{b64(digest)}:", "x-context-version": "3"}
    components = {"@method": method, "@target-uri": URL, **headers}
    names = " ".join(f'"{name}"' for name in components)
    parameters = (
        f'({names});created={CREATED};keyid="{KEYS[key].key_id}";nonce="{NONCE}"'
        f';alg="{KEYS[key].public_key.algorithm}"'
    )

    def base(values):
        lines = [f'"{name}": {values[name]}\n' for name in components]
        return f'{"".join(lines)}"@signature-params": {parameters}'.encode()

    encode = encode or (r_and_s if key == "p256" else as_is)
    signature = encode(KEYS[key].sign(base(components | signed)))
    headers |= {"signature-input": f"waypost={parameters}", "signature": f"waypost=:{b64(signature)}:"}
    fields = {"method": method, "url": URL, "headers": headers, "body_base64": b64(body)}
    return vector(name, key, valid, base(components), **fields)


def card(name, *, valid=True, encode=r_and_s, signed=None):
    key, payload = KEYS["p256"], rfc8785.dumps(CARD)
    protected = b64url(rfc8785.dumps({"alg": "ES256", "typ": "JOSE", "kid": key.key_id}))
    signature = encode(key.sign(f"{protected}.{b64url(signed or payload)}".encode()))
    signatures = [{"protected": protected, "signature": b64url(signature)}]
    return vector(name, "p256", valid, payload, card=CARD | {"signatures": signatures})


def vector(name, key, valid, payload, **fields):
    return {"name": f"{key}: {name}", "key": key, "valid": valid, **fields, "payload_base64": b64(payload)}


def in_code_point_order():
    wave, smile = '"～":"wave"'.encode(), '"😀":"smile"'.encode()
    return rfc8785.dumps(CARD).replace(smile + b"," + wave, wave + b"," + smile)


def vectors():
    decomposed = REQUEST.replace("ë".encode(), "e\u0308".encode())
    hello = session_pb2.ClientBatch(hello=session_pb2.Hello(key_id=KEYS["p256"].key_id))
    return {
        "keys": {
            kind: {"algorithm": key.public_key.algorithm, "key_id": key.key_id, "pem": key.public_key.pem}
            for kind, key in KEYS.items()
        },
        "calls": [
            *(call("a patch", key) for key in KEYS),
            call("an empty request", "p256", method="/waypost.v1.AgentService/ListAgents", body=b""),
            call("a high s", "p256", encode=high_s),
            *(call("signed for another body", key, valid=False, signed={"body": decomposed}) for key in KEYS),
            call("signed for another method", "p256", valid=False, signed={"method": PATCH.lower()}),
            call("signed for another time", "p256", valid=False, signed={"created": CREATED * 1000}),
            call("signed for another nonce", "p256", valid=False, signed={"nonce": NONCE[::-1]}),
            call("r and s in place of DER", "p256", valid=False, encode=r_and_s),
        ],
        "frames": [
            *(frame("a batch", key) for key in KEYS),
            frame("the hello", "p256", number=1, body=hello.SerializeToString()),
            frame("a heartbeat, past 32 bits", "p256", number=2**32 + 2, body=b""),
            *(frame("a flipped bit", key, valid=False, encode=flipped) for key in KEYS),
            frame("signed for another number", "p256", valid=False, signed={"number": 257}),
            frame("signed for another connection", "p256", valid=False, signed={"challenge": bytes(32)}),
        ],
        "http": [
            *(http("a patch", key) for key in KEYS),
            http("no body", "p256", method="GET", body=b""),
            http("a sha-512 digest", "p256", bits=512),
            *(
                http("signed for another version", key, valid=False, signed={"x-context-version": "2"})
                for key in KEYS
            ),
            http("signed for another URL", "p256", valid=False, signed={"@target-uri": URL.split("?")[0]}),
            http("a good signature on another body's digest", "p256", valid=False, signed={"body": b"{}"}),
            http("DER in place of r and s", "p256", valid=False, encode=as_is),
        ],
        "cards": [
            card("a card"),
            card("signed with another name", valid=False, signed=rfc8785.dumps(CARD | {"name": "字數統計"})),
            card("signed with keys in code-point order", valid=False, signed=in_code_point_order()),
            card("DER in place of r and s", valid=False, encode=as_is),
        ],
    }


if __name__ == "__main__":
    text = json.dumps(vectors(), indent=2, ensure_ascii=False).replace("\u2028", "\\u2028")
    path = Path(__file__).parents[2] / "docs/examples/signing-vectors.json"
    path.write_text(text + "\n", encoding="utf-8")
