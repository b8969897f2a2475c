import datetime
from decimal import Decimal

import pytest

from waypost_broker.expressions.language import ExpressionError
from waypost_broker.expressions.mapping import compile_mapping
from waypost_broker.expressions.values import MISSING


def scope(name):
    return {"city": "北京", "n": 2, "nil": None} if name == "input" else MISSING


def compiled(written):
    faults = []
    return compile_mapping(written, lambda *fault: faults.append(fault)), faults


def nested(depth):
    return [nested(depth - 1)] if depth else 1


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("$.input.n * 2", 4),
        ("$.gone", None),
        ({}, {}),
        ({"a": '$["input"].city', "b": {"expr": "1 + $.input.n"}}, {"a": "北京", "b": 3}),
        (["$5", "$", "length($.input)", 0.1, None], ["$5", "$", "length($.input)", Decimal("0.1"), None]),
        ({"const": {"a.b": "$.input", "c": [0.1]}}, {"a.b": "$.input", "c": [Decimal("0.1")]}),
        ({"expr": "$.input.n", "const": 1}, {"expr": 2, "const": 1}),
        (
            {"a": "$.gone", "b": "$.input.nil", "c": ["$.gone"], "d.e": "$.gone"},
            {"b": None, "c": [None], "d": {}},
        ),
        ({"a.b": 1, "a.c": {"d.e": 2}}, {"a": {"b": 1, "c": {"d": {"e": 2}}}}),
        ({'["a.b"]': 1, 'a["b.c"]': 2, "x y": 3, "": 4}, {"a.b": 1, "a": {"b.c": 2}, "x y": 3, "": 4}),
        ({"a[1]": 2, "a[0].b": 1}, {"a": [{"b": 1}, 2]}),
    ],
)
def test_values(written, value):
    mapping, faults = compiled(written)
    assert (mapping.evaluate(scope), faults) == (value, [])


@pytest.mark.parametrize(
    ("written", "location", "message", "column"),
    [
        ({"a.b": [1, "$.x +"]}, ("a.b", 1), "expected a value", 5),
        ({"a": {"expr": "$"}}, ("a",), "followed by a name", 1),
        ({"a": {"expr": 1}}, ("a",), "must be a string", 0),
        ({"a": 1, "a.b": 2}, ("a.b",), "overlaps", 0),
        ({"a.b": 1, "a": {"c": 2}}, ("a",), "overlaps", 0),
        ({"a": 1, '["a"]': 2}, ('["a"]',), "overlaps", 0),
        ({"a.b": 1, "a[0]": 2}, ("a[0]",), "overlaps", 0),
        ({"a[999999999]": 1}, ("a[999999999]",), "gap", 0),
        ({"a": float("nan")}, ("a",), "not a JSON value", 0),
        ({"a": {"const": [datetime.date.min]}}, ("a",), "not a JSON value", 0),
        ({"a": {1: 2}}, ("a",), "must be text", 0),
        (nested(200), (0,) * 65, "nests deeper", 0),
        ({"const": nested(200)}, (), "nests deeper", 0),
        ({"a." * 100 + "a": 1}, ("a." * 100 + "a",), "nests deeper", 0),
    ],
)
def test_faults(written, location, message, column):
    [fault] = compiled(written)[1]
    assert (fault[0], message in fault[1], fault[2]) == (location, True, column)


def test_every_fault_is_reported_and_the_rest_works():
    mapping, faults = compiled({"a": "$.", "b": "$.input.n", "c": {"expr": "("}})
    assert [fault[0] for fault in faults] == [("a",), ("c",)]
    assert mapping.evaluate(scope) == {"b": 2}


def test_a_fault_when_data_flows_has_its_location():
    with pytest.raises(ExpressionError) as caught:
        compiled({"a.b": [{"expr": "1 + $.gone"}]})[0].evaluate(scope)
    assert (caught.value.location, caught.value.column) == (("a.b", 0), 5)


def test_references_have_the_location_and_the_field():
    [(location, field, reference)] = compiled({"a.b": [1, {"expr": "2 * $.x.y"}]})[0].references
    assert (location, field, reference.path) == (("a.b", 1), ("a", "b", 1), ("x", "y"))
