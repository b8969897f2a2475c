import pytest

from tests.schemas.support import record
from waypost_broker.schemas.compatibility import Incompatibility, incompatibilities
from waypost_broker.schemas.defaults import fill_defaults
from waypost_broker.schemas.validation import Validator

STRING = {"type": "string"}
INTEGER = {"type": "integer"}
NUMBER = {"type": "number"}
NULL = {"type": "null"}
ARRAY = {"type": "array"}
DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}


def closed(schema):
    return {**schema, "additionalProperties": False}


def tree(leaf):
    return record(value=leaf, children={**ARRAY, "items": {"$ref": "#"}})


def tagged(*kinds):
    return {"oneOf": [record("kind", kind={"const": kind}) for kind in kinds]}


@pytest.mark.parametrize(
    ("narrow", "wide", "field", "reason"),
    [
        (INTEGER, NUMBER, "$", "the source allows number, but the target takes only integer"),
        (STRING, {"anyOf": [STRING, NULL]}, "$", "allows null"),
        ({"enum": ["a"]}, {"enum": ["a", "A"]}, "$", 'allows "A"'),
        ({"enum": ["a"]}, STRING, "$", 'takes only "a"'),
        ({**NUMBER, "exclusiveMinimum": 0}, {**NUMBER, "minimum": 0}, "$", "must be above 0"),
        ({**INTEGER, "maximum": 3}, {**INTEGER, "exclusiveMaximum": 4.5}, "$", "at most 3"),
        ({**NUMBER, "multipleOf": 0.3}, {**NUMBER, "multipleOf": 0.1}, "$", "multiple of 0.3"),
        ({**STRING, "maxLength": 3}, {**STRING, "minLength": 0}, "$", "length of at most 3"),
        ({**STRING, "pattern": "^a"}, STRING, "$", "pattern"),
        ({**STRING, "format": "date"}, STRING, "$", "format"),
        ({**STRING, "not": {"const": "x"}}, STRING, "$", "cannot be shown compatible"),
        (record("a", a=STRING), record(a=STRING), "a", "required by the target, but optional"),
        (closed(record(a=STRING)), closed(record(a=STRING, b=STRING)), "b", "the target does not"),
        (record(a=record(b=INTEGER)), record(a=record(b=NUMBER)), "a.b", "only integer"),
        ({**ARRAY, "items": record(a=INTEGER)}, {**ARRAY, "items": record(a=NUMBER)}, "[].a", "only integer"),
        ({**ARRAY, "prefixItems": [NULL]}, ARRAY, "[0]", "only null"),
        ({"additionalProperties": INTEGER}, {"additionalProperties": NUMBER}, "*", "only integer"),
        (tree(INTEGER), tree(NUMBER), "value", "only integer"),
        (tagged("a", "b"), tagged("a", "b", "c"), "$", "cannot be shown compatible"),
        ({**DRAFT_4, **INTEGER}, INTEGER, "$", "1.0"),
        (
            {**DRAFT_4, **NUMBER, "minimum": 0, "exclusiveMinimum": True},
            {**NUMBER, "minimum": 0},
            "$",
            "above",
        ),
    ],
)
def test_widening_is_compatible_and_narrowing_says_why_not(narrow, wide, field, reason):
    assert incompatibilities(narrow, wide) == []
    [found] = incompatibilities(wide, narrow)
    assert (found.field, found.fixed_by_default) == (field, False)
    assert reason in found.message


def test_undeclared_fields_are_taken_to_be_absent():
    assert incompatibilities(record(a=STRING), closed(record(a=STRING, b=INTEGER))) == []


def test_a_field_declared_under_a_condition_is_not_absent():
    source = {**record(), "if": {"required": ["a"]}, "then": record(b=STRING)}
    assert [found.field for found in incompatibilities(source, record(b=INTEGER))] == ["b"]


def test_an_unchanged_opaque_keyword_is_no_obstacle():
    rule = {"if": record("a"), "then": record("b"), "propertyNames": {"maxLength": 3}}
    assert incompatibilities({**record(a=INTEGER), **rule}, {**record(a=NUMBER), **rule}) == []


def test_different_patterns_cannot_be_compared():
    [found] = incompatibilities({**STRING, "pattern": "^ab"}, {**STRING, "pattern": "^a"})
    assert "cannot be shown compatible" in found.message


@pytest.mark.parametrize(
    ("tone", "fixed"), [({"default": "formal"}, True), ({"default": 1}, False), ({}, False)]
)
def test_fixed_by_default_means_that_filling_works(tone, fixed):
    target = record("tone", tone={**STRING, **tone})
    message = "required by the target, but absent from the source"
    assert incompatibilities(record(), target) == [Incompatibility("tone", message, fixed)]
    assert (Validator(target).violations(fill_defaults(target, {})) == []) is fixed


def test_the_cap_never_hides_what_defaults_cannot_fix():
    defaulted = {f"f{number}": {"default": 0} for number in range(150)}
    found = incompatibilities(record(), record(*defaulted, "last", **defaulted))
    assert len(found) == 100
    assert found[0].field == "last"


def test_a_false_assumption_about_recursion_is_withdrawn():
    def linked(leaf, **properties):
        outer = record(inner={"$ref": "#/$defs/inner"}, value=leaf)
        definitions = {"outer": outer, "inner": record(outer={"$ref": "#/$defs/outer"})}
        return {**record(**properties), "$defs": definitions}

    outer = {"$ref": "#/$defs/outer"}
    source = linked(NUMBER, first=outer, second={"$ref": "#/$defs/inner"})
    target = linked(INTEGER, first={"anyOf": [outer, record()]}, second={"$ref": "#/$defs/inner"})
    assert [found.field for found in incompatibilities(source, target)] == ["second.outer.value"]


def test_a_comparison_that_explodes_gives_up():
    unions = [{"anyOf": [{"minLength": number}, {"maxLength": number}]} for number in range(40)]
    [found] = incompatibilities({"allOf": unions}, {"type": "string"})
    assert "too complex" in found.message
