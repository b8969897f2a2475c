"""Any JSON survives the way into A2A's messages and out again."""

import json

from a2a.types import a2a_pb2 as a2a
from hypothesis import given, settings
from hypothesis import strategies as st

from waypost.v1 import messages_pb2
from waypost_broker import payloads
from waypost_broker.a2a import json_form
from waypost_broker.a2a.content import ContentWriter, read_message
from waypost_broker.config import Limits

seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)

NAMES = st.text(max_size=4) | st.sampled_from(["data", "metadata", "parts"])


def documents(integers):
    leaves = st.none() | st.booleans() | integers | st.floats(allow_nan=False, allow_infinity=False) | NAMES
    return st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(NAMES, inner), max_leaves=12)


def written(message, packed):
    message.role, theirs = messages_pb2.ROLE_USER, a2a.Message()
    ContentWriter(packed=packed).message(message, theirs, "", "")
    return theirs


@seeded
@given(documents(st.integers(-(2**80), 2**80)))
def test_json_bindings_carry_any_document(document):
    sent = {"role": "ROLE_USER", "parts": [{"data": document}], "metadata": {"in": document}}
    packed = json_form.pack(json_form.load(json.dumps(sent).encode(), Limits()))
    ours = read_message(json_form.parse(packed, a2a.Message))

    assert json.loads(ours.parts[0].data) == document
    assert json.loads(payloads.encode(json_form.plain(written(ours, packed=True)))) == sent


@seeded
@given(documents(st.integers(-(2**53), 2**53)))
def test_grpc_carries_any_document_whose_numbers_are_doubles(document):
    ours = messages_pb2.Message(parts=[{"data": json.dumps(document).encode()}])
    received = a2a.Message.FromString(written(ours, packed=False).SerializeToString())
    assert json.loads(read_message(received).parts[0].data) == document


def test_on_grpc_what_nests_too_deep_becomes_its_json_text():
    ours = messages_pb2.Message(parts=[{"data": b'{"a":' * 60 + b"1" + b"}" * 60}])
    page = a2a.ListTasksResponse(tasks=[{"status": {"message": written(ours, packed=False)}}])
    received = a2a.ListTasksResponse.FromString(page.SerializeToString()).tasks[0].status.message
    document = json.loads(read_message(received).parts[0].data)
    for _ in range(60):
        document = (json.loads(document) if isinstance(document, str) else document)["a"]
    assert document == 1
