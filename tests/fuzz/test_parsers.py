"""Each parser of ours reads a damaged input, or refuses it with an error of its own.

FUZZ_EXAMPLES and FUZZ_SEED give a longer or another run.
"""

import asyncio
import contextlib
import json
import os
import random
from types import SimpleNamespace

import pytest

from tests.fuzz import samples
from tests.fuzz.damage import damaged_text, damaged_value
from waypost import generate_key, load_public_key
from waypost._http_signature import HttpSignature, content_digest, sign
from waypost.audit import verify_bundle
from waypost.errors import WaypostError
from waypost.v1.artifacts_pb2 import StoredArtifact
from waypost.v1.tasks_pb2 import SubmitTaskRequest
from waypost_broker import protojson
from waypost_broker.a2a.content import read_message
from waypost_broker.config import Limits
from waypost_broker.documents import parse_document
from waypost_broker.edges.a2a.json_rpc import JsonRpc
from waypost_broker.edges.a2a.parameters import read_parameters
from waypost_broker.edges.oauth.token_request import read_token_request
from waypost_broker.edges.rest.bindings import BINDINGS
from waypost_broker.edges.rest.downloads import read_range
from waypost_broker.edges.streams import frames
from waypost_broker.expressions.language import ExpressionError, compile_expression
from waypost_broker.flows.compiler import compile_plan
from waypost_broker.flows.problems import Problems
from waypost_broker.flows.reach import check_reads
from waypost_broker.flows.reading import read_definition
from waypost_broker.flows.retries import parse_retry
from waypost_broker.net.sse import EventReader, EventTooLarge
from waypost_broker.outbound.a2a.cards import read_card
from waypost_broker.schemas.compatibility import incompatibilities
from waypost_broker.schemas.defaults import fill_defaults
from waypost_broker.schemas.definition import parse_schema
from waypost_broker.schemas.samples import sample
from waypost_broker.schemas.validation import Validator
from waypost_broker.settings import config_of
from waypost_broker.tasks import feed

CASES = 75 * int(os.environ.get("FUZZ_EXAMPLES", 2))
SEED = int(os.environ.get("FUZZ_SEED", 1))
KEY = generate_key("ed25519")
CALL = SimpleNamespace(caller=SimpleNamespace(name="user:admin"), trace_id="")
DIGEST = {"content-digest": content_digest(b"{}")}
SIGNED = sign(
    KEY, "POST", samples.URL, DIGEST, ["@method", "@target-uri", "@path", "content-digest"], "nonce"
)
HEADERS = DIGEST | {name.lower(): value for name, value in SIGNED.items()}
[LIST_TASKS] = (binding for binding in BINDINGS if binding.method.name == "ListTasks")


def schema(source):
    """With all that is later done to a schema that was taken."""
    taken = parse_schema(source).json_schema
    Validator(taken).violations(fill_defaults(taken, sample(taken)))
    incompatibilities(taken, samples.JSON_SCHEMA)
    incompatibilities(samples.JSON_SCHEMA, taken)


def flow(source):
    problems = Problems()
    definition = read_definition(parse_document(source, what="flow"), problems)
    check_reads(compile_plan(definition, problems), problems)
    problems.raise_any()


def config(source):
    config_of(parse_document(source, what="config"), "data")


def card(source):
    read_card(CALL, source, Limits(), allow_private=True)


def a2a_call(source):
    version = "0.3" if b"message/send" in source else "1.0"
    _, request = asyncio.run(JsonRpc(Limits()).read(source, read_parameters({"a2a-version": version})))
    if "message" in request.DESCRIPTOR.fields_by_name:
        read_message(request.message)


def expression(source):
    with contextlib.suppress(ExpressionError):
        compile_expression(source.decode(errors="ignore")).evaluate(
            {"a": {"n": 1.5, "s": "x", "l": [1, 2]}}.get
        )


def retry(source):
    try:
        parse_retry(source.decode(errors="ignore"))
    except ValueError as error:
        assert "retry" in str(error)


def signature(header):
    def read(source):
        headers = HEADERS | {header: source.decode("latin-1")}
        HttpSignature(headers).verify(KEY.public_key, "POST", samples.URL, b"{}", ())

    return read


def events(source):
    with contextlib.suppress(EventTooLarge):
        EventReader(8192).feed(source)


def token_request(form=b"grant_type=client_credentials", authorization=b"Basic YTpi"):
    kind = "application/x-www-form-urlencoded"
    read_token_request({"content-type": kind, "authorization": authorization.decode("latin-1")}, form)


READERS = {
    "field format": (schema, samples.FIELD_SCHEMA),
    "JSON Schema": (schema, samples.JSON_SCHEMA),
    "YAML": (
        schema,
        "%YAML 1.2\n---\ntype: t # c\nfields:\n"
        "- &a {name: 'a', type: any, default: 0x1}\n- <<: *a\n  name: >-\n    b\n",
    ),
    "flow": (flow, samples.FLOW),
    "config": (config, samples.CONFIG),
    "card": (card, samples.CARD),
    "0.3 card": (card, samples.OLD_CARD),
    "A2A message": (a2a_call, samples.A2A_CALL),
    "A2A list": (a2a_call, samples.A2A_LIST),
    "A2A 0.3 message": (a2a_call, samples.OLD_A2A_CALL),
    "REST body": (lambda source: protojson.decode(SubmitTaskRequest, source), samples.SUBMISSION),
    "REST query": (
        lambda source: LIST_TASKS.read({}, source, {}, b""),
        "agent_type=a%20b&state=working&page_size=5&updated_since=2030-01-31T12:00:00Z",
    ),
    "socket frame": (
        lambda source: frames.read(frames.Order, source.decode(errors="ignore")),
        {"id": 1, "watch": "/v1/tasks/events", "last_event_id": "1-2"},
    ),
    "expression": (
        expression,
        "round($.a.n * 1e2 / 3 % 2, 1) + sum($.a.l[*]) > 1 && matches($.a['s'], '^x+')",
    ),
    "retry": (retry, "retry(3, delay_ms=5000, backoff=2.0)"),
    "cursor": (lambda source: feed._parse(source.decode(errors="ignore"), {1: 50, 2: 50}), "1-20.2-7"),
    **{header: (signature(header), value) for header, value in HEADERS.items()},
    "Range": (
        lambda source: read_range({"range": source.decode("latin-1")}, StoredArtifact(size=9)),
        "bytes=1-5",
    ),
    "server-sent events": (events, ": hi\r\nid: 1\nretry: 10\nevent: message\ndata: {}\r\r"),
    "token form": (token_request, "grant_type=client_credentials&client_id=a&scope=a+b%2A"),
    "Basic": (lambda source: token_request(authorization=source), "Basic YTpi"),
    "public key": (load_public_key, KEY.public_key.pem),
}


def as_bytes(good):
    return (good if isinstance(good, str) else json.dumps(good)).encode(errors="surrogatepass")


def try_damaged(read, good):
    read(as_bytes(good))
    chance, faults = random.Random(SEED), {}
    for _ in range(CASES):
        if isinstance(good, str) or chance.random() < 0.2:
            source = as_bytes(damaged_text(chance, as_bytes(good).decode()))
        else:
            source = json.dumps(damaged_value(chance, good)).encode()
        try:
            read(source)
        except WaypostError as refusal:
            if refusal.http_status >= 500 or len(protojson.encode_refusal(refusal)) > 100_000:
                faults[refusal.reason] = source
        except Exception as fault:
            faults[repr(fault)[:80]] = source
    assert not faults


@pytest.mark.parametrize("name", READERS)
def test_damaged_input_is_read_or_refused(name):
    try_damaged(*READERS[name])


@pytest.mark.parametrize("store_kind", ["sqlite"], indirect=True)
def test_a_damaged_bundle_is_refused(broker, store_kind):
    with broker.blocking_client() as admin:
        admin.register_agent("exported")
        bundle = admin.export_case(admin.submit_task("exported", {}).task_id)
        keys, good = admin.get_broker_keys(), json.loads(bundle)

    def read(source):
        assert verify_bundle(source, keys) == verify_bundle(bundle, keys)

    try_damaged(read, good)
