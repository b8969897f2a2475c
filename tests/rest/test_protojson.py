import json

import pytest
from google.protobuf.descriptor import FieldDescriptor
from hypothesis import given, settings
from hypothesis import strategies as st

from waypost.errors import InvalidRequest, MalformedInput, TooLarge, WaypostError
from waypost.v1 import contexts_pb2, messages_pb2, tasks_pb2
from waypost_broker import protojson
from waypost_broker.api import METHODS

MESSAGE_TYPES = [kind for method in METHODS.values() for kind in (method.request_type, method.response_type)]
TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=8)
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=4,
)
SCALARS = {
    FieldDescriptor.TYPE_STRING: TEXT,
    FieldDescriptor.TYPE_BYTES: st.binary(max_size=8),
    FieldDescriptor.TYPE_BOOL: st.booleans(),
    FieldDescriptor.TYPE_DOUBLE: st.floats(allow_nan=False, allow_infinity=False),
    FieldDescriptor.TYPE_INT32: st.integers(-(2**31), 2**31 - 1),
    FieldDescriptor.TYPE_INT64: st.integers(-(2**63), 2**63 - 1),
}
TIMES = st.fixed_dictionaries(
    {"seconds": st.integers(0, 2**33), "nanos": st.integers(0, 999_999).map(lambda micros: micros * 1000)}
)
QUICK = settings(max_examples=150, derandomize=True, deadline=None, database=None)


def field_values(field):
    if protojson.is_json(field):
        return JSON_VALUES.map(lambda value: json.dumps(value, indent=1).encode())
    if field.enum_type:
        return st.sampled_from([value.number for value in field.enum_type.values])
    if field.message_type:
        return TIMES if field.message_type.name == "Timestamp" else message_values(field.message_type)
    return SCALARS[field.type]


def message_values(descriptor):
    optional = {
        field.name: st.lists(field_values(field), max_size=2) if field.is_repeated else field_values(field)
        for field in descriptor.fields
    }
    return st.fixed_dictionaries({}, optional=optional)


MESSAGES = st.one_of(
    message_values(kind.DESCRIPTOR).map(lambda values, kind=kind: kind(**values)) for kind in MESSAGE_TYPES
)


@QUICK
@given(MESSAGES)
def test_every_message_survives_a_round_trip(message):
    assert protojson.decode(type(message), protojson.encode(message)) == message
    line = protojson.encode_line(message)
    assert b"\n" not in line
    assert json.loads(line) == json.loads(protojson.encode(message))


@QUICK
@given(st.data())
def test_any_value_in_any_field_is_read_or_refused(data):
    kind = data.draw(st.sampled_from([kind for kind in MESSAGE_TYPES if kind.DESCRIPTOR.fields]))
    name = data.draw(st.sampled_from([field.name for field in kind.DESCRIPTOR.fields]))
    try:
        protojson.decode(kind, json.dumps({name: data.draw(JSON_VALUES)}).encode())
    except WaypostError as error:
        assert error.details["field"].startswith(name)


def test_output_shows_numbers_and_lists_and_omits_what_is_unset():
    task = tasks_pb2.Task(state=tasks_pb2.TASK_STATE_INPUT_REQUIRED, last_event=2**60 + 1)
    task.created_at.FromSeconds(86400)
    assert json.loads(protojson.encode(task)) == {
        "state": "input-required",
        "context_version": 0,
        "messages": [],
        "artifacts": [],
        "attempt": 0,
        "max_attempts": 0,
        "last_event": 2**60 + 1,
        "created_at": "1970-01-02T00:00:00Z",
        "output_version": 0,
        "reported_tokens": 0,
        "token_budget": 0,
        "scopes": [],
        "erased": False,
    }
    assert protojson.encode(contexts_pb2.GetContextRequest()) == b"{}"
    assert protojson.encode(contexts_pb2.GetContextRequest(version=0)) == b'{"version":0}'
    assert protojson.encode(messages_pb2.Part(raw=b"\xff\x00")) == b'{"raw":"/wA="}'


def test_user_json_keeps_its_bytes():
    document = '{"n": 123456789012345678901234567890,\n "a":2, "b":2.0, "c":1E2, "名":"\\u738b"}'.encode()
    request = protojson.decode(tasks_pb2.SubmitTaskRequest, b'\xef\xbb\xbf{"input": %b }' % document)
    assert request.input == document
    assert document in protojson.encode(request)


def test_null_is_unset_except_in_user_json():
    source = b'{"input": null, "agent_type": null, "context_version": null, "message": null}'
    assert protojson.decode(tasks_pb2.SubmitTaskRequest, source) == tasks_pb2.SubmitTaskRequest(input=b"null")


@pytest.mark.parametrize(
    ("source", "error", "words"),
    [
        (b'{"agentType": "a"}', InvalidRequest, "Did you mean agent_type"),
        (
            b'{"message": {"parts": [{"txt": ""}]}}',
            InvalidRequest,
            "'message.parts[0].txt'. Did you mean text",
        ),
        (b'{"input": 1, "input": 2}', InvalidRequest, "input is given twice"),
        (b'{"agent_type": 1}', InvalidRequest, "agent_type must be a string"),
        (b'{"agent_type": "a\\u0000"}', InvalidRequest, "NUL"),
        (b'{"max_attempts": 2147483648}', InvalidRequest, "max_attempts must be a whole number"),
        (b'{"context_version": %b}' % (b"9" * 5000), InvalidRequest, "context_version must be"),
        (b'{"deadline_seconds": 1e999}', InvalidRequest, "deadline_seconds must be a finite number"),
        (b'{"write_output": "MERGE"}', InvalidRequest, "one of merge, replace"),
        (b'{"message": {"parts": {}}}', InvalidRequest, "message.parts must be an array"),
        (b'{"message": {"parts": [null]}}', InvalidRequest, "message.parts[0] must be a JSON object"),
        (b'{"message": {"parts": [{"raw": "!"}]}}', InvalidRequest, "base64"),
        (b'{"message": {"parts": [{"text": "", "url": ""}]}}', InvalidRequest, "only one of"),
        (b'{"message": {"parts": [%b{}]}}' % (b"{}," * 10_000), TooLarge, "over 10000 items"),
        (b"[]", InvalidRequest, "must be a JSON object"),
        (b'{"agent_type": "\\ud800"}', MalformedInput, "not valid JSON"),
        (b'{"agent_type": "\xff"}', MalformedInput, "UTF-8"),
        (b'{"\xff": 1}', MalformedInput, "UTF-8"),
        (b'{"input": NaN}', MalformedInput, "not valid JSON"),
        (b"{} {}", MalformedInput, "not valid JSON"),
        (b'{"input": %b' % (b"[" * 200_000), TooLarge, "nests"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_bad_input_is_refused_with_its_cause(source, error, words):
    with pytest.raises(error) as refusal:
        protojson.decode(tasks_pb2.SubmitTaskRequest, source)
    assert words in refusal.value.message
