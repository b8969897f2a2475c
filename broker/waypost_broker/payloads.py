"""Users' JSON. It is stored as the bytes that came, so what is checked must be all that they can mean."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgspec

from waypost._paths import format_path
from waypost._secrets import Finding, find_in_text, find_secrets
from waypost.errors import MalformedInput, SecretDetected, TooLarge
from waypost_broker import checks, metrics, slips
from waypost_broker.config import Limits
from waypost_broker.gate.call import Call
from waypost_broker.logs import log

Exemption = Callable[[Sequence[str | int]], bool]

_METADATA_BYTES = 16384
_MAX_REPORTED = 20
_decode = msgspec.json.Decoder().decode
encode = msgspec.json.Encoder().encode
canonical = msgspec.json.Encoder(order="sorted", decimal_format="number").encode
"""The same bytes for equal values. Stored digests and business keys are made of them."""
decode_exactly = msgspec.json.Decoder(float_hook=msgspec.Raw).decode
"""Keeps each decimal number's digits, for a value that will be encoded again."""


def parse(source: bytes, field: str, limits: Limits) -> tuple[bytes, Any]:
    """The bytes to store, and their value."""
    if len(source) > limits.document_bytes:
        message = f"`{field}` is over {limits.document_bytes} bytes."
        raise TooLarge(message, limit="document_bytes", maximum=limits.document_bytes)
    raw = source.removeprefix(b"\xef\xbb\xbf").strip(b" \t\r\n")
    if not raw:
        raise MalformedInput(f"`{field}` is empty, and must be JSON.", field=field)
    try:
        value = _decode(raw)
    except RecursionError:
        raise _too_deep(field, limits) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        cause = slips.json_cause(raw, error)
        raise MalformedInput(f"`{field}` is not valid JSON: {cause}.", field=field) from None
    if raw.count(b"{") + raw.count(b"[") > limits.document_depth and _is_deeper(value, limits.document_depth):
        raise _too_deep(field, limits)
    # A repeated key loses a colon on the way through the parser. An escaped colon could hide that.
    if raw.count(b":") != encode(value).count(b":") or b"\\u003" in raw:
        try:
            json.loads(raw, object_pairs_hook=lambda pairs: _refuse_repeats(pairs, field))
        except RecursionError:
            raise _too_deep(field, limits) from None
    return raw, value


def metadata(call: Call, source: bytes, limits: Limits) -> bytes:
    if not source:
        return b""
    if len(source) > _METADATA_BYTES:
        message = f"`metadata` is over {_METADATA_BYTES} bytes."
        raise TooLarge(message, limit="metadata_bytes", maximum=_METADATA_BYTES)
    raw, value = parse(source, "metadata", limits)
    if not isinstance(value, dict):
        raise checks.invalid("metadata", "must be a JSON object")
    scan(call, raw, value, inside=("metadata",))
    return raw


def scan(
    call: Call, raw: bytes, value: Any, exempt: Exemption | None = None, inside: tuple[str | int, ...] = ()
) -> None:
    if findings := find_secrets(value, raw):
        unexempt = (found for found in findings if not (exempt and exempt(found.path)))
        refuse_secrets(call, (Finding((*inside, *path), kind) for path, kind in unexempt), None, "broker")


def scan_text(call: Call, text: str, *path: str | int) -> None:
    if kind := find_in_text(text):
        refuse_secrets(call, [Finding(path, kind)], None, "broker")


def withhold_secrets(text: str) -> str:
    """For the cause of a failure, which must be recorded whatever it says."""
    return "(withheld: it seems to hold a credential)" if find_in_text(text) else text[:2000]


def refuse_secrets(call: Call, findings: Iterable[Finding], exempt: Exemption | None, source: str) -> None:
    fields: list[dict[str, str]] = []
    for path, kind in findings:
        if not (exempt and exempt(path)):
            field = withhold_secrets(format_path(path))[:200]
            fields.append({"field": field, "kind": kind})
            metrics.SECRET_HITS.labels(source, kind).inc()
            log.warning(
                "secret_detected",
                source=source,
                caller=call.caller.name,
                trace_id=call.trace_id,
                **fields[-1],
            )
            if len(fields) == _MAX_REPORTED:
                break
    if fields:
        names = ", ".join(found["field"] for found in fields)
        message = f"A credential seems to be in {names}. Remove it, or exempt the field in the schema."
        raise SecretDetected(message, fields=fields)


def merged(document: bytes, patch: bytes) -> bytes:
    """Apply a JSON merge patch (RFC 7396)."""
    return encode(_merge(decode_exactly(document), decode_exactly(patch)))


def _merge(target: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    result = target if isinstance(target, dict) else {}
    for name, value in patch.items():
        if value is None:
            result.pop(name, None)
        else:
            result[name] = _merge(result.get(name), value)
    return result


def _is_deeper(value: Any, limit: int) -> bool:
    level = [value]
    for _ in range(limit):
        level = [
            member
            for holder in level
            if isinstance(holder, dict | list)
            for member in (holder.values() if isinstance(holder, dict) else holder)
            if isinstance(member, dict | list)
        ]
    return bool(level)


def _too_deep(field: str, limits: Limits) -> TooLarge:
    message = f"`{field}` nests deeper than {limits.document_depth} levels."
    return TooLarge(message, limit="document_depth", maximum=limits.document_depth)


def _refuse_repeats(pairs: list[tuple[str, Any]], field: str) -> None:
    seen = set()
    for key, _ in pairs:
        if key in seen:
            raise MalformedInput(
                f"`{field}` has the key {checks.quoted(key)} twice in one object.", field=field
            )
        seen.add(key)
