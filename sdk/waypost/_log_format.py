"""What the audit trail hashes and signs, and the JSON of its files. The broker and the verifier share it."""

import base64
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from waypost.errors import MalformedInput

CASE_FORMAT = "waypost-case-v1"
HASHED_FIELDS: dict[str, Any] = {
    "writer": int,
    "position": int,
    "tenant": str,
    "subject": str,
    "number": int,
    "kind": str,
    "actor": str,
    "at": int,
    "detail": str,
    "context_id": str,
    "agent_type": str,
    "owner": str,
    "payload_hash": bytes,
    "salt": bytes,
}
_SIGNED_FIELDS: dict[str, Any] = {
    "writer": int,
    "after": int,
    "through": int,
    "head": bytes,
    "root": bytes,
    "signed_at": int,
    "witnessed": bool,
}
CHECKPOINT_FIELDS = _SIGNED_FIELDS | {"key_id": str, "signature": bytes}
_NAMES = {int: "a whole number", str: "text", bytes: "base64", bool: "true or false"}


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


_encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_base64)


def encode(value: Any) -> bytes:
    """For an array of text, bytes, booleans and whole numbers, this is RFC 8785 with bytes as base64."""
    return _encoder.encode(value).encode()


def checkpoint_fields(checkpoint: object) -> dict[str, Any]:
    """Of a row or a message."""
    fields = {name: getattr(checkpoint, name) for name in CHECKPOINT_FIELDS}
    return fields | {"witnessed": bool(fields["witnessed"])}


def checkpoint_statement(checkpoint: Mapping[str, Any]) -> bytes:
    return encode(["waypost-checkpoint-v1", *(checkpoint[name] for name in _SIGNED_FIELDS)])


def case_statement(bundle: Mapping[str, Any], hashes: Sequence[bytes]) -> bytes:
    facts = (bundle[name] for name in ("format", "tenant", "task_id", "exported_at", "exported_by"))
    return encode([*facts, hashes])


def write_checkpoints(checkpoints: Iterable[object], public_keys: Iterable[str]) -> bytes:
    saved = {"checkpoints": list(map(checkpoint_fields, checkpoints)), "public_keys": list(public_keys)}
    return json.dumps(saved, indent=2, default=_base64).encode() + b"\n"


def read_checkpoints(document: bytes | str, what: str) -> tuple[list[dict[str, Any]], list[str]]:
    """The checkpoints and the PEM keys of a saved file."""
    saved = read(document, {"checkpoints": [CHECKPOINT_FIELDS], "public_keys": [str]}, what)
    return saved["checkpoints"], saved["public_keys"]


def read(document: bytes | str, shape: dict[str, Any], what: str) -> Any:
    """A shape is a type, a list of one shape, or an object of shapes in which "name?" may be left out."""
    try:
        source = document.encode() if isinstance(document, str) else document
        return _shaped(json.loads(source, object_pairs_hook=_without_repeats), shape, "$")
    except json.JSONDecodeError as error:
        problem = f"it is not JSON at line {error.lineno}, column {error.colno}"
    except UnicodeError:
        problem = "it is not UTF-8"
    except RecursionError:
        problem = "it nests too deeply"
    except ValueError as error:
        problem = str(error)
    raise MalformedInput(f"{what} cannot be read: {problem}.")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Another reader could take the value that this one did not check."""
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("an object repeats a key")
    return members


def _shaped(value: Any, shape: Any, path: str) -> Any:
    if isinstance(shape, dict):
        if not isinstance(value, dict):
            raise ValueError(f"{path} must be an object")
        members = {}
        for key, inner in shape.items():
            if (name := key.removesuffix("?")) in value:
                members[name] = _shaped(value[name], inner, f"{path}.{name}")
            elif name == key:
                raise ValueError(f"{path}.{name} is missing")
        if unknown := value.keys() - members.keys():
            raise ValueError(f"{path} has the unknown field {min(unknown)[:100]!r}")
        return members
    if isinstance(shape, list):
        if not isinstance(value, list):
            raise ValueError(f"{path} must be an array")
        return [_shaped(item, shape[0], f"{path}[{index}]") for index, item in enumerate(value)]
    if type(value) is shape and (shape is not int or 0 <= value < 2**53):
        return value.encode().decode() if shape is str else value
    if shape is bytes and isinstance(value, str):
        try:
            if _base64(data := base64.b64decode(value)) == value:
                return data
        except ValueError:
            pass
    raise ValueError(f"{path} must be {_NAMES[shape]}")
