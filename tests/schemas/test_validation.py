import time

import pytest

from waypost._paths import format_path
from waypost_broker.schemas.validation import Validator, Violation

STRING = {"type": "string"}
SECRET = {"x-allow-secret": True}


def fields_of(schema, value):
    return [violation.field for violation in Validator(schema).violations(value)]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ([], "$"),
        (["address", "lines", 2], "address.lines[2]"),
        ([0, "城市"], "[0].城市"),
        (["a.b", "", "0"], '["a.b"][""].0'),
    ],
)
def test_format_path(path, text):
    assert format_path(path) == text


def test_every_bad_field_is_named_by_its_own_path():
    address = {
        "properties": {"lines": {"items": STRING}, "city": STRING},
        "required": ["city"],
        "additionalProperties": False,
    }
    validator = Validator({"type": "object", "properties": {"address": address, "age": {"minimum": 0}}})
    assert validator.violations({"address": {"city": "Oslo"}}) == []
    assert validator.violations({"address": {"lines": ["a", "b", 3], "pin": "1234"}, "age": -1}) == [
        Violation("address.city", "string", None, "is required"),
        Violation("address.lines[2]", "string", 3, "must be of type string, got 3"),
        Violation("address.pin", "nothing", "string", "is not allowed by the schema"),
        Violation("age", {"minimum": 0}, -1, "must be at least 0, got -1"),
    ]
    assert fields_of({"type": "object"}, 1) == ["$"]


def test_enum_lists_options_and_points_out_case():
    validator = Validator({"enum": ["Neurology", "Cardiology"]})
    [violation] = validator.violations("neurology")
    assert (violation.expected, violation.got) == (["Neurology", "Cardiology"], "neurology")
    assert 'case-sensitive, so write "Neurology"' in violation.message
    assert "case" not in validator.violations("other")[0].message


def tagged(kind, **properties):
    return {"properties": {"kind": {"const": kind}, **properties}}


@pytest.mark.parametrize(
    ("schema", "value", "fields"),
    [
        ({"format": "date"}, "2024-02-30", ["$"]),
        ({"maximum": 2**70}, 2**70 + 1, ["$"]),
        ({"enum": [1]}, True, ["$"]),
        ({"additionalProperties": STRING}, {"": 1, "007": 1}, ['[""]', "007"]),
        ({"anyOf": [{"type": "null"}, {"type": "array", "items": STRING}]}, ["a", 1], ["[1]"]),
        ({"oneOf": [tagged("a", x=STRING), tagged("b", y=STRING)]}, {"kind": "b", "x": 1, "y": 1}, ["y"]),
        ({"oneOf": [STRING, {}]}, "both", ["$"]),
        ({"if": {"required": ["a"]}, "then": {"required": ["b"]}}, {"a": 1}, ["b"]),
        ({"dependentRequired": {"a": ["b"]}}, {"a": 1}, ["b"]),
        ({"dependentSchemas": {"a": {"required": ["b"]}}}, {"a": 1}, ["b"]),
        ({"propertyNames": {"maxLength": 1}}, {"a": 1, "bb": 1}, ["bb"]),
        ({"allOf": [{"properties": {"a": {}}}], "unevaluatedProperties": False}, {"a": 1, "b": 1}, ["b"]),
        ({"items": {"contains": STRING}}, [["a"], [1]], ["[1]"]),
        ({"allOf": [STRING, STRING]}, 1, ["$"]),
    ],
)
def test_keywords_point_at_the_field(schema, value, fields):
    assert fields_of(schema, value) == fields


def test_a_flood_of_errors_is_capped_and_quick():
    validator = Validator({"items": {"required": [f"field{number}" for number in range(60)]}})
    started = time.process_time()
    assert len(validator.violations([{}] * 300_000)) == 100
    assert time.process_time() - started < 1


@pytest.mark.parametrize("value", ["x" * 9999, ["x"] * 9999, {"x" * 9999: 1}, 10**999], ids=type)
def test_long_values_are_cut_short(value):
    [violation] = Validator({"additionalProperties": {"type": "null"}}).violations({"k" * 9999: value})
    assert len(repr(violation)) < 400


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({**SECRET, "maxLength": 2}, "hunter2"),
        ({**SECRET, "enum": ["Hunter"]}, "hunter"),
        ({**SECRET, "items": {"type": "null"}}, ["hunter2"]),
        ({"properties": {"key": SECRET}, "maxProperties": 0}, {"key": "hunter2"}),
        ({"allOf": [{"items": SECRET}, {"items": {"pattern": "^x"}}]}, ["hunter2"]),
    ],
)
def test_secret_values_are_never_shown(schema, value):
    [violation] = Validator({"properties": {"": schema}}).violations({"": value})
    assert "hunter" not in repr(violation)
    assert "case-sensitive" not in violation.message


@pytest.mark.parametrize(
    ("path", "allowed"),
    [
        ([], False),
        (["plain"], False),
        (["vault"], True),
        (["vault", "deep", 3], True),
        (["keys"], False),
        (["keys", 0], True),
        (["env", "anything"], True),
        (["env", "named"], False),
        (["env", "public_x"], False),
        (["next", "next", "vault"], True),
        (["unknown", "vault"], False),
    ],
)
def test_allows_secret(path, allowed):
    properties = {
        "plain": {"x-allow-secret": False},
        "vault": {"$ref": "#/$defs/secret"},
        "keys": {"anyOf": [{"type": "null"}, {"items": SECRET}]},
        "env": {
            "properties": {"named": {}},
            "patternProperties": {"^pub": {}},
            "additionalProperties": SECRET,
        },
        "next": {"$ref": "#"},
    }
    validator = Validator({"allOf": [{"properties": properties}], "$defs": {"secret": SECRET}})
    assert validator.allows_secret(path) is allowed
