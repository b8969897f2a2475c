"""User data as JSON bytes, exactly: integers of any size, 2 apart from 2.0, and any script unescaped."""

import json
import os
from pathlib import Path
from typing import Any

from waypost.errors import MalformedInput

_encode = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, check_circular=False, separators=(",", ":")
).encode


def encode(value: Any) -> bytes:
    try:
        return _encode(value).encode()
    except UnicodeEncodeError:
        raise MalformedInput("the data is not JSON: a string holds a lone surrogate") from None
    except RecursionError:
        raise MalformedInput("the data is not JSON: it holds itself, or is nested too deeply") from None
    except (TypeError, ValueError) as error:
        cause = "it holds NaN or an infinity" if "Out of range float" in str(error) else error
        raise MalformedInput(f"the data is not JSON: {cause}") from None


def encode_optional(value: Any) -> bytes:
    """None leaves the field unset."""
    return b"" if value is None else encode(value)


def decode(raw: bytes) -> Any:
    """An unset field reads as None."""
    return json.loads(raw.decode()) if raw else None


Source = str | bytes | dict[str, Any] | os.PathLike[str]
"""A document as YAML or JSON text, a dict, or the Path of a file."""


def source(document: Source) -> bytes:
    if isinstance(document, os.PathLike):
        return Path(document).read_bytes()
    if isinstance(document, str):
        return document.encode()
    return document if isinstance(document, bytes) else encode(document)
