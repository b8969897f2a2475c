"""Regular expressions, on the same linear-time engine and in the same dialect as a schema's `pattern`."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from waypost.errors import InvalidSchema
from waypost_broker.expressions.errors import ExpressionError
from waypost_broker.expressions.limits import Budget
from waypost_broker.schemas.engine import compile_schema

_BYTES_PER_STEP = 4096
_WEIGHTS = (1, 2, 4, 8, 16, 32, 64, 128, 256)
_ALLOWANCE = 2048
# Ignoring case walks every character of a class, which takes milliseconds however small the result is.
_IGNORES_CASE = re.compile(r"\?[a-zA-Z]*i[a-zA-Z-]*[:)]")
_CLASS = re.compile(r"\[|\\[pPSWD]|&&|--|~~")
_COST_OF_FOLDING = 24


@dataclass(frozen=True, slots=True)
class Pattern:
    """At worst a search costs the text's length times the pattern's compiled size, and is charged so."""

    is_found: Callable[[str], bool]
    weight: int

    def is_in(self, text: str, budget: Budget) -> bool:
        budget.spend(1 + len(text) * self.weight)
        return self.is_found(text)


class PatternCompiler:
    """Bounds the time and memory that all the patterns of one expression or mapping take to compile."""

    def __init__(self) -> None:
        self._allowance = _ALLOWANCE

    def compile(self, pattern: str) -> Pattern:
        folding = _COST_OF_FOLDING * len(_CLASS.findall(pattern)) if _IGNORES_CASE.search(pattern) else 0
        # The engine does not tell a pattern's size, only whether it fits a limit.
        for weight in _WEIGHTS:
            if weight + folding > self._allowance:
                raise ExpressionError(
                    "the patterns here are too many or too large; use fewer or simpler ones"
                )
            self._allowance -= weight + folding
            try:
                validator = compile_schema({"pattern": pattern}, max_pattern_bytes=weight * _BYTES_PER_STEP)
            except InvalidSchema:
                continue
            return Pattern(validator.is_valid, weight)
        raise ExpressionError(
            "the pattern is not a regular expression, is too large, or uses look-around or back-references"
        )
