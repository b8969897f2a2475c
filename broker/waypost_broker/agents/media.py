"""Media types, as agents declare them and parts carry them."""

from collections.abc import Iterable, Sequence

from waypost.v1.messages_pb2 import PART_FORM_DATA, PART_FORM_TEXT, Part
from waypost_broker import checks

_IMPLIED = {"text": "text/plain", "data": "application/json"}
_STORED_KINDS = {PART_FORM_TEXT: "text", PART_FORM_DATA: "data"}
# Cards from before A2A 0.2 name the kind of a part, and many later ones copy them.
_KINDS = {**_IMPLIED, "file": "*/*"}


def admit(modes: Sequence[str], field: str) -> tuple[str, ...]:
    return tuple(checks.text(checks.required(mode, field), field, 255) for mode in checks.few(modes, field))


def of_part(part: Part) -> str:
    """Empty for a file that does not say."""
    kind = _STORED_KINDS.get(part.stored.form) or part.WhichOneof("content") or ""
    return _essence(part.media_type) or _IMPLIED.get(kind, "")


def covers(modes: Iterable[str], media_type: str) -> bool:
    matching = (media_type, f"{media_type.partition('/')[0]}/*", "*/*")
    return any(_KINDS.get(mode, mode) in matching for mode in map(_essence, modes))


def _essence(media_type: str) -> str:
    return media_type.partition(";")[0].strip().lower()
