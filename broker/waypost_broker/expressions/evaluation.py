"""Compiles the tree of an expression to closures."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, cast

from waypost_broker.expressions import arithmetic
from waypost_broker.expressions.comparison import comparable, equal
from waypost_broker.expressions.errors import ExpressionError, wrong_type
from waypost_broker.expressions.functions import (
    BOOLEAN,
    FUNCTIONS,
    NUMBER,
    NUMBER_OR_STRING,
    PRESENT,
    Kinds,
    as_text,
    contains,
)
from waypost_broker.expressions.limits import Budget, check_size
from waypost_broker.expressions.syntax import (
    EACH,
    Calculation,
    Call,
    Comparison,
    ListOf,
    Literal,
    Logic,
    Lookup,
    Minus,
    Not,
    Operation,
    PatternLiteral,
    Selection,
    Step,
    Term,
)
from waypost_broker.expressions.values import MISSING, Path, kind_of
from waypost_broker.schemas.wording import field_name

Scope = Callable[[str], Any]
"""Gives the value of a path's first step, or MISSING."""
Evaluator = Callable[[Scope, Budget], Any]

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def evaluator(term: Term) -> Evaluator:
    match term:
        case PatternLiteral(pattern=value) | Literal(value=value):
            return lambda scope, budget: value
        case Lookup():
            return _lookup(term)
        case ListOf():
            return _list(term)
        case Selection():
            return _selection(term)
        case Call(name="if"):
            return _choice(term)
        case Call(name="default"):
            return _fallback(term)
        case Call():
            return _call(term)
        case Minus():
            number = _typed(term.operand, NUMBER, "-")
            return _applied(lambda budget, value: arithmetic.negated(value), [number], term)
        case Not():
            condition = _typed(term.operand, BOOLEAN, "`not`")
            return lambda scope, budget: not condition(scope, budget)
        case Logic():
            return _logic(term)
        case Comparison():
            return _comparison(term)
        case _:
            return _calculation(cast(Calculation, term))


def subject_of(term: Term) -> str:
    """How a message refers to the term."""
    match term:
        case Lookup(path=path) if path:
            name = field_name(path)
            return f"${name}" if name.startswith("[") else f"$.{name}"
        case Selection(subject=Lookup() as lookup, steps=(first, *_)) if first is EACH:
            return f"the selection from {subject_of(lookup)}"
        case Call():
            return f"the result of {term.name}()"
        case _:
            return "this value"


def _typed(term: Term, kinds: Kinds, user: str) -> Evaluator:
    value_of = evaluator(term)
    if not kinds or (isinstance(term, Literal) and kind_of(term.value) in kinds):
        return value_of

    def evaluate(scope: Scope, budget: Budget) -> Any:
        value = value_of(scope, budget)
        if kind_of(value) in kinds:
            return value
        raise wrong_type(user, kinds, subject_of(term), value, term.column)

    return evaluate


def _applied(apply: Callable[..., Any], arguments: Sequence[Evaluator], term: Term) -> Evaluator:
    def evaluate(scope: Scope, budget: Budget) -> Any:
        try:
            return apply(budget, *[argument(scope, budget) for argument in arguments])
        except ExpressionError as error:
            error.place(term.column)
            raise

    return evaluate


def _follow(value: Any, path: Path) -> Any:
    for step in path:
        if type(value) is dict:
            value = value.get(step, MISSING)
        elif type(value) is list and type(step) is int and -len(value) <= step < len(value):
            value = value[step]
        else:
            return MISSING
    return value


def _lookup(term: Lookup) -> Evaluator:
    name, rest = term.path[0] if term.path else None, term.path[1:]
    if not isinstance(name, str):
        return lambda scope, budget: MISSING
    return lambda scope, budget: _follow(scope(name), rest)


def _selection(term: Selection) -> Evaluator:
    lead, *per_item = _split_at_each(term.steps)

    def select(budget: Budget, subject: Any) -> Any:
        value = _follow(subject, lead)
        if not per_item:
            return value
        if not isinstance(value, list):
            return MISSING
        found: list[Any] = [value]
        for path in per_item:
            # An item that lacks the field leaves a null, so that a sum or a search cannot overlook it.
            items = [item for inner in found for item in (inner if isinstance(inner, list) else (None,))]
            budget.spend(len(items) * (1 + len(path)))
            found = [_follow(item, path) for item in items]
        return [None if item is MISSING else item for item in found]

    return _applied(select, [evaluator(term.subject)], term)


def _split_at_each(steps: Sequence[Step]) -> list[Path]:
    paths: list[Path] = [()]
    for step in steps:
        if step is EACH:
            paths.append(())
        else:
            paths[-1] += (step,)
    return paths


def _list(term: ListOf) -> Evaluator:
    constants = [item.value for item in term.items if isinstance(item, Literal)]
    if len(constants) == len(term.items):
        return lambda scope, budget: constants

    def build(budget: Budget, *values: Any) -> list[Any]:
        items = [None if value is MISSING else value for value in values]
        size = 1
        for item in items:
            size += budget.measure(item) + 1
            check_size(size)
        return items

    return _applied(build, [evaluator(item) for item in term.items], term)


def _choice(term: Call) -> Evaluator:
    condition = _typed(term.arguments[0], BOOLEAN, "if()")
    then, otherwise = map(evaluator, term.arguments[1:])
    return lambda scope, budget: (then if condition(scope, budget) else otherwise)(scope, budget)


def _fallback(term: Call) -> Evaluator:
    preferred, fallback = map(evaluator, term.arguments)

    def evaluate(scope: Scope, budget: Budget) -> Any:
        value = preferred(scope, budget)
        return fallback(scope, budget) if value is MISSING or value is None else value

    return evaluate


def _call(term: Call) -> Evaluator:
    function = FUNCTIONS[term.name]
    arguments = [
        _typed(argument, function.parameter(index), f"{term.name}()")
        for index, argument in enumerate(term.arguments)
    ]
    assert function.apply
    return _applied(function.apply, arguments, term)


def _logic(term: Logic) -> Evaluator:
    conditions = [_typed(operand, BOOLEAN, f"`{term.operator}`") for operand in term.operands]
    decisive = term.operator == "or"

    def evaluate(scope: Scope, budget: Budget) -> Any:
        for condition in conditions:
            if condition(scope, budget) is decisive:
                return decisive
        return not decisive

    return evaluate


def _comparison(term: Comparison) -> Evaluator:
    if term.operator in _ORDERINGS:
        return _ordering(term)
    if term.operator == "in":
        return _membership(term)
    left, right, wanted = evaluator(term.left), evaluator(term.right), term.operator == "=="

    def evaluate(scope: Scope, budget: Budget) -> bool:
        try:
            return equal(left(scope, budget), right(scope, budget), budget) is wanted
        except ExpressionError as error:
            error.place(term.column)
            raise

    return evaluate


def _membership(term: Comparison) -> Evaluator:
    def is_in(budget: Budget, part: Any, whole: Any) -> bool:
        if isinstance(whole, str) and not isinstance(part, str):
            raise wrong_type("`in` a string", ("string",), subject_of(term.left), part, term.left.column)
        return contains(budget, whole, part)

    operands = [_typed(term.left, PRESENT, "`in`"), _typed(term.right, ("array", "string"), "`in`")]
    return _applied(is_in, operands, term)


def _ordering(term: Comparison) -> Evaluator:
    compare = _ORDERINGS[term.operator]
    left, right = (_typed(side, NUMBER_OR_STRING, term.operator) for side in (term.left, term.right))

    def evaluate(scope: Scope, budget: Budget) -> Any:
        ours, theirs = left(scope, budget), right(scope, budget)
        try:
            if type(ours) is not str and type(theirs) is not str:
                return compare(comparable(ours, budget), comparable(theirs, budget))
            if type(ours) is type(theirs):
                budget.spend_on_text(min(len(ours), len(theirs)))
                return compare(ours, theirs)
        except ExpressionError as error:
            error.place(term.column)
            raise
        side, text = (term.left, ours) if type(ours) is str else (term.right, theirs)
        raise wrong_type(f"{term.operator} with a number", NUMBER, subject_of(side), text, side.column)

    return evaluate


def _calculation(term: Calculation) -> Evaluator:
    def operand(inner: Term, symbol: str) -> Evaluator:
        return _typed(inner, NUMBER_OR_STRING if symbol == "+" else NUMBER, symbol)

    first = operand(term.first, term.operations[0].operator)
    rest = [(operation, operand(operation.operand, operation.operator)) for operation in term.operations]

    def evaluate(scope: Scope, budget: Budget) -> Any:
        value = first(scope, budget)
        for operation, next_operand in rest:
            try:
                value = _operate(operation, value, next_operand(scope, budget), budget)
            except ExpressionError as error:
                error.place(operation.column)
                raise
        return value

    return evaluate


def _operate(operation: Operation, left: Any, right: Any, budget: Budget) -> Any:
    if type(left) is not str and type(right) is not str:
        return arithmetic.calculate(operation.operator, left, right)
    if operation.operator != "+":
        raise wrong_type(operation.operator, NUMBER, "the value before it", left)
    left, right = as_text(left), as_text(right)
    check_size(len(left) + len(right))
    budget.spend_on_text(len(left) + len(right))
    return left + right
