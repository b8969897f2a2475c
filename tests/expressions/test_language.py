import pytest

from waypost_broker.expressions.language import ExpressionError, compile_expression
from waypost_broker.expressions.values import MISSING, decode, encode

DATA = decode(
    """{
    "n": 5, "rate": 0.07, "price": 1.10, "text": "hunter2", "yes": true, "nil": null, "big": 9007199254740993,
    "a": {"b": [{"c d": 1}, 2, 3]}, "my-node": {"output": 4}, "node-1": {"output": 6}, "n-1": 7,
    "天气": {"温度": 21}, "नाम": 1, "tags": ["unapproved", "new"], "huge": 1e999999999, "tiny": 1e-999999999,
    "beyond": 1e-99999999999999999999999,
    "orders": [
        {"title": "皮带断裂", "cost": 0.1, "parts": [{"id": 1}, {"id": 2}]},
        {"title": "例行保养", "cost": 0.2, "parts": [{"id": 3}]},
        {"title": "主轴承有异响", "cost": 3},
        {"title": "Oil change", "parts": []}
    ]}""".encode()
)


def scope(name):
    return DATA.get(name, MISSING)


def fault(action, *arguments):
    with pytest.raises(ExpressionError) as caught:
        action(*arguments)
    return caught.value


@pytest.mark.parametrize(
    ("text", "json"),
    [
        ('$.a.b[0]["c d"]', "1"),
        ("$['a'].b[-1]", "3"),
        ("$.天气.温度 + $.नाम", "22"),
        ("$.my-node.output - $.node-1.output", "-2"),
        ('[$.n - 1, $.n -1, $.n- 1, $.n-$.n, $.n-(1), $["n-1"]]', "[4,4,4,0,4,7]"),
        ("[$.price, $.price + 0, $.huge, $.gone]", "[1.10,1.1,1E+999999999,null]"),
        ('$.rate * 100 + "%"', '"7%"'),
        ('1 + 2 + "x" + 1 + 0.00000010', '"3x10.0000001"'),
        (
            "[0.1 + 0.2, 1 + 2 * 3, (1 + 2) * 3, 8 - 2 - 1, 7 / 2, -7 % 3, --1, 0 * -1.5]",
            "[0.3,7,9,5,3.5,-1,1,0]",
        ),
        ("$.big + 2", "9007199254740995"),
        ("2 / 3", "0.6666666666666666666666666666666667"),
        (r"""'it\'s' + "\t\u8f74\ud83d\ude00\d" """, r'''"it's\t轴😀\\d"'''),
        ("[length($.tags), length('轴承'), length($.a)]", "[2,2,1]"),
        ("[default($.gone, 1), default($.nil, 2), default(false, 1 / 0)]", "[1,2,false]"),
        ("if($.n > 3, 'high', 1 / 0)", '"high"'),
        ("lower('ÀB') + upper('àb')", '"àbÀB"'),
        ("[min(3, 1.5), max([1, 2], 0), sum([]), abs(-1.50), default(min([]), 9)]", "[1.5,2,0,1.5,9]"),
        ("[round(2.5), round(-2.5), round(1.005, 2), round(1, 100), round(0.004, 1)]", "[3,-3,1.01,1,0]"),
        ("[number(' -1.50 '), string(1e3), string(true)]", '[-1.5,"1000","true"]'),
        ("[first($.tags, 1), last($.tags, 0), last($.tags, 3)]", '[["unapproved"],[],["unapproved","new"]]'),
        ("$.orders[*].cost", "[0.1,0.2,3,null]"),
        ("$.orders[*].parts[*].id", "[1,2,3,null]"),
        ("sum(compact($.orders[*].cost))", "3.3"),
        ("last($.orders, 2)[0].cost", "3"),
    ],
)
def test_values(text, json):
    assert encode(compile_expression(text).evaluate(scope)).decode() == json


@pytest.mark.parametrize("text", ["$.gone.x", "$.a.b[3]", "$.a.b[-4]", "$.text[0]", "$.a[0]", "$.n[*].x"])
def test_a_path_that_leads_nowhere_is_missing(text):
    assert compile_expression(text).evaluate(scope) is MISSING


@pytest.mark.parametrize(
    "text",
    [
        "$.gone == null and $.nil == $.gone and $.gone != 0 and $.gone != false",
        "1 == 1.0 && true != 1 && [true] != [1] && '1' != 1 && $.a == $.a && $.a != $.天气",
        "$.n >= 5 AND NOT $.n > 5 AND $.rate <= 0.07 AND '2025-01-31' < '2025-02-01'",
        "true or false and false",
        "!(false && $.gone) && (true || $.gone) OR $.gone",
        "$.huge > $.big and $.tiny > 0",
        "5 in [1, 5.0] and 1 not in [true] and 'unt' in $.text",
        "contains($.tags, 'new') and not contains($.tags, 'approved')",
        "contains($.text, 'unt') and contains($.text, ['x', 'ter']) and not contains($.text, [])",
        "exists($.nil) and not exists($.gone)",
        "matches(last($.orders, 3)[*].title, '轴承.*(异响|磨损)')",
        "not matches(last($.orders[*].title, 3), '皮带') and not matches([], '')",
        r"matches($.text, '(?i)^HUNTER\d$') and matches($.orders[0].title, '^\p{Han}{4}$')",
    ],
)
def test_conditions_that_hold(text):
    assert compile_expression(text).holds(scope) is True


def test_floats_in_the_scope_are_read_as_written():
    assert compile_expression("$.x * 100 == 7 and $.x == 0.07").holds({"x": 0.07}.get)


@pytest.mark.parametrize(
    ("text", "column", "message"),
    [
        ("", 1, "expected a value"),
        ("$", 1, "followed by a name"),
        ("1 + $[0]", 5, "followed by a name"),
        ("$.a.", 4, "a name must follow"),
        ("$.a[1.5]", 5, "whole number"),
        ("$.n-1", 4, 'write ["n-1"]'),
        ("$.n-1.5 > 0", 4, "ambiguous"),
        ("$.n-abs(1)", 4, "ambiguous"),
        ("$.天气 = 1", 6, "compare with =="),
        ("$.a ＞ 1", 5, "write the ASCII >"),
        ("1 < 2 < 3", 7, "do not chain"),
        ("(1 + 2", 6, "the expression ends"),
        ("1 2", 3, "expected an operator"),
        ("1 + 'abc", 5, "no closing quote"),
        (r"'\ud800'", 1, "surrogate"),
        ("True", 1, 'did you mean "true"'),
        ("lenght($.a)", 1, 'did you mean "length"'),
        ("1 + abs(1, 2)", 5, "write abs(number)"),
        ("1e100", 1, "out of range"),
        ("matches($.a, $.b)", 14, "written out"),
        ("matches($.a, '(?=x)')", 14, "look-around"),
    ],
)
def test_syntax_faults(text, column, message):
    error = fault(compile_expression, text)
    assert (error.column, message in error.message) == (column, True), error.message


@pytest.mark.parametrize(
    ("text", "column", "message"),
    [
        ("1 < $.gone.x", 5, "$.gone.x is missing; give it a fallback with default()"),
        ("$.nil + 1", 1, "$.nil is null"),
        ("1 < $.text", 5, "$.text is a string"),
        ("$.text * 2", 1, "default()"),
        ("$.yes + 1", 1, "$.yes is a boolean"),
        ("$.text + 1 - 1", 12, "- needs a number"),
        ("not $.gone", 5, "needs a boolean"),
        ("true and $.n", 10, "needs a boolean"),
        ("if($.nil, true, true)", 4, "default()"),
        ("$.gone", 1, "a condition needs a boolean"),
        ("$.n", 1, "a condition needs a boolean"),
        ("$.gone not in ['KP']", 1, "is missing"),
        ("1 in $.text", 1, "needs a string"),
        ("contains($.gone, 'x')", 10, "is missing"),
        ("matches($.orders[*].gone, 'x')", 1, "item 0 is null"),
        ("1 + sum($.orders[*].cost)", 5, "compact()"),
        ("1 + 1 / 0", 7, "division by zero"),
        ("number($.text)", 1, "not a number"),
        ("first($.tags, -1)", 1, "not negative"),
        ("round(1, 0.5)", 1, "whole number"),
        ("$.huge + 1", 8, "out of range"),
        ("$.tiny + 1", 8, "out of range"),
        ("$.huge + ''", 8, "out of range"),
        ("round($.huge)", 1, "out of range"),
        ("$.beyond > 0", 10, "out of range"),
        ("1e99 * 10", 6, "out of range"),
    ],
)
def test_faults_when_data_flows(text, column, message):
    error = fault(compile_expression(text).holds, scope)
    assert (error.column, message in error.message) == (column, True), error.message
    assert "hunter2" not in error.message


@pytest.mark.parametrize(
    ("text", "hints"),
    [
        ("$.a", [""]),
        ("$.a > 0.7 and $.b or not $.c", ["number", "boolean", "boolean"]),
        ("$.a == 'x' and $.b != null and $.c < '2025'", ["string", "", "string"]),
        ("$.a * 100 + '%' + $.b", ["number", "string"]),
        ("$.a + $.b > 1", ["number", "number"]),
        ("if($.a, default($.b, 0), $.c)", ["boolean", "number", "number"]),
        ("$.a in ['x'] and 1 in $.b", ["string", "array"]),
        ("matches(last($.a, $.b)[*].title, 'x') and matches($.c, 'x')", ["array", "number", "string"]),
        ("max($.a) + max($.b, 1)", ["array", "number"]),
    ],
)
def test_hints(text, hints):
    assert [reference.hint for reference in compile_expression(text).references] == hints


def test_a_reference_stops_before_the_star():
    [found] = compile_expression("sum($.a[-1].b[*].c)").references
    assert (found.path, found.column, found.hint) == (("a", -1, "b"), 5, "array")
