"""Decimal arithmetic on numbers of bounded size."""

import decimal
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from waypost_broker.expressions.errors import ExpressionError

Number = int | Decimal

MAX_DIGITS = 100
"""Both the precision and the magnitude, so that whole numbers are never rounded."""
MIN_EXPONENT = -400
QUOTIENT_DIGITS = 34
"""Of a quotient that does not end within MAX_DIGITS."""

_INTEGER_LIMIT: int = 10**MAX_DIGITS
_NUMERAL = re.compile(r"[+-]?[0-9]++(?:\.[0-9]++)?(?:[eE][+-]?[0-9]++)?")


def _context(digits: int, *more_traps: type[decimal.DecimalException]) -> decimal.Context:
    traps: list[type[decimal.DecimalException]] = [
        decimal.InvalidOperation,
        decimal.Overflow,
        decimal.Subnormal,
        *more_traps,
    ]
    return decimal.Context(digits, decimal.ROUND_HALF_EVEN, MIN_EXPONENT, MAX_DIGITS - 1, traps=traps)


_WIDE = _context(MAX_DIGITS)
_EXACT = _context(MAX_DIGITS, decimal.Inexact)
_QUOTIENT = _context(QUOTIENT_DIGITS)


def out_of_range() -> ExpressionError:
    return ExpressionError(
        f"a number is out of range: its size must be below 1e{MAX_DIGITS}, and 0 or at least 1e{MIN_EXPONENT}"
    )


def normalised(number: Any) -> Number:
    """The number within the caps: an int if it is whole, else a Decimal without trailing zeros."""
    if type(number) is int and -_INTEGER_LIMIT < number < _INTEGER_LIMIT:
        return number
    if type(number) is float:
        number = Decimal(repr(number))
    if type(number) is not Decimal or not number.is_finite():
        raise out_of_range()
    try:
        reduced = _WIDE.normalize(number)
    except decimal.DecimalException:
        raise out_of_range() from None
    return int(reduced) if reduced == reduced.to_integral_value() else reduced


def calculate(operator: str, left: Any, right: Any) -> Number:
    left, right = normalised(left), normalised(right)
    if not right and operator in "/%":
        raise ExpressionError("division by zero")
    try:
        return normalised(_OPERATIONS[operator](left, right))
    except decimal.DecimalException:
        raise out_of_range() from None


def _divide(dividend: Number, divisor: Number) -> Decimal:
    try:
        return _EXACT.divide(dividend, divisor)
    except decimal.Inexact:
        whole_digits = Decimal(dividend).adjusted() - Decimal(divisor).adjusted() + 1
        return (_QUOTIENT if whole_digits < QUOTIENT_DIGITS else _WIDE).divide(dividend, divisor)


_OPERATIONS: dict[str, Callable[[Number, Number], Decimal]] = {
    "+": _WIDE.add,
    "-": _WIDE.subtract,
    "*": _WIDE.multiply,
    "/": _divide,
    "%": _WIDE.remainder,
}


def negated(number: Any) -> Number:
    return calculate("-", 0, number)


def rounded(number: Any, places: int) -> Number:
    """Halves go away from zero, as they do on an invoice."""
    value = Decimal(normalised(number))
    if int(value.as_tuple().exponent) >= -places:
        return normalised(value)
    return normalised(value.quantize(Decimal((0, (1,), -places)), decimal.ROUND_HALF_UP, _WIDE))


def from_text(text: str) -> Number:
    if not _NUMERAL.fullmatch(text):
        raise ExpressionError("the string is not a number such as 12, -0.5 or 1e3")
    try:
        return normalised(Decimal(text))
    except decimal.DecimalException:
        raise out_of_range() from None


def to_text(number: Any) -> str:
    value = normalised(number)
    return str(value) if isinstance(value, int) else format(value, "f")
