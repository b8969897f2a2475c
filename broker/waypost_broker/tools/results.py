"""MCP results as tasks keep them and as flows read them."""

from collections.abc import Iterator
from typing import Any

from waypost.v1.errors_pb2 import Error
from waypost_broker import payloads
from waypost_broker.tasks.machine import cause


def value_of(result: bytes) -> bytes:
    """The structured content, or else the text beside the whole content."""
    parsed = payloads.decode_exactly(result)
    if "structuredContent" in parsed:
        return payloads.encode(parsed["structuredContent"])
    return payloads.encode({"text": "\n".join(_texts(parsed)), "content": parsed.get("content", [])})


def holding(value: Any) -> bytes:
    text = payloads.encode(value).decode()
    return payloads.encode({"content": [{"type": "text", "text": text}], "structuredContent": value})


def error_in(result: dict[str, Any]) -> Error:
    return cause("TOOL_FAILED", " ".join(_texts(result)) or "The tool reported an error, and gave no cause.")


def _texts(result: dict[str, Any]) -> Iterator[str]:
    content = result.get("content")
    for part in content if isinstance(content, list) else ():
        if isinstance(part, dict) and isinstance(part.get("text"), str):
            yield part["text"]
