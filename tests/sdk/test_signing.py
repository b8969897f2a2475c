import base64
import hashlib
import time
from datetime import UTC, datetime, timedelta

import grpc
import httpx
import pytest
from http_message_signatures import (
    HTTPMessageSigner,
    HTTPMessageVerifier,
    HTTPSignatureKeyResolver,
    algorithms,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from starlette.datastructures import Headers

from waypost.errors import InvalidSignature
from waypost.keys import generate_key
from waypost.signing import call_payload, frame_payload, sign_call, sign_http, verify_http
from waypost.v1 import credentials_pb2, credentials_pb2_grpc

KEYS = [generate_key(kind) for kind in ("p256", "ed25519", "rsa")]
ALGORITHMS = {
    known.algorithm_id: known
    for known in (algorithms.ECDSA_P256_SHA256, algorithms.ED25519, algorithms.RSA_V1_5_SHA256)
}
URL = "http://agent.test/run?x=1"
HEADERS = {"X-Task-ID": "t1", "Idempotency-Key": "k", "Content-Type": "application/json", "Accept": "*/*"}


class OneKey(HTTPSignatureKeyResolver):
    def __init__(self, key):
        self.key = key

    def resolve_public_key(self, key_id):
        assert key_id == self.key.key_id
        return self.key.raw

    def resolve_private_key(self, key_id):
        return self.key._raw


def test_the_payloads_are_as_documented():
    empty_digest = b"e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
    assert call_payload("/s/M", "k", 5, "n", b"") == b"waypost-call-v1\n/s/M\nk\n5\nn\n" + empty_digest
    assert frame_payload(b"C", 258, b"B") == b"waypost-frame-v1\nC\0\0\0\0\0\0\1\2B"


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.sampled_from(KEYS), st.binary(), st.from_regex(r"[!-~]([ -~]*[!-~])?", fullmatch=True))
def test_an_independent_library_verifies_an_http_signature(key, body, value):
    headers = HEADERS | {"X-Context-ID": value}
    headers |= sign_http(key, "post", URL, headers, body)
    verifier = HTTPMessageVerifier(
        signature_algorithm=ALGORITHMS[key.public_key.algorithm],
        key_resolver=OneKey(key.public_key),
    )
    (result,) = verifier.verify(httpx.Request("POST", URL, headers=headers, content=body))
    assert {name.strip('"') for name in result.covered_components} == {
        *("@method", "@target-uri", "@signature-params", "content-digest", "content-type"),
        *("idempotency-key", "x-task-id", "x-context-id"),
    }
    assert verify_http([key.public_key for key in KEYS], "POST", URL, headers, body) is key.public_key


@pytest.mark.parametrize(
    "change",
    [
        {"method": "PUT"},
        {"url": URL + "0"},
        {"body": b"[]"},
        {"public_keys": [KEYS[1].public_key]},
        {"max_age_seconds": -1},
        {"headers": {"X-Task-ID": "t2"}},
        {"headers": {"X-Context-Version": "1"}},
        {"headers": {"Signature": "waypost=:A:"}},
        {"headers": {"Signature": "waypost=::"}},
        {"headers": {"Signature-Input": ""}},
    ],
)
def test_an_altered_request_is_refused(change):
    signed = HEADERS | sign_http(KEYS[0], "POST", URL, HEADERS, b"{}") | {"X-Forwarded-For": "10.0.0.1"}
    request = {"public_keys": [KEYS[0].public_key], "method": "POST", "url": URL, "body": b"{}"}
    verify_http(**request, headers=signed)
    with pytest.raises(InvalidSignature):
        verify_http(**request | change | {"headers": signed | change.get("headers", {})})


@pytest.mark.parametrize("kind", ["p256", "ed25519", "rsa"])
def test_the_broker_accepts_all_three_formats(shared_broker, name, kind):
    key = generate_key(kind)
    with shared_broker.blocking_client() as admin:
        admin.register_agent(name, public_key=key.public_key)
    with shared_broker.blocking_client(key=key) as client:
        assert client.get_caller().principal == name
    with grpc.insecure_channel(shared_broker.address) as channel:
        request = credentials_pb2.GetCallerRequest()
        metadata = sign_call(key, "/waypost.v1.CredentialService/GetCaller", request)
        stub = credentials_pb2_grpc.CredentialServiceStub(channel)
        assert stub.GetCaller(request, metadata=tuple(metadata)).principal == name
    url = f"{shared_broker.url}/v1/caller"
    assert (
        httpx.get(url, headers=sign_http(key, "GET", url, {}, b""), trust_env=False).json()["principal"]
        == name
    )


def signed_by_the_library(key, components, digest="sha-256", **options):
    hashed = base64.b64encode(hashlib.new(digest.replace("-", ""), b"{}").digest()).decode()
    request = httpx.Request("POST", URL, headers={"Content-Digest": f"{digest}=:{hashed}:"}, content=b"{}")
    signer = HTTPMessageSigner(
        signature_algorithm=ALGORITHMS[key.public_key.algorithm], key_resolver=OneKey(key)
    )
    options["use_existing_digest"] = True
    signer.sign(request, key_id=key.key_id, nonce="n" * 16, covered_component_ids=components, **options)
    return [key.public_key], "POST", URL, request.headers, b"{}"


REQUIRED = ("@target-uri", "content-digest", "@method")


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize(
    ("components", "options"),
    [
        (REQUIRED, {}),
        (
            (*REQUIRED, "@authority", "@scheme", "@path", "@query", "@request-target", "host"),
            {"label": "sig1"},
        ),
        (REQUIRED, {"digest": "sha-512", "tag": 'a;b="c"', "include_alg": False}),
        (REQUIRED, {"expires": datetime.now(UTC) + timedelta(days=1)}),
    ],
)
def test_an_independent_librarys_http_signature_is_accepted(key, components, options):
    assert verify_http(*signed_by_the_library(key, components, **options)) is key.public_key


@pytest.mark.parametrize(
    ("components", "options", "words"),
    [
        (REQUIRED[:2], {}, "must cover @method"),
        (REQUIRED[::2], {}, "must cover content-digest"),
        (REQUIRED, {"expires": datetime.now(UTC) - timedelta(seconds=5)}, "has expired"),
        ((*REQUIRED, '"content-digest";sf'), {}, "plain components"),
    ],
)
def test_a_signature_that_promises_too_little_is_refused(components, options, words):
    with pytest.raises(InvalidSignature, match=words):
        verify_http(*signed_by_the_library(KEYS[0], components, **options))


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.integers(8, 250), st.integers(0, 9), st.text('";=() @:\\a1é', max_size=4))
def test_no_edit_to_the_signed_parameters_is_accepted(place, removed, inserted):
    signed = HEADERS | sign_http(KEYS[1], "POST", URL, HEADERS, b"{}")
    original = signed["Signature-Input"]
    signed["Signature-Input"] = original[:place] + inserted + original[place + removed :]
    if signed["Signature-Input"].strip() != original:
        with pytest.raises(InvalidSignature):
            verify_http([KEYS[1].public_key], "POST", URL, signed, b"{}")


def signed_by_hand(parameters="", digest="{}"):
    """With what the library cannot write. `digest` is a template for the header."""
    key, hashed = KEYS[1], base64.b64encode(hashlib.sha256(b"{}").digest()).decode()
    digest = digest.format(f"sha-256=:{hashed}:")
    described = '("@method" "@target-uri" "content-digest")'
    described += f';nonce="{"n" * 16}"{parameters};keyid="{key.key_id}";created={int(time.time())}'
    base = f'"@method": POST\n"@target-uri": {URL}\n"content-digest": {digest}\n'
    signature = base64.b64encode(key.sign(f'{base}"@signature-params": {described}'.encode())).decode()
    headers = {"Content-Digest": digest, "Signature-Input": f"s={described}"}
    return [key.public_key], "POST", URL, headers | {"Signature": f"s=:{signature.rstrip('=')}:"}, b"{}"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"parameters": ';flag;off=?0;kind=a/b;ratio=1.5;low=-1;raw=:YQ==:;note="a, b=(c)"'},
        {"digest": "md5=:YQ==:,{};note=1"},
    ],
)
def test_all_that_a_structured_field_may_hold_is_read(options):
    assert verify_http(*signed_by_hand(**options)) is KEYS[1].public_key


@pytest.mark.parametrize("expiry", ['"1"', "1.5", "-1"])
def test_an_expiry_that_cannot_be_read_is_not_passed_over(expiry):
    with pytest.raises(InvalidSignature, match="expires must be"):
        verify_http(*signed_by_hand(f";expires={expiry}"))


def test_a_proxy_may_add_its_own_signature(shared_broker, name):
    key, url = generate_key(), f"{shared_broker.url}/v1/caller"
    with shared_broker.blocking_client() as admin:
        admin.register_agent(name, public_key=key.public_key)
    proxy = [
        ("Signature-Input", 'edge=("@authority" "signature";key="waypost");created=1;keyid="a,b"'),
        ("Signature", "edge=:YQ==:"),
    ]
    with httpx.Client(trust_env=False) as http:
        for order in (1, -1):
            headers = [*proxy, *sign_http(key, "GET", url, {}, b"").items()][::order]
            assert http.get(url, headers=headers).json()["principal"] == name
        unnamed = [(header, value.replace("waypost=", "other=")) for header, value in headers]
        assert "must be labelled waypost" in http.get(url, headers=unnamed).text


def test_a_header_that_is_put_before_the_signed_one_is_refused():
    signed = [*HEADERS.items(), *sign_http(KEYS[0], "POST", URL, HEADERS, b"").items()]

    def received(pairs):
        return Headers(raw=[(header.lower().encode(), value.encode()) for header, value in pairs])

    verify_http([KEYS[0].public_key], "POST", URL, received(signed), b"")
    altered = received([("X-Task-ID", "t2"), *signed])
    assert altered["x-task-id"] == "t2"
    with pytest.raises(InvalidSignature):
        verify_http([KEYS[0].public_key], "POST", URL, altered, b"")


@pytest.mark.parametrize("piece", [";a=1", ";a", "; a=b", ';a="1"', ",a", " ", '"a" '])
@pytest.mark.parametrize("start", ["a=(", "a=()"])
def test_a_long_malformed_description_is_refused_without_backtracking(start, piece):
    with pytest.raises(InvalidSignature):
        verify_http([], "GET", URL, {"Signature-Input": f"{start}{piece * 10_000} x"}, b"")


def test_a_member_whose_quote_is_not_closed_spoils_the_whole_header():
    headers = sign_http(KEYS[0], "GET", URL, {}, b"")
    headers["Signature"] += ', b="x'
    with pytest.raises(InvalidSignature, match="The Signature header must hold"):
        verify_http([KEYS[0].public_key], "GET", URL, headers, b"")
