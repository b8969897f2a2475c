"""Python, Go and TypeScript agree with docs/examples/signing-vectors.json."""

import base64
import json
import math
import re
import subprocess
from pathlib import Path

import pytest
import rfc8785
from cryptography.hazmat.primitives.asymmetric.utils import encode_dss_signature

from waypost.errors import InvalidSignature
from waypost.keys import load_public_key
from waypost.signing import call_payload, frame_payload, verify_http

# The first test of a language waits for its build.
pytestmark = pytest.mark.timeout(300)

TEXT = (Path(__file__).parents[2] / "docs/examples/signing-vectors.json").read_text(encoding="utf-8")
VECTORS = json.loads(TEXT)
KEYS = {name: load_public_key(key["pem"]) for name, key in VECTORS["keys"].items()}


def field(vector, name):
    return base64.b64decode(vector[f"{name}_base64"], validate=True)


def judge_call(vector, key):
    body = field(vector, "body")
    payload = call_payload(vector["method"], key.key_id, vector["created"], vector["nonce"], body)
    return payload, key.verify(field(vector, "signature"), payload)


def judge_frame(vector, key):
    payload = frame_payload(field(vector, "challenge"), vector["number"], field(vector, "body"))
    return payload, key.verify(field(vector, "signature"), payload)


def judge_http(vector, key):
    method, url, headers = vector["method"], vector["url"], vector["headers"]
    values = headers | {"@method": method, "@target-uri": url}
    parameters = headers["signature-input"].partition("=")[2]
    lines = [f'"{name}": {values[name]}\n' for name in re.findall(r'"(.+?)"', parameters.partition(")")[0])]
    base = f'{"".join(lines)}"@signature-params": {parameters}'.encode()
    try:
        verify_http([key], method, url, headers, field(vector, "body"), max_age_seconds=math.inf)
    except InvalidSignature:
        return base, False
    return base, True


def judge_card(vector, key):
    card = dict(vector["card"])
    (jws,) = card.pop("signatures")
    header = json.loads(base64.urlsafe_b64decode(jws["protected"] + "=="))
    assert header == {"alg": "ES256", "typ": "JOSE", "kid": key.key_id}
    payload = rfc8785.dumps(card)
    signed = jws["protected"].encode() + b"." + base64.urlsafe_b64encode(payload).rstrip(b"=")
    signature = base64.urlsafe_b64decode(jws["signature"] + "==")
    der = encode_dss_signature(int.from_bytes(signature[:32]), int.from_bytes(signature[32:]))
    return payload, len(signature) == 64 and key.verify(der, signed)


JUDGES = {"calls": judge_call, "frames": judge_frame, "http": judge_http, "cards": judge_card}
CASES = {
    f"{section}/{vector['name']}": (section, vector) for section in JUDGES for vector in VECTORS[section]
}


@pytest.mark.parametrize("name", KEYS)
def test_python_derives_the_key_id(name):
    key = KEYS[name]
    assert VECTORS["keys"][name] == {"algorithm": key.algorithm, "key_id": key.key_id, "pem": key.pem}


@pytest.mark.parametrize(("section", "vector"), CASES.values(), ids=list(CASES))
def test_python_agrees(section, vector):
    assert JUDGES[section](vector, KEYS[vector["key"]]) == (field(vector, "payload"), vector["valid"])


def check(example, folder, text):
    """The exit status of an example's own check, and how many vectors passed and failed."""
    (folder / "signing-vectors.json").write_text(text, encoding="utf-8")
    (folder / "example").mkdir()
    ran = subprocess.run(example.vector_check, cwd=folder / "example", capture_output=True, text=True)
    print(ran.stdout, ran.stderr)
    passed = re.findall(r"^ +--- PASS|^ok \d", ran.stdout, re.MULTILINE)
    failed = re.findall(r"^ +--- FAIL|^not ok \d", ran.stdout, re.MULTILINE)
    return ran.returncode, len(passed), len(failed)


def test_the_example_agrees(example, tmp_path):
    assert check(example, tmp_path, TEXT) == (0, len(KEYS) + len(CASES), 0)


@pytest.mark.parametrize("wrong", ["valid", "payload_base64"])
def test_the_example_fails_every_wrong_vector(example, tmp_path, wrong):
    vectors = json.loads(TEXT)
    for section in JUDGES:
        for vector in vectors[section]:
            vector[wrong] = not vector[wrong] if wrong == "valid" else "A" + vector[wrong][1:]
    vectors["keys"]["wrong"] = vectors["keys"]["p256"] | {"key_id": KEYS["rsa"].key_id}
    assert check(example, tmp_path, json.dumps(vectors)) == (1, len(KEYS), len(CASES) + 1)
