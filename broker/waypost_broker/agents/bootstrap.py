"""The two secrets in a node's data directory: the first admin token, and the broker's own signing key."""

import contextlib
import os
import secrets
from collections.abc import Callable
from pathlib import Path

from waypost.errors import InvalidKey
from waypost.keys import PrivateKey, generate_key, load_key
from waypost_broker.agents import keys
from waypost_broker.gate.call import BROKER, DEFAULT_TENANT
from waypost_broker.logs import log
from waypost_broker.store.change import Conflict
from waypost_broker.store.rows import CredentialRow
from waypost_broker.store.store import Store

_MIN_TOKEN_LENGTH = 32


async def prepare_credentials(store: Store, data_dir: Path) -> PrivateKey:
    """Make whichever file is missing, and tell the database of both. Returns the broker's key."""
    token_file, key_file = data_dir / "admin.token", data_dir / "broker.key"
    publish_file(token_file, _write_token)
    publish_file(key_file, generate_key().save)
    token, key = read_admin_token(token_file), load_key(key_file)
    for row in (
        keys.token_row(token, DEFAULT_TENANT, "admin_token", "user:admin"),
        keys.key_row(key.public_key, DEFAULT_TENANT, "broker_key", BROKER),
    ):
        if not await store.get(CredentialRow, row.credential_id):
            with contextlib.suppress(Conflict):
                await store.commit(keys.recorded(row, "added", BROKER))
    return key


def read_admin_token(file: Path) -> str:
    token = file.read_text("utf-8-sig", "replace").strip()
    if len(token) < _MIN_TOKEN_LENGTH or not token.isascii():
        raise InvalidKey(
            f"{file} must hold {_MIN_TOKEN_LENGTH} or more ASCII characters. Delete it for a new one."
        )
    return token


def _write_token(file: Path) -> None:
    file.touch(0o600)
    file.write_text(f"{keys.new_token()}\n")


def publish_file(file: Path, write: Callable[[Path], None]) -> None:
    """A missing file appears whole or not at all, and of nodes that start together the first wins."""
    if file.exists():
        return
    write(draft := file.with_name(f"{file.name}.{secrets.token_hex(4)}"))
    with draft.open("rb") as written:
        os.fsync(written.fileno())
    with contextlib.suppress(FileExistsError):
        file.hardlink_to(draft)
        log.info("secret_file_written", file=str(file))
    draft.unlink()
