"""Reads a JSON or YAML 1.2 document that a person saved into plain JSON values."""

import copy
import json
import math
import re
from dataclasses import dataclass
from typing import Any

from waypost.errors import MalformedInput, TooLarge
from waypost_broker import slips

_MAX_NUMBER_LENGTH = 1000
_MAX_ECHO_LENGTH = 120

# Broken JSON is often valid YAML with another meaning (`{"a": tru}`), so it gets no second reading.
_OPENS_AS_JSON = re.compile(r'\s*[\[{][\s\[{]*"')
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\[\]{}]|[^\s,:\[\]{}]+')

# The YAML 1.2 core schema, of which JSON's literals are a subset.
_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(
    r"(?P<decimal>[-+]?[0-9]+)|(?P<prefixed>0o[0-7]+|0x[0-9a-fA-F]+)"
    r"|[-+]?(?:\.[0-9]++|[0-9]++(?:\.[0-9]*+)?)(?:[eE][-+]?[0-9]+)?"
)
_YAML_NON_FINITE = re.compile(r"[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)")
_JSON_NON_FINITE = ("NaN", "Infinity", "-Infinity")
_NOT_FINITE = "NaN and infinity are not JSON numbers"

_NO_KEY: Any = object()
_MERGE_KEY: Any = object()


def parse_document(source: bytes, *, what: str, max_bytes: int = 262144, max_depth: int = 64) -> Any:
    """Return the document's value, or raise MalformedInput or TooLarge.

    `what` names the document in messages, as in "schema". YAML at the default size limit can take
    seconds, so call this off the event loop.
    """
    if len(source) > max_bytes:
        raise TooLarge(f"The {what} is over {max_bytes} bytes.", limit="document_bytes", maximum=max_bytes)
    try:
        text = source.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        readable = error.object[: error.start].decode()
        raise _malformed(what, slips.NOT_UTF8, readable, len(readable)) from None
    builder = _Builder(text, what, max_bytes, max_depth)
    try:
        json.loads(text, parse_int=str)
    except RecursionError:
        raise builder.too_deep() from None
    except json.JSONDecodeError as error:
        if _OPENS_AS_JSON.match(text):
            cause = slips.in_json(text[error.pos :]) or error.msg.removesuffix(" at")
            raise builder.malformed(f"invalid JSON: {cause}", error.pos) from None
    else:
        _read_json(text, builder)
        return builder.root
    _read_yaml(text, builder, stripped_newlines_hint(source))
    return builder.root


def stripped_newlines_hint(source: bytes) -> str:
    """A sentence to append to an error about what may be a YAML file squeezed onto one line, else ''."""
    line = source.removeprefix(b"\xef\xbb\xbf").strip(b" \t")
    if not line or line.startswith((b"{", b"[")) or b"\n" in line or b"\r" in line:
        return ""
    return " It is all on one line: `curl -d @file` strips newlines, so send it with `--data-binary @file`."


def _malformed(what: str, cause: str, text: str, offset: int, hint: str = "") -> MalformedInput:
    line = text.count("\n", 0, offset) + 1
    column = offset - text.rfind("\n", 0, offset)
    message = f"The {what} cannot be read at line {line}, column {column}: {cause}.{hint}"
    return MalformedInput(message, line=line, column=column)


def _shortened(text: str) -> str:
    return text if len(text) <= _MAX_ECHO_LENGTH else text[:_MAX_ECHO_LENGTH] + "..."


@dataclass(slots=True)
class _Collection:
    """A list or mapping whose end has not been read yet."""

    value: Any
    offset: int
    anchor: str | None
    size_before: int
    height: int = 1
    pending_key: Any = _NO_KEY
    merged: list[dict[str, Any]] | None = None


@dataclass(frozen=True, slots=True)
class _Anchored:
    value: Any
    size: int
    height: int


class _Builder:
    """Assembles a value from a parser's events, checking each limit before the work it bounds."""

    def __init__(self, text: str, what: str, max_bytes: int, max_depth: int) -> None:
        self.root: Any = None
        self._text = text
        self._what = what
        self._max_bytes = max_bytes
        self._max_depth = max_depth
        self._open: list[_Collection] = []
        self._anchors: dict[str, _Anchored | _Collection] = {}
        self._expanded_size = 0

    def malformed(self, cause: str, offset: int, hint: str = "") -> MalformedInput:
        return _malformed(self._what, cause, self._text, offset, hint)

    def too_deep(self) -> TooLarge:
        message = f"The {self._what} nests deeper than {self._max_depth} levels."
        return TooLarge(message, limit="document_depth", maximum=self._max_depth)

    def begin(self, empty: Any, offset: int, anchor: str | None = None) -> None:
        if len(self._open) >= self._max_depth:
            raise self.too_deep()
        self._open.append(_Collection(empty, offset, anchor, self._expanded_size))
        self._expanded_size += 1
        if anchor:
            self._anchors[anchor] = self._open[-1]

    def end(self) -> None:
        ended = self._open.pop()
        for merged in ended.merged or ():
            for key, value in merged.items():
                ended.value.setdefault(key, value)
        if ended.anchor and self._anchors[ended.anchor] is ended:
            size = self._expanded_size - ended.size_before
            self._anchors[ended.anchor] = _Anchored(ended.value, size, ended.height)
        self._place(ended.value, ended.offset, ended.height)

    def quoted(self, text: str, offset: int, anchor: str | None = None) -> None:
        try:
            # The round trip joins a pair of escaped surrogates, which the YAML parser leaves apart.
            joined = text.encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeDecodeError:
            raise self.malformed("a string holds a lone surrogate, which is no character", offset) from None
        self._scalar(joined, len(joined), offset, anchor)

    def unquoted(self, text: str, offset: int, anchor: str | None = None) -> None:
        if text == "<<" and self._expects_key():
            self._place(_MERGE_KEY, offset, 0)
        elif text[:1].isspace() and self._expects_key():
            # To YAML it is no indentation, so the key would move to another mapping, under another name.
            raise self.malformed(slips.ODD_SPACE, offset)
        else:
            self._scalar(self._resolve(text, offset), len(text), offset, anchor)

    def alias(self, anchor: str, offset: int) -> None:
        target = self._anchors.get(anchor)
        if target is None:
            cause = f"the alias *{_shortened(anchor)} has no anchor; quote it if it is text"
            raise self.malformed(cause, offset)
        if isinstance(target, _Collection) or self._expanded_size + target.size > self._max_bytes:
            message = f"The aliases in the {self._what} expand to over {self._max_bytes} bytes."
            raise TooLarge(message, limit="document_bytes", maximum=self._max_bytes)
        if len(self._open) + target.height > self._max_depth:
            raise self.too_deep()
        self._expanded_size += target.size
        self._place(copy.deepcopy(target.value), offset, target.height)

    def _resolve(self, text: str, offset: int) -> Any:
        if text in _WORDS:
            return _WORDS[text]
        if _YAML_NON_FINITE.fullmatch(text):
            raise self.malformed(_NOT_FINITE, offset)
        number = _NUMBER.fullmatch(text)
        if not number:
            return text
        if len(text) > _MAX_NUMBER_LENGTH:
            message = f"A number in the {self._what} is over {_MAX_NUMBER_LENGTH} characters long."
            raise TooLarge(message, limit="number_length", maximum=_MAX_NUMBER_LENGTH)
        if number["decimal"] or number["prefixed"]:
            return int(text, 10 if number["decimal"] else 0)
        if math.isinf(value := float(text)):
            raise self.malformed("a number is so large that it would become infinity", offset)
        return value

    def _scalar(self, value: Any, length: int, offset: int, anchor: str | None) -> None:
        size = length + 1
        self._expanded_size += size
        if anchor:
            self._anchors[anchor] = _Anchored(value, size, 0)
        self._place(value, offset, 0)

    def _expects_key(self) -> bool:
        parent = self._open[-1] if self._open else None
        return parent is not None and isinstance(parent.value, dict) and parent.pending_key is _NO_KEY

    def _place(self, value: Any, offset: int, height: int) -> None:
        if not self._open:
            self.root = value
            return
        parent = self._open[-1]
        parent.height = max(parent.height, height + 1)
        if isinstance(parent.value, list):
            parent.value.append(value)
        elif parent.pending_key is _NO_KEY:
            self._check_key(parent, value, offset)
            parent.pending_key = value
        elif parent.pending_key is _MERGE_KEY:
            parent.merged = value if isinstance(value, list) else [value]
            if not all(isinstance(merged, dict) for merged in parent.merged):
                raise self.malformed("<< takes a mapping or a list of mappings", offset)
            parent.pending_key = _NO_KEY
        else:
            parent.value[parent.pending_key] = value
            parent.pending_key = _NO_KEY

    def _check_key(self, mapping: _Collection, key: Any, offset: int) -> None:
        if key is _MERGE_KEY:
            if mapping.merged is not None:
                raise self.malformed("duplicate key '<<'", offset)
        elif not isinstance(key, str):
            raise self.malformed("a key is not a string; put it in quotes", offset)
        elif key in mapping.value:
            raise self.malformed(f"duplicate key {_shortened(repr(key))}", offset)


def _read_json(text: str, builder: _Builder) -> None:
    """Feed text that is known to be well-formed to the builder, whose checks need positions."""
    for match in _JSON_TOKEN.finditer(text):
        token, offset = match.group(), match.start()
        if token in ("{", "["):
            builder.begin({} if token == "{" else [], offset)
        elif token in ("}", "]"):
            builder.end()
        elif token.startswith('"'):
            builder.quoted(json.loads(token), offset)
        elif token in _JSON_NON_FINITE:
            raise builder.malformed(_NOT_FINITE, offset)
        else:
            builder.unquoted(token, offset)


def _read_yaml(text: str, builder: _Builder, hint: str) -> None:
    # Slow to import, and many runs read no YAML.
    from ruamel.yaml import YAML
    from ruamel.yaml.error import MarkedYAMLError
    from ruamel.yaml.reader import ReaderError

    documents = begun_at = read_up_to = 0
    has_content = False
    try:
        for event in YAML(typ="safe", pure=True).parse(text):
            begun_at, read_up_to = event.start_mark.index, event.end_mark.index
            kind = type(event).__name__
            if kind == "DocumentStartEvent":
                documents += 1
                if documents > 1:
                    raise builder.malformed("a second document starts; send only one", event.start_mark.index)
                if event.version not in (None, (1, 2)):
                    raise builder.malformed("only YAML 1.2 is read; remove the %YAML line", 0)
            else:
                has_content |= _feed_yaml_event(kind, event, builder)
    except MarkedYAMLError as error:
        offset = (error.problem_mark or error.context_mark).index
        if text.startswith("\t", offset):
            cause = "YAML does not take a tab here; indent and separate with spaces"
        else:
            # A line that is no `key: value` runs on into the next, where the parser first notices.
            slip = slips.in_yaml(text[text.rfind("\n", 0, begun_at) + 1 : offset + 3])
            cause = f"invalid YAML: {slip or _shortened(str(error.problem or error.context))}"
        raise builder.malformed(cause, offset, hint) from None
    except ReaderError as error:
        raise builder.malformed(slips.CONTROL_CHARACTER, error.position) from None
    except (AssertionError, ValueError, OverflowError):
        # How the parser reports an unknown %YAML version and an escape beyond Unicode.
        raise builder.malformed("invalid YAML: a bad directive or escape", read_up_to) from None
    if not has_content:
        cause = "it is empty but for comments" if "#" in text else "it is empty"
        raise builder.malformed(cause, 0, hint)


def _feed_yaml_event(kind: str, event: Any, builder: _Builder) -> bool:
    """Return whether the event stands for something that the author wrote."""
    offset = event.start_mark.index
    if getattr(event, "ctag", None) is not None:
        raise builder.malformed("YAML tags are not supported; quote the value if it is text", offset)
    match kind:
        case "ScalarEvent" if event.style:
            builder.quoted(event.value, offset, event.anchor)
        case "ScalarEvent":
            builder.unquoted(event.value, offset, event.anchor)
            return bool(event.value)
        case "AliasEvent":
            builder.alias(event.anchor, offset)
        case "MappingStartEvent":
            builder.begin({}, offset, event.anchor)
        case "SequenceStartEvent":
            builder.begin([], offset, event.anchor)
        case "MappingEndEvent" | "SequenceEndEvent":
            builder.end()
        case _:
            return False
    return True
