import copy
from decimal import Decimal

import pytest

from waypost_broker.expressions.values import decode, encode, merged


@pytest.mark.parametrize(
    "raw",
    [b"0.1", b"1.10", b"0.12345678901234567890123456789", b"9" * 400, b"1E+999999999", b"1e-" + b"9" * 30],
)
def test_a_number_passes_through_exactly(raw):
    assert encode(decode(b"[%s]" % raw)) == b"[%s]" % raw


def test_numbers_are_ints_and_decimals():
    assert [type(number) for number in decode(b"[1, 18446744073709551617, 1.0]")] == [int, int, Decimal]


def test_merging_is_deep_and_changes_neither_side():
    sides = {"a": {"b": 1, "c": 2}, "list": [1, 2], "d": 1, "e": 1}, {"a": {"c": None}, "list": [3], "d": {}}
    before = copy.deepcopy(sides)
    assert merged(*sides) == {"a": {"b": 1, "c": None}, "list": [3], "d": {}, "e": 1}
    assert sides == before
    assert merged({"a": 1}, None) is None
