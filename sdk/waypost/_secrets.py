"""The secret scan that the broker and the SDK share. It takes time linear in the document."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple


class Finding(NamedTuple):
    """Where a secret seems to be, and which of the KINDS it is."""

    path: tuple[str | int, ...]
    kind: str


# A name is judged by how it ends: `db_password` holds a password, and `password_policy` does not.
_SECRET_WORDS = ("password", "passwd", "passphrase", "passcode", "pwd", "secret", "credential")
_QUALIFIERS = {
    "token": "access api app auth bearer bot client csrf github gitlab id jwt oauth private refresh secret "
    "security session slack",
    "key": "access api app auth client encryption master private secret signing ssh",
    "pass": "admin db smtp user",
}
_COMPOUNDS = frozenset(first + last for last, firsts in _QUALIFIERS.items() for first in firsts.split())
_WHOLE_NAMES = frozenset({"token", "authorization", "proxyauthorization"})
_HARMLESS_ENDINGS = ("tradesecret", "topsecret")
_FILLER_WORDS = frozenset({"value", "string", "plain", "plaintext", "confirm", "confirmation", "pem"})
_CHINESE_WORDS = ("密码", "密碼", "口令", "密钥", "密鑰", "秘钥", "私钥", "私鑰", "令牌")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\x00-\x7f]+")
_JUDGED_CHARACTERS = 96

# Each pattern starts with a literal and cannot run on into the start of another attempt.
_VALUE_PATTERNS = (
    ("private_key", ("-----BEGIN",), r"-----BEGIN [A-Z0-9 ]{0,40}PRIVATE KEY"),
    ("url_password", ("://",), r'://[^\s/?#@:"<>]*+:[^\s/?#@"<>]++@'),
    ("jwt", ("eyJ",), r"eyJ(?<![\w-]eyJ)[\w-]{8,}+\.e[wy][\w-]++\."),
    (
        "api_key",
        ("AKIA", "ghp_", "github_pat_", "xox", "sk-ant-", "sk-proj-"),
        r"\b(?:AKIA[A-Z2-7]{16}\b|ghp_[A-Za-z0-9]{36}|github_pat_\w{60}|xox[bp]-[0-9]{8,14}-[\w-]{20}"
        r"|sk-(?:ant|proj)-[\w-]{40})",
    ),
)
KINDS = ("field_name", *(kind for kind, _, _ in _VALUE_PATTERNS))
_VALUE_RULES = tuple(
    (hint, re.compile(pattern, re.ASCII), kind) for kind, hints, pattern in _VALUE_PATTERNS for hint in hints
)
_SHORTEST_SECRET_TEXT = len("://:x@")

# Every finding leaves one of these in the lower-cased document, unless it is written with escapes.
_HINTS = ("pass", "pwd", "secret", "credential", "token", "key", "authorization", "eyj", "akia", "xox")
# These are looked for only if one character of theirs is there, which is far quicker to find out.
_RARE_HINTS: dict[str, tuple[str, ...]] = {
    "\\": ("\\u", "\\/"),
    "_": ("ghp_", "github_pat_"),
    "-": ("sk-ant-", "sk-proj-"),
}
for _word in _CHINESE_WORDS:
    _hint = _word.encode().decode("latin-1")
    _RARE_HINTS[_hint[1]] = (*_RARE_HINTS.get(_hint[1], ()), _hint)


def find_secrets(value: Any, raw: bytes) -> list[Finding]:
    """Every finding in a JSON value, in document order. `raw` is the same value as UTF-8."""
    # Searching a str is several times faster than searching bytes, and Latin-1 makes one by copying.
    text = raw.lower().decode("latin-1")
    for hint in _HINTS:
        if hint in text:
            return _walk(value)
    for character, hints in _RARE_HINTS.items():
        if character in text:
            for hint in hints:
                if hint in text:
                    return _walk(value)
    return _walk(value) if "@" in text and "://" in text else []


def find_in_text(text: str) -> str | None:
    """The kind of secret that the text holds, if any."""
    if len(text) >= _SHORTEST_SECRET_TEXT:
        for hint, pattern, kind in _VALUE_RULES:
            if hint in text and pattern.search(text):
                return kind
    return None


def _walk(root: Any) -> list[Finding]:
    if isinstance(root, str):
        return [Finding((), kind)] if (kind := find_in_text(root)) else []
    findings: list[Finding] = []
    path: list[str | int] = []
    unfinished = [_members(root)]
    while unfinished:
        for step, value in unfinished[-1]:
            if isinstance(step, str):
                short = len(step) <= _JUDGED_CHARACTERS
                kind = _judge_name(step) if short else _judge_name.__wrapped__(step)
                if kind == "field_name":
                    if _holds_something(value):
                        findings.append(Finding((*path, step), kind))
                elif kind:
                    # The name is itself the secret, so the finding must not repeat it.
                    findings.append(Finding(tuple(path), kind))
            if isinstance(value, str):
                if kind := find_in_text(value):
                    findings.append(Finding((*path, step), kind))
            elif isinstance(value, (dict, list, tuple)):
                path.append(step)
                unfinished.append(_members(value))
                break
        else:
            unfinished.pop()
            del path[-1:]
    return findings


def _members(value: Any) -> Iterator[tuple[str | int, Any]]:
    if isinstance(value, dict):
        return iter(value.items())
    return enumerate(value if isinstance(value, (list, tuple)) else ())


def _holds_something(value: Any) -> bool:
    return not (value is None or isinstance(value, bool) or value in ("", [], (), {}))


@lru_cache(maxsize=4096)
def _judge_name(name: str) -> str | None:
    return find_in_text(name) or ("field_name" if _names_a_credential(name[-_JUDGED_CHARACTERS:]) else None)


def _names_a_credential(name: str) -> bool:
    words = [word.lower() if word.isascii() else word for word in _WORD.findall(name)]
    while words and words[-1] in _FILLER_WORDS:
        words.pop()
    if not words:
        return False
    last, last_two = words[-1].removesuffix("s"), "".join(words[-2:])
    if last.endswith(_SECRET_WORDS + _CHINESE_WORDS):
        return not last_two.removesuffix("s").endswith(_HARMLESS_ENDINGS)
    if words[-1] in _QUALIFIERS or words[-1] == "keys":
        return "".join(words) in _WHOLE_NAMES or not _COMPOUNDS.isdisjoint((last_two, last_two[:-1]))
    return words[-1] in _COMPOUNDS or (words[-1] == "authorization" and "".join(words) in _WHOLE_NAMES)
