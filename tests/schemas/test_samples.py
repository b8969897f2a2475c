import json

import pytest

from tests.schemas.support import record
from waypost_broker.schemas.engine import DRAFT_2020, FORMATS
from waypost_broker.schemas.samples import sample
from waypost_broker.schemas.validation import Validator

STRING = {"type": "string"}
SELF = {"$ref": "#"}


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({**STRING, "examples": [1, "first"], "default": "second"}, "first"),
        ({"enum": ["a", "b"], "default": "b"}, "b"),
        ({"const": None}, None),
        ({"anyOf": [{"type": "null"}, STRING], "default": None}, "sample"),
        ({"type": "number", "minimum": 0, "maximum": 1}, 1),
        (record(a=STRING, b={"items": {"type": "boolean"}}, c=False), {"a": "sample", "b": [True]}),
        (record("id", id={"type": "integer"}, next=SELF), {"id": 1, "next": {"id": 1}}),
    ],
)
def test_values(schema, value):
    assert sample(schema) == value


@pytest.mark.parametrize(
    "schema",
    [
        {},
        *({**STRING, "format": name} for name in sorted(FORMATS[DRAFT_2020])),
        {**STRING, "minLength": 20},
        {**STRING, "maxLength": 2},
        {**STRING, "pattern": r"^(?:WO|PO)-[A-Z]{2}\d{4,}(\.[^.]+)?$"},
        {**STRING, "pattern": r"^[\u4e00-\u9fa5]+$", "minLength": 3},
        {"type": "integer", "exclusiveMinimum": 10, "multipleOf": 7},
        {"type": "integer", "exclusiveMaximum": -2.5},
        {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 0.001},
        {"type": "number", "minimum": 0.11, "maximum": 0.19, "multipleOf": 0.05},
        {"type": "array", "minItems": 3, "uniqueItems": True, "items": record(id=STRING)},
        {"type": "array", "minItems": 2, "uniqueItems": True, "items": {"enum": ["a", "b"]}},
        {"type": "array", "prefixItems": [STRING, {"type": "null"}], "items": False},
        {"type": "array", "contains": {"const": 4}},
        {"type": "array", "maxItems": 0},
        {"type": "object", "minProperties": 2, "additionalProperties": {"type": "integer"}},
        {"allOf": [record("a", a=STRING), record("b", b={"minimum": 5})]},
        {"oneOf": [record("kind", kind={"const": "a"}), record("kind", kind={"const": "b"})]},
        record("children", children={"type": "array", "items": SELF}),
        record("next", next={"anyOf": [SELF, {"type": "null"}]}),
    ],
    ids=json.dumps,
)
def test_a_sample_fits_its_schema(schema):
    assert Validator(schema).violations(sample(schema)) == []


def doubling(levels):
    steps = {
        str(level): record("a", "b", **{name: {"$ref": f"#/$defs/{level + 1}"} for name in "ab"})
        for level in range(levels)
    }
    return {"$ref": "#/$defs/0", "$defs": {**steps, str(levels): STRING}}


@pytest.mark.parametrize(
    "schema",
    [
        {**STRING, "minLength": 10**9},
        {"type": "array", "minItems": 10**9, "items": SELF},
        {"type": "array", "minItems": 1000, "items": {"const": "x" * 10_000}},
        {"type": "object", "minProperties": 10**9},
        record("a", "b", a=SELF, b=SELF),
        doubling(40),
    ],
)
def test_a_sample_is_small_even_if_none_that_fits_is(schema):
    assert len(json.dumps(sample(schema))) < 300_000
