"""How a place inside a JSON value is written in messages."""

import json
import re
from collections.abc import Sequence

_PLAIN_NAME = re.compile(r"[\w-]+")


def format_path(path: Sequence[str | int]) -> str:
    """Write a path as `address.lines[2]`, an unusual name as `["a.b"]`, and the root as `$`."""
    parts: list[str] = []
    for step in path:
        if isinstance(step, str) and _PLAIN_NAME.fullmatch(step):
            parts.append(f".{step}" if parts else step)
        else:
            parts.append(f"[{json.dumps(step, ensure_ascii=False)}]")
    return "".join(parts) or "$"
