"""The file of master keys: one to a line in base64, the newest last. Blank lines and `#` comments pass."""

import base64
import contextlib
import hmac
import os
import secrets
from pathlib import Path

from waypost.errors import InvalidKey

DEFAULT_NAME = "master.key"
ID_LENGTH = 16
"""The queries that count a key's values rely on it."""

_KEY_BYTES = 32


def place(configured: str, data_dir: Path) -> Path:
    return Path(configured or data_dir / DEFAULT_NAME).expanduser()


def key_id(key: bytes) -> str:
    return hmac.new(key, b"waypost master key id", "sha256").hexdigest()[:ID_LENGTH]


def read(file: Path) -> dict[str, bytes]:
    """The keys by id, in the file's order. Empty if there is no file."""
    return {key_id(key): key for _, key in _lines(file) if key}


def create(file: Path) -> None:
    """Of nodes that share the file and try together, the first wins."""
    draft = _draft(file, [_line(secrets.token_bytes(_KEY_BYTES))])
    with contextlib.suppress(FileExistsError):
        file.hardlink_to(draft)
    draft.unlink()
    _sync(file.parent)


def add(file: Path) -> str:
    """Returns the new key's id."""
    key = secrets.token_bytes(_KEY_BYTES)
    _rewrite(file, [*(line for line, _ in _lines(file)), _line(key)])
    return key_id(key)


def remove(file: Path, unwanted_id: str) -> None:
    _rewrite(file, [line for line, key in _lines(file) if not key or key_id(key) != unwanted_id])


def _lines(file: Path) -> list[tuple[str, bytes]]:
    try:
        text = file.read_text("utf-8-sig", "replace")
    except FileNotFoundError:
        return []
    return [(line, _key(line, number, file)) for number, line in enumerate(text.splitlines(), 1)]


def _key(line: str, number: int, file: Path) -> bytes:
    if not (written := line.partition("#")[0].strip()):
        return b""
    with contextlib.suppress(ValueError):
        if len(key := base64.b64decode(written, validate=True)) == _KEY_BYTES:
            return key
    raise InvalidKey(
        f"Line {number} of {file} is not a master key, which is {_KEY_BYTES} bytes in base64, saved as UTF-8."
    )


def _line(key: bytes) -> str:
    return f"{base64.b64encode(key).decode()}  # {key_id(key)}"


def _rewrite(file: Path, lines: list[str]) -> None:
    file = file.resolve()
    draft = _draft(file, lines)
    if file.exists():
        # Root may run the command for a broker that runs as someone else.
        old = file.stat()
        os.chown(draft, old.st_uid, old.st_gid)
        draft.chmod(old.st_mode)
    draft.replace(file)
    _sync(file.parent)


def _draft(file: Path, lines: list[str]) -> Path:
    draft = file.with_name(f"{file.name}.{secrets.token_hex(4)}")
    draft.touch(0o600)
    draft.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    _sync(draft)
    return draft


def _sync(path: Path) -> None:
    """A key must be on disk before anything is encrypted under it."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
