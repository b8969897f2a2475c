"""Equality and order of JSON values. Unlike in Python, true is not 1."""

from decimal import Decimal
from typing import Any

from waypost_broker.expressions.arithmetic import Number, out_of_range
from waypost_broker.expressions.limits import Budget
from waypost_broker.expressions.values import MISSING, kind_of

_CHEAP_BITS = 512
_STEPS_PER_PAIR = 2


def comparable(number: Any, budget: Budget) -> Number:
    """The number as it is, since comparing needs no cap on size."""
    if type(number) is int:
        if number.bit_length() > _CHEAP_BITS:
            # Comparing it with a Decimal converts it, in quadratic time.
            budget.spend(number.bit_length() // 8)
        return number
    if type(number) is float:
        number = Decimal(repr(number))
    if type(number) is not Decimal or not number.is_finite():
        raise out_of_range()
    return number


def equal(left: Any, right: Any, budget: Budget) -> bool:
    if left is MISSING or left is None:
        return right is MISSING or right is None
    kind = kind_of(left)
    if kind != kind_of(right):
        return False
    if kind == "number":
        return comparable(left, budget) == comparable(right, budget)
    if kind == "boolean":
        return left is right
    if len(left) != len(right):
        return False
    if kind == "string":
        budget.spend_on_text(len(left))
        return bool(left == right)
    budget.spend(_STEPS_PER_PAIR * (len(left) + 1))
    if kind == "array":
        return all(equal(ours, theirs, budget) for ours, theirs in zip(left, right, strict=True))
    return all(name in right and equal(member, right[name], budget) for name, member in left.items())


def is_member(value: Any, items: list[Any], budget: Budget) -> bool:
    budget.spend(_STEPS_PER_PAIR * len(items))
    return any(equal(value, item, budget) for item in items)
