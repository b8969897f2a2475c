"""The functions of the language: what each takes and gives, and what it does."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from waypost_broker.expressions import arithmetic
from waypost_broker.expressions.arithmetic import Number
from waypost_broker.expressions.comparison import comparable, is_member
from waypost_broker.expressions.errors import ExpressionError, wrong_item, wrong_type
from waypost_broker.expressions.limits import Budget, check_size
from waypost_broker.expressions.patterns import Pattern
from waypost_broker.expressions.values import MISSING, kind_of

Kinds = tuple[str, ...]
"""The types that a place accepts, the likeliest first. With none, it accepts anything, even MISSING."""

ANYTHING: Kinds = ()
BOOLEAN: Kinds = ("boolean",)
NUMBER: Kinds = ("number",)
STRING: Kinds = ("string",)
ARRAY: Kinds = ("array",)
NUMBER_OR_STRING: Kinds = ("number", "string")
PRESENT: Kinds = ("string", "number", "boolean", "array", "object")

_STEPS_PER_SUM = 8


@dataclass(frozen=True, slots=True)
class Function:
    usage: str
    parameters: tuple[Kinds, ...]
    result: str
    """A JSON Schema type, or "" if it depends on the arguments."""
    apply: Callable[..., Any] | None
    """Takes the budget, then the checked arguments. None if not every argument is evaluated."""
    item_kind: str = ""
    """What the items of a list argument must be."""
    optional: int = 0
    is_variadic: bool = False

    def takes(self, count: int) -> bool:
        most = len(self.parameters)
        return count >= most - self.optional and (self.is_variadic or count <= most)

    def parameter(self, index: int) -> Kinds:
        return self.parameters[min(index, len(self.parameters) - 1)]


def contains(budget: Budget, whole: str | list[Any], part: Any) -> bool:
    if isinstance(whole, list):
        return is_member(part, whole, budget)
    if not isinstance(part, str | list):
        raise wrong_type("a search in a string", ("string", "array"), "what is sought", part)
    for text in _items("a search in a string", "string", part, budget):
        budget.spend_on_text(len(whole) + len(text))
        if text in whole:
            return True
    return False


def _matches(budget: Budget, texts: str | list[Any], pattern: Pattern) -> bool:
    return any(pattern.is_in(text, budget) for text in _items("matches()", "string", texts, budget))


def _items(user: str, kind: str, value: Any, budget: Budget) -> list[Any]:
    """The items of a list, all checked before any is used, or a lone value as a list."""
    if not isinstance(value, list):
        return [value]
    budget.spend(len(value))
    for index, item in enumerate(value):
        if kind_of(item) != kind:
            raise wrong_item(user, kind, index, item)
    return value


def _extreme(name: str, choose: Callable[[list[Number]], Number]) -> Function:
    def apply(budget: Budget, *arguments: Any) -> Any:
        items = [item for argument in arguments for item in _items(f"{name}()", "number", argument, budget)]
        return (
            arithmetic.normalised(choose([comparable(item, budget) for item in items])) if items else MISSING
        )

    return Function(
        f"{name}(numbers, ...)", (("number", "array"),), "number", apply, "number", is_variadic=True
    )


def _sum(budget: Budget, items: list[Any]) -> Number:
    budget.spend(_STEPS_PER_SUM * len(items))
    total: Number = 0
    for item in _items("sum()", "number", items, budget):
        total = arithmetic.calculate("+", total, item)
    return total


def _abs(budget: Budget, number: Any) -> Number:
    value = arithmetic.normalised(number)
    return arithmetic.negated(value) if value < 0 else value


def _round(budget: Budget, number: Any, places: Any = 0) -> Number:
    count = _count("round()", places)
    if count > arithmetic.MAX_DIGITS:
        raise ExpressionError(f"round() keeps at most {arithmetic.MAX_DIGITS} places")
    return arithmetic.rounded(number, count)


def _number(budget: Budget, value: Any) -> Number:
    if not isinstance(value, str):
        return arithmetic.normalised(value)
    budget.spend_on_text(len(value))
    return arithmetic.from_text(value.strip())


def as_text(value: Any) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    return value if isinstance(value, str) else arithmetic.to_text(value)


def _recase(name: str, change: Callable[[str], str]) -> Function:
    def apply(budget: Budget, text: str) -> str:
        budget.spend_on_text(len(text))
        changed = change(text)
        check_size(len(changed))
        return changed

    return Function(f"{name}(text)", (STRING,), "string", apply)


def _first(budget: Budget, items: list[Any], count: Any) -> list[Any]:
    taken = items[: _count("first()", count)]
    budget.spend(len(taken))
    return taken


def _last(budget: Budget, items: list[Any], count: Any) -> list[Any]:
    taken = items[max(len(items) - _count("last()", count), 0) :]
    budget.spend(len(taken))
    return taken


def _compact(budget: Budget, items: list[Any]) -> list[Any]:
    budget.spend(len(items))
    return [item for item in items if item is not None]


def _count(user: str, number: Any) -> int:
    count = arithmetic.normalised(number)
    if not isinstance(count, int) or count < 0:
        raise ExpressionError(f"{user} needs a whole number that is not negative as its second argument")
    return count


FUNCTIONS = {
    function.usage.partition("(")[0]: function
    for function in (
        Function("if(condition, then, otherwise)", (BOOLEAN, ANYTHING, ANYTHING), "", None),
        Function("default(value, fallback)", (ANYTHING, ANYTHING), "", None),
        Function("exists(path)", (ANYTHING,), "boolean", lambda _, value: value is not MISSING),
        Function("contains(text or list, part)", (("string", "array"), PRESENT), "boolean", contains),
        Function('matches(texts, "pattern")', (("string", "array"), STRING), "boolean", _matches, "string"),
        Function("length(value)", (("array", "string", "object"),), "integer", lambda _, value: len(value)),
        _recase("lower", str.lower),
        _recase("upper", str.upper),
        _extreme("min", min),
        _extreme("max", max),
        Function("sum(list)", (ARRAY,), "number", _sum, "number"),
        Function("abs(number)", (NUMBER,), "number", _abs),
        Function("round(number) or round(number, places)", (NUMBER, NUMBER), "number", _round, optional=1),
        Function("number(value)", (NUMBER_OR_STRING,), "number", _number),
        Function("string(value)", (("string", "number", "boolean"),), "string", lambda _, v: as_text(v)),
        Function("first(list, count)", (ARRAY, NUMBER), "array", _first),
        Function("last(list, count)", (ARRAY, NUMBER), "array", _last),
        Function("compact(list)", (ARRAY,), "array", _compact),
    )
}
