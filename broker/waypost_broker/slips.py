"""Names the slip behind a parser's complaint. It only chooses words, once the input has been refused."""

import re

NOT_UTF8 = "it is not UTF-8; save it as UTF-8"
CONTROL_CHARACTER = "it holds a control character; save it as UTF-8"
ODD_SPACE = "it has a no-break or full-width space; use a plain one"

_FENCE = "it has a Markdown fence; remove the lines with ```"
_ODD_COLON = "it has a full-width colon or comma; use a plain one"
_IN_JSON = (
    (re.compile("```"), _FENCE),
    (re.compile("//|/\\*|#"), "JSON has no comments"),
    (re.compile("[\xa0\u3000]"), ODD_SPACE),
    (re.compile("[：，]"), _ODD_COLON),
    (re.compile("\0"), CONTROL_CHARACTER),
    (re.compile("['\u2018\u201c]"), 'JSON takes only straight double quotes, as in "a"'),
)
_IN_YAML = (
    (re.compile("^ *```", re.MULTILINE), _FENCE),
    (re.compile("^ *(//|/\\*)", re.MULTILINE), "a comment starts with # in YAML, and JSON has none"),
    (re.compile("^[ -]*+\\w++:[\xa0\u3000]", re.MULTILINE | re.ASCII), ODD_SPACE),
    (re.compile("^[ -]*+\\w++：", re.MULTILINE | re.ASCII), _ODD_COLON),
)
_BYTE = re.compile(r" \(byte ([0-9]+)\)$")


def in_json(text: str) -> str:
    """The slip that the text starts with, or ''."""
    return next((cause for pattern, cause in _IN_JSON if pattern.match(text)), "")


def in_yaml(text: str) -> str:
    """The slip that one of the text's lines starts with, or ''."""
    return next((cause for pattern, cause in _IN_YAML if pattern.search(text)), "")


def json_cause(source: bytes, error: Exception) -> str:
    """Why msgspec refused these bytes."""
    try:
        source.decode()
    except UnicodeDecodeError:
        return NOT_UTF8
    cause = str(error).removeprefix("JSON is malformed: ")
    if not (place := _BYTE.search(cause)):
        return cause
    rest = source[int(place[1]) :][:8].decode(errors="ignore")
    return slip + place[0] if (slip := in_json(rest)) else cause
