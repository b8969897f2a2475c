"""Regular expressions, on the same linear-time engine and in the same dialect as a schema's `pattern`."""

from waypost.errors import InvalidSchema
from waypost_broker.expressions.errors import ExpressionError
from waypost_broker.expressions.limits import Budget
from waypost_broker.schemas.engine import compile_schema

_BYTES_PER_STEP = 4096
_WEIGHTS = (1, 2, 4, 8, 16, 32, 64, 128, 256)


class Pattern:
    """At worst a search costs the text's length times the pattern's compiled size, and is charged so."""

    def __init__(self, pattern: str) -> None:
        # The engine does not tell a pattern's size, only whether it fits a limit.
        for weight in _WEIGHTS:
            try:
                validator = compile_schema({"pattern": pattern}, max_pattern_bytes=weight * _BYTES_PER_STEP)
            except InvalidSchema:
                continue
            self._is_found = validator.is_valid
            self._weight = weight
            return
        raise ExpressionError(
            "the pattern is not a regular expression, is too large, or uses look-around or back-references"
        )

    def is_in(self, text: str, budget: Budget) -> bool:
        budget.spend(1 + len(text) * self._weight)
        return self._is_found(text)
