import pytest

from waypost_broker.expressions.language import ExpressionError, compile_expression
from waypost_broker.expressions.limits import MAX_LENGTH, MAX_NESTING
from waypost_broker.expressions.mapping import compile_mapping

DATA = {"text": "x" * 2**20, "texts": ["x" * 2**20] * 8, "items": [1] * 2**20, "letters": "a" * 100_000 + "!"}


def evaluate(text):
    return compile_expression(text).evaluate(DATA.get)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1" + " " * MAX_LENGTH, "characters"),
        ("(" * 2000 + "1", "nests deeper"),
        ("-" * 2000 + "1", "nests deeper"),
        ("!" * 2000 + "true", "nests deeper"),
        ("[" * 2000, "nests deeper"),
        ("$" + ".a" * 65, "steps"),
        ("+".join(["$.text"] * 500), "steps of work"),
        ("[" + ",".join(["$.text"] * 500) + "]", "the result is over"),
        ("+".join(["length(upper($.text))"] * 100), "steps of work"),
        ("sum($.items)", "steps of work"),
        ("$.items == $.items", "steps of work"),
        ("$.items[*].a", "steps of work"),
        ("matches($.texts, 'y')", "steps of work"),
        ("matches($.letters, 'a[ab]{1000}c')", "steps of work"),
        ("matches('', '(a{1000}){1000}')", "too large"),
        ("matches('', '(?i)" + r"[\x00-\x{10FFFF}]" * 200 + "')", "too large"),
    ],
    ids=lambda value: value[:24],
)
def test_caps(text, message):
    with pytest.raises(ExpressionError, match=message) as caught:
        evaluate(text)
    assert 1 <= caught.value.column <= len(text)


def test_the_longest_and_deepest_expressions_work():
    assert evaluate("+".join("1" * (MAX_LENGTH // 2))) == MAX_LENGTH // 2
    assert evaluate("abs(0 + 1 * " * MAX_NESTING + "1" + ")" * MAX_NESTING) == 1


def test_a_pattern_never_backtracks():
    assert evaluate("matches($.letters, '^(a+)+$')") is False


@pytest.mark.parametrize(
    ("rule", "message"), [("$.text", "the result is over"), ("$.text == $.text", "steps of work")]
)
def test_a_mapping_stops_at_the_field_that_passes_a_cap(rule, message):
    mapping = compile_mapping({f"f{number}": rule for number in range(1000)}, pytest.fail)
    with pytest.raises(ExpressionError, match=message) as caught:
        mapping.evaluate(DATA.get)
    assert caught.value.location in [("f15",), ("f30",)]


def test_the_patterns_of_a_mapping_share_one_allowance():
    faults = []
    compile_mapping([{"expr": "matches('', 'a[ab]{2000}')"}] * 100, lambda *fault: faults.append(fault))
    assert 50 < len(faults) < 100
    assert "too many" in faults[-1][1]
