"""Takes a server's credential and its stack traces out of what it says."""

import re
from typing import Any

import msgspec

from waypost_broker.tools.upstream import Json, Link

_REDACTED = "[redacted]"
# A shorter one would match ordinary words, so it is taken out of errors only.
_DISTINCT_LENGTH = 8
_MAX_MESSAGE_LENGTH = 1000
_TRACE_FIELDS = frozenset({"stack", "stacktrace", "stack_trace", "traceback", "backtrace"})
_FRAMES = re.compile(
    r"Traceback \(most recent call last\):(?:\r?\n[ \t].*)*+\n?"  # Python
    r"|^[ \t]++at \S.*(?:\d|\))\r?$\n?"  # JavaScript, Java and .NET
    r"|^goroutine \d+ \[(?s:.*)",
    re.MULTILINE,
)


def without_credential(message: Json, link: Link) -> Json:
    secret = _secret(link)
    if len(secret) >= _DISTINCT_LENGTH and msgspec.json.encode(secret)[1:-1] in msgspec.json.encode(message):
        message = _scrubbed(message, secret, is_error=False)
    return message


def error_text(text: str, link: Link) -> str:
    return str(error_data(text, link))[:_MAX_MESSAGE_LENGTH].strip()


def error_data(value: Any, link: Link) -> Any:
    return _scrubbed(value, _secret(link), is_error=True)


def error_result(result: Json) -> Json:
    """Of a tool that reports an error itself."""
    return dict(_scrubbed(result, "", is_error=True))


def _secret(link: Link) -> str:
    return re.sub(r"(?i)^(?:bearer|basic) +", "", link.credential[1]).strip() if link.credential else ""


def _scrubbed(value: Any, secret: str, *, is_error: bool) -> Any:
    if isinstance(value, str):
        text = value.replace(secret, _REDACTED) if secret else value
        return _FRAMES.sub("", text) if is_error else text
    if isinstance(value, list):
        return [_scrubbed(item, secret, is_error=is_error) for item in value]
    if isinstance(value, dict):
        return {
            _scrubbed(name, secret, is_error=False): _scrubbed(item, secret, is_error=is_error)
            for name, item in value.items()
            if not (is_error and name.lower() in _TRACE_FIELDS)
        }
    return value
