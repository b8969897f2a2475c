import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from waypost.errors import InvalidSchema, TooLarge, WaypostError
from waypost_broker.schemas.definition import SchemaDefinition, parse_schema
from waypost_broker.schemas.validation import Validator

DRAFT_4 = "http://json-schema.org/draft-04/schema#"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"
DRAFT_2019 = "https://json-schema.org/draft/2019-09/schema"
DRAFT_2020 = "https://json-schema.org/draft/2020-12/schema"

PARCEL = rb"""
type: parcel_v1
id: sch_parcel
description: A parcel
additional_fields: false
fields:
  - {name: weight, type: Number, required: true, min: 0, max: 31.5}
  - {name: country, type: string, enum: [no, se], default: no, nullable: true}
  - {name: door_code, type: any, allow_secret: true, description: For the courier}
  - name: address
    type: object
    required: true
    fields:
      - {name: city, type: string, pattern: "^[\\u4e00-\\u9fa5\\s\\-]+$", min_length: 0, max_length: 9}
      - {name: lines, type: array, items: string, min_items: 1, max_items: 3}
      - {name: visits, type: array, items: {type: string, format: date}}
"""


def parse(document, **options):
    return parse_schema(json.dumps(document).encode(), **options)


def problems(document, **options):
    with pytest.raises(InvalidSchema) as refusal:
        parse(document, **options)
    return [(problem["field"], problem["message"]) for problem in refusal.value.details["problems"]]


def reference(name):
    return {"$ref": f"#/$defs/{name}"}


def chain(length, link, last):
    definitions = {str(number): link(reference(number + 1)) for number in range(length)}
    return {**reference(0), "$defs": {**definitions, str(length): last}}


def test_field_format_compiles_to_json_schema():
    address = {
        "city": {"type": "string", "pattern": r"^[\u4e00-\u9fa5\s\-]+$", "minLength": 0, "maxLength": 9},
        "lines": {"type": "array", "items": {"type": "string"}, "minItems": 1, "maxItems": 3},
        "visits": {"type": "array", "items": {"type": "string", "format": "date"}},
    }
    json_schema = {
        "$schema": DRAFT_2020,
        "type": "object",
        "additionalProperties": False,
        "required": ["address", "weight"],
        "properties": {
            "weight": {"type": "number", "minimum": 0, "maximum": 31.5},
            "country": {"type": ["string", "null"], "enum": ["no", "se", None], "default": "no"},
            "door_code": {"x-allow-secret": True, "description": "For the courier"},
            "address": {"type": "object", "properties": address},
        },
    }
    assert parse_schema(PARCEL) == SchemaDefinition("parcel_v1", "sch_parcel", "A parcel", json_schema)


def test_ways_of_saving_give_equal_definitions():
    fields = [{"required": True, "type": "string", "name": name} for name in "ba"]
    as_yaml = "type: t\nfields:\n" + "".join(f"- {{name: {n}, type: string, required: true}}\n" for n in "ab")
    on_windows = ("\ufeff" + as_yaml.replace("\n", "\r\n")).encode()
    assert parse({"fields": fields, "type": "t"}) == parse_schema(on_windows)
    assert parse({"type": "string", "minLength": 1}) == parse_schema(b"minLength: 1\ntype: string\n")


@pytest.mark.parametrize(
    ("field", "where", "message"),
    [
        ({"type": "strng"}, "a", 'unknown type "strng"; did you mean "string"?'),
        ({"type": "float"}, "a", 'did you mean "number"?'),
        ({}, "a", "type is missing"),
        ({"type": "string", "requierd": True}, "a", 'did you mean "required"?'),
        ({"type": "string", "required": "yes"}, "a", "must be true or false"),
        ({"type": "string", "min": 1}, "a", "does not apply to type string; use min_length"),
        ({"type": "number", "min": 2, "max": 1}, "a", "min 2 is above max 1"),
        ({"type": "array", "min_items": -1}, "a", "0 or more"),
        ({"type": "string", "enum": []}, "a", "one or more"),
        ({"type": "string", "enum": ["a", 1]}, "a", "enum value must be of type string, got 1"),
        ({"type": "string", "enum": ["a"], "default": "A"}, "a", 'default must be one of "a"'),
        ({"type": "array", "items": "string", "default": [1]}, "a", "default at a[0] must be of type"),
        ({"type": "string", "pattern": "^x", "default": "y"}, "a", "default must match the pattern"),
        ({"type": "string", "format": "emial"}, "a", 'did you mean "email"?'),
        ({"type": "string", "pattern": "(?!x)"}, "a", "lookaround"),
        ({"type": "array", "items": {"type": "string", "name": "b"}}, "a[]", 'unknown key "name"'),
        ({"type": "object", "fields": [{"type": "any"}]}, "a.fields[0]", "name is missing"),
        ({"type": "object", "fields": ["b"]}, "a.fields[0]", "a field is a mapping"),
        ({"type": "object", "fields": [{"name": "b", "type": "any"}] * 2}, "a.b", "duplicate"),
    ],
)
def test_field_problems(field, where, message):
    [problem] = problems({"type": "t", "fields": [{"name": "a", **field}]})
    assert problem[0] == where
    assert message in problem[1]


def test_all_problems_come_back_together():
    fields = [{"name": "a", "type": "x"}, {"name": "b", "type": "integer", "default": 1.5}]
    found = problems({"type": "two words", "id": "validate", "descripton": "", "fields": fields})
    assert [field for field, _ in found] == ["descripton", "type", "id", "a", "b"]


@pytest.mark.parametrize("header", [{"type": "note"}, {"type": "object"}, {}])
def test_mistyped_fields_key_does_not_pass_as_json_schema(header):
    assert ("feilds", 'unknown key; did you mean "fields"?') in problems({**header, "feilds": []})


def test_fields_lost_to_stripped_newlines_name_the_fix():
    with pytest.raises(InvalidSchema, match="--data-binary"):
        parse_schema(b"type: note # the namefields:  - name: text")


@pytest.mark.parametrize(
    ("document", "argument", "name"),
    [
        ({"title": "Order"}, "given", "given"),
        ({"title": "Order", "$id": "urn:shop:other"}, "", "Order"),
        ({"title": "Purchase Order (v2)"}, "", "purchase_order_v2"),
        ({"title": "订单 v2", "$id": "https://example.com/a/order.schema.json#"}, "", "order"),
        ({"title": "validate", "$id": "urn:shop:order"}, "", "order"),
        ({"$schema": DRAFT_4, "id": "http://example.com/order.json"}, "", "order"),
        ({"fields": []}, "given", "given"),
    ],
)
def test_naming(document, argument, name):
    assert parse(document, type_name=argument).type_name == name


def test_unnamed_schema_is_named_by_content():
    name = parse({"type": "string"}).type_name
    assert name.startswith("schema_")
    assert name != parse({"type": "number"}).type_name


@pytest.mark.parametrize("name", ["compare", "_x", "x" * 129, "x\n", "a/b"])
def test_bad_names(name):
    assert problems({"type": "string"}, type_name=name)[0][0] == "type"


def test_two_different_names_are_refused():
    assert "the request names" in problems({"type": "one", "fields": []}, type_name="two")[0][1]


def test_id_and_wrapper():
    expected = SchemaDefinition("word", "sch_word", "", {"type": "string"})
    assert parse({"id": "sch_word", "type": "string"}, type_name="word") == expected
    assert parse({"type": "word", "id": "sch_word", "json_schema": {"type": "string"}}) == expected


def test_size_limit():
    with pytest.raises(TooLarge):
        parse_schema(PARCEL, max_bytes=100)


STRING = {"type": "string"}


@pytest.mark.parametrize(
    "schema",
    [
        {"$schema": DRAFT_4, "items": {"$ref": "#/definitions/s"}, "definitions": {"s": STRING}},
        {"$schema": DRAFT_7, "items": {"$ref": "#s"}, "definitions": {"s": {"$id": "#s", **STRING}}},
        {"$schema": DRAFT_7, "items": {"$ref": "#/$defs/s", "maxLength": 0}, "$defs": {"s": STRING}},
        {"$schema": DRAFT_2019, "type": ["array", "string"], "items": {"$recursiveRef": "#"}},
        {"$dynamicAnchor": "n", "type": ["array", "string"], "items": {"$dynamicRef": "#n"}},
        {"items": {"$ref": "#/$defs/a~1b%20%25"}, "$defs": {"a/b %": STRING}},
        {"items": {"$ref": "#/components/s"}, "components": {"s": STRING}},
        {"$id": "urn:shop:list", "items": reference("s"), "$defs": {"s": STRING}},
        {"$id": "list.json", "items": {"$ref": "list.json#/$defs/s"}, "$defs": {"s": STRING}},
        {
            "$id": "https://example.com/list",
            "items": {"$ref": "item"},
            "$defs": {"s": {}, "item": {"$id": "item", **reference("s"), "$defs": {"s": STRING}}},
        },
    ],
)
def test_local_references_of_every_draft(schema):
    [violation] = Validator(parse(schema).json_schema).violations(["a", 1])
    assert (violation.field, violation.got) == ("[1]", 1)


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ([], "a mapping"),
        ({"properties": {"a": {"type": "strng"}}}, "strng"),
        ({"$schema": "urn:my:draft"}, "not one of the drafts"),
        ({"$ref": "https://example.invalid/a.json"}, "never fetched"),
        ({"$defs": {"unused": {"$ref": "file:///no/such/schema.json"}}}, "never fetched"),
        ({"$ref": "sibling.json"}, "never fetched"),
        (reference("missing"), "leads to no subschema"),
        ({"$ref": "#/x", "x": {"required": 1}}, "array"),
        ({"pattern": "(?<=a)b"}, "lookaround"),
        ({"patternProperties": {r"(a)\1": {}}}, "backreference"),
        ({"pattern": "(a{1000}){1000}"}, "repeats too much"),
        ({"allOf": [{"pattern": rf"\p{{L}}{{{100 + n}}}"} for n in range(99)]}, "64 MiB"),
        ({"enum": [number + 0.5 for number in range(257)]}, "over 256 values"),
        ({"$ref": "#"}, "cycle"),
        (chain(3, lambda link: {"anyOf": [STRING, {"not": link}]}, reference(0)), "cycle"),
        (chain(14, lambda link: {"allOf": [link, link]}, STRING), "fan out"),
        (chain(5000, lambda link: link, STRING), "deep"),
        (chain(7, lambda link: {"anyOf": [{"items": link}], "unevaluatedItems": False}, {}), "exponential"),
    ],
)
def test_unusable_json_schema_names_the_cause(schema, cause):
    assert cause in problems(schema)[0][1]


@pytest.mark.parametrize("combinator", ["allOf", "anyOf"])
@pytest.mark.parametrize("recursive", [False, True])
def test_fan_out_through_the_data_is_harmless(combinator, recursive):
    def link(target):
        return {"type": "array", combinator: [{"items": target}, {"items": target, "maxItems": 1}]}

    schema = link({"$ref": "#"}) if recursive else chain(60, link, {"type": "array"})
    validator = Validator(parse(schema).json_schema)
    assert validator.violations(json.loads("[" * 60 + "]" * 60)) == []
    assert len(validator.violations(json.loads("[" * 60 + "1" + "]" * 60))) == 1


KEYS = [
    *("type", "name", "fields", "items", "enum", "default", "min", "max", "pattern", "format", "required"),
    *("id", "title", "description", "json_schema", "$schema", "$id", "$ref", "$defs", "$anchor", "nullable"),
    *("properties", "anyOf", "not", "const", "dependencies", "definitions", "minimum", "exclusiveMinimum"),
]
WORDS = ["string", "object", "array", "a", "", "#", "#/not", "#/default", "(", "//[", DRAFT_4, DRAFT_7]
values = st.recursive(
    st.sampled_from([None, True, False, 0, -1, 1.5, 10**40, *WORDS]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4),
    max_leaves=8,
)
mappings = st.dictionaries(st.sampled_from(KEYS), values, max_size=3)
fields = st.tuples(st.sampled_from(WORDS[:3]), mappings).map(lambda p: {"name": "a", "type": p[0], **p[1]})


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(mappings | fields.map(lambda field: {"type": "t", "fields": [field]}), values)
def test_any_document_gives_a_working_schema_or_a_refusal(document, value):
    json_schema = {}
    with contextlib.suppress(WaypostError):
        json_schema = parse(document).json_schema
    assert len(Validator(json_schema).violations(value)) <= 100
