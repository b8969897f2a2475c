import contextlib
import json
import math
import operator
from decimal import Decimal
from fractions import Fraction

from hypothesis import given, settings
from hypothesis import strategies as st

from waypost_broker.expressions import syntax
from waypost_broker.expressions.functions import FUNCTIONS
from waypost_broker.expressions.language import ExpressionError, compile_expression
from waypost_broker.expressions.values import MISSING, decode, encode
from waypost_broker.typecheck.mapping import Sources, check_expression

QUICK = settings(max_examples=200, derandomize=True, deadline=None, database=None)
DATA = decode(b'{"a": [1, 2.5, null], "b": {"a": "x", "b": [{"a": true}]}, "c": 1e999999999, "d": 3}')
SOURCES = Sources({("a",): {"type": "array", "items": {"type": "number"}}, ("d",): {"type": "integer"}})
LETTERS = "ab1 -.$\\\"'\n轴😀"
NAMES = "abcd"


def random_term(rng, depth):
    def some(count):
        return tuple(random_term(rng, depth - 1) for _ in range(count))

    def text():
        return "".join(rng.choices(LETTERS, k=rng.randrange(4)))

    def steps():
        return tuple(rng.choice([*NAMES, text(), 0, -1]) for _ in range(rng.randrange(3)))

    match rng.randrange(10 if depth else 2):
        case 0:
            return syntax.Literal(0, rng.choice([None, True, False, 0, 7, Decimal("0.25"), text()]))
        case 1:
            return syntax.Lookup(0, (rng.choice(NAMES), *steps()))
        case 2:
            return syntax.ListOf(0, some(rng.randrange(3)))
        case 3:
            return syntax.Selection(0, *some(1), (syntax.EACH, *steps()))
        case 4:
            name = rng.choice(sorted(FUNCTIONS.keys() - {"matches"}))
            return syntax.Call(0, name, some(len(FUNCTIONS[name].parameters)))
        case 5:
            return rng.choice([syntax.Minus, syntax.Not])(0, *some(1))
        case 6:
            return syntax.Logic(0, rng.choice(["and", "or"]), some(rng.randint(2, 3)))
        case 7:
            return syntax.Comparison(0, rng.choice(["==", "!=", "<", "<=", ">", ">=", "in"]), *some(2))
        case _:
            symbols = rng.choice(["+-", "*/%"])
            operations = (syntax.Operation(0, rng.choice(symbols), term) for term in some(rng.randint(1, 2)))
            return syntax.Calculation(0, *some(1), tuple(operations))


def printed(term, context=0):
    """With no more parentheses than precedence needs."""
    match term:
        case syntax.Literal():
            level, text = 8, encode(term.value).decode()
        case syntax.Lookup():
            level, text = 8, "$" + printed_steps(term.path)
        case syntax.ListOf():
            level, text = 9, f"[{', '.join(map(printed, term.items))}]"
        case syntax.Call():
            level, text = 9, f"{term.name}({', '.join(map(printed, term.arguments))})"
        case syntax.Selection():
            level, text = 8, printed(term.subject, 9) + printed_steps(term.steps)
        case syntax.Minus():
            level, text = 7, "-" + printed(term.operand, 7)
        case syntax.Not():
            level, text = 3, "not " + printed(term.operand, 3)
        case syntax.Logic():
            level = 1 if term.operator == "or" else 2
            text = f" {term.operator} ".join(printed(operand, level + 1) for operand in term.operands)
        case syntax.Comparison():
            level, text = 4, f"{printed(term.left, 5)} {term.operator} {printed(term.right, 5)}"
        case _:
            level = 5 if term.operations[0].operator in "+-" else 6
            text = printed(term.first, level + 1)
            text += "".join(
                f" {step.operator} {printed(step.operand, level + 1)}" for step in term.operations
            )
    return text if level >= context else f"({text})"


def printed_steps(steps):
    return "".join(
        "[*]" if step is syntax.EACH else f".{step}" if step in list(NAMES) else f"[{json.dumps(step)}]"
        for step in steps
    )


def exercise(text):
    try:
        expression = compile_expression(text)
        assert all(text[reference.column - 1] == "$" for reference in expression.references)
        assert all(1 <= found.column <= len(text) for found in check_expression(SOURCES, expression))
        value = expression.evaluate(lambda name: DATA.get(name, MISSING))
    except ExpressionError as error:
        assert 1 <= error.column <= max(len(text), 1)
        assert error.message.encode()
    else:
        assert value is MISSING or decode(encode(value)) == value


@QUICK
@given(st.randoms(use_true_random=True))
def test_a_printed_tree_parses_to_itself(rng):
    term = random_term(rng, 4)
    assert compile_expression(printed(term)).tree == term


@QUICK
@given(st.randoms(use_true_random=True))
def test_a_damaged_expression_gives_a_value_or_a_placed_error(rng):
    text = printed(random_term(rng, 3))
    exercise(text)
    for _ in range(5):
        cut = rng.randrange(len(text))
        exercise(text[:cut] + rng.choice(["", *"$.[]()'\"\\-e9,!\ud800"]) + text[cut + rng.randrange(3) :])


@QUICK
@given(st.text() | st.text("$.a1e-+*[]()'\\ <=,"))
def test_any_text_gives_a_value_or_a_placed_error(text):
    exercise(text)


decimals = st.builds(
    lambda digits, exponent: Decimal(f"{digits}e{exponent}"),
    st.integers(-(10**20), 10**20),
    st.integers(-12, 12),
)


@QUICK
@given(decimals, decimals)
def test_arithmetic_agrees_with_fractions(a, b):
    def computed(text):
        return Fraction(compile_expression(text).evaluate({"a": a, "b": b}.get))

    left, right = Fraction(a), Fraction(b)
    for symbol, apply in {"+": operator.add, "-": operator.sub, "*": operator.mul, "<": operator.lt}.items():
        assert computed(f"$.a {symbol} $.b") == apply(left, right)
    assert abs(computed("round($.a, 2)")) == Fraction(math.floor(abs(left) * 100 + Fraction(1, 2)), 100)
    assert computed("number(string($.a))") == left
    with contextlib.suppress(ZeroDivisionError):
        quotient = left / right
        assert abs(computed("$.a / $.b") - quotient) <= abs(quotient) / 10**33
        assert computed("$.a * $.b / $.b") == left
        assert computed("$.a % $.b") == left - right * math.trunc(quotient)
