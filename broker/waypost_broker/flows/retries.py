"""Reads `retry(3, 5000)` and `retry(max_attempts=3, delay_ms=5000, backoff=2.0)`."""

import re

from waypost_broker.tasks.machine import Retry

_CALL = re.compile(r"\s*retry\s*\(([^()]{0,200})\)\s*", re.IGNORECASE)
_ARGUMENT = re.compile(r"\s*(?:(\w+)\s*=\s*)?([0-9]+(?:\.[0-9]+)?)\s*")
_RANGES = {"max_attempts": (1, 100), "delay_ms": (0, 86_400_000), "backoff": (1, 10)}
_FORM = "must read retry(3, 5000) or retry(max_attempts=3, delay_ms=5000, backoff=2.0)"


def parse_retry(text: str) -> Retry:
    """Raises ValueError with the cause."""
    if not (call := _CALL.fullmatch(text)):
        raise ValueError(_FORM)
    given: dict[str, float] = {}
    for position, argument in enumerate(call[1].split(",")):
        if not (found := _ARGUMENT.fullmatch(argument)) or position >= len(_RANGES):
            raise ValueError(_FORM)
        name = (found[1] or list(_RANGES)[position]).lower()
        if name not in _RANGES or name in given:
            raise ValueError(f"retry takes {', '.join(_RANGES)}, each once")
        least, most = _RANGES[name]
        if not least <= float(found[2]) <= most:
            raise ValueError(f"retry's {name} must be from {least} to {most}")
        given[name] = float(found[2])
    if not given.get("max_attempts", 0.5).is_integer():
        raise ValueError("retry needs max_attempts, as a whole number")
    return Retry(int(given["max_attempts"]), given.get("delay_ms", 0) / 1000, given.get("backoff", 1))
