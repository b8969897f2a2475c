"""The caps that bound what an expression or a mapping can cost."""

from typing import Any

from waypost_broker.expressions.errors import ExpressionError
from waypost_broker.expressions.values import encode

MAX_LENGTH = 4096
MAX_NESTING = 32
MAX_PATH_STEPS = 64
MAX_MAPPING_DEPTH = 64
MAX_RESULT_BYTES = 2**24
"""The highest that the broker's limit on a document can be set."""
MAX_WORK = 2_000_000
"""In steps. A step is about what it costs to visit one item of a list."""

_CHARACTERS_PER_STEP = 16


class Budget:
    """The work left to one evaluation. Only operations whose cost grows with the data draw on it."""

    steps_left = MAX_WORK

    def spend(self, steps: int) -> None:
        self.steps_left -= steps
        if self.steps_left < 0:
            raise ExpressionError(f"this takes more than {MAX_WORK:,} steps of work; give it less data")

    def spend_on_text(self, length: int) -> None:
        self.spend(length // _CHARACTERS_PER_STEP)

    def measure(self, value: Any) -> int:
        """The size of the value as JSON."""
        size = len(encode(value))
        self.spend(size // _CHARACTERS_PER_STEP)
        return size


def check_size(size: int) -> None:
    if size > MAX_RESULT_BYTES:
        raise ExpressionError(f"the result is over {MAX_RESULT_BYTES:,} bytes")
