"""Seals and opens values with AES-256-GCM. A sealed value reads `KEY_ID:BASE64`."""

import asyncio
import base64
import contextlib
import secrets
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from waypost.errors import InvalidKey, MasterKeyUnavailable
from waypost_broker import clock, payloads
from waypost_broker.gate.call import BROKER, DEFAULT_TENANT
from waypost_broker.logs import log
from waypost_broker.secrets import key_file
from waypost_broker.store.change import Change, Conflict
from waypost_broker.store.rows import Event, KeyringRow
from waypost_broker.store.store import Store

_NAME = "master"
_NONCE_BYTES = 12
_FINGERPRINTS = "fingerprints"


class Sealer:
    """The current key, for one attempt at one change."""

    def __init__(self, state: KeyringRow, cipher: AESGCM) -> None:
        self.key_id = state.key_id
        self._state = state
        self._cipher = cipher

    def seal(self, change: Change, tenant: str, purpose: str, value: str) -> str:
        """The change conflicts if a rotation comes first, so a retired key never gains a value."""
        change.confirms.append(self._state)
        return _sealed(self.key_id, self._cipher, tenant, purpose, value)


class Keyring:
    """The key file is read when a key is first needed, so a node takes a new one without a restart."""

    def __init__(self, store: Store, configured_file: str, data_dir: Path) -> None:
        self._store = store
        self._file = key_file.place(configured_file, data_dir)
        self._may_create = not configured_file
        # A key that leaves the file stays here, for the work under way that holds older copies of rows.
        self._ciphers: dict[str, AESGCM] = {}
        self._gone: set[str] = set()

    def open(self, tenant: str, purpose: str, sealed: str) -> str:
        key_id, _, text = sealed.partition(":")
        cipher = self._cipher(key_id)
        try:
            data = base64.b64decode(text, validate=True)
            nonce, rest = data[:_NONCE_BYTES], data[_NONCE_BYTES:]
            return cipher.decrypt(nonce, rest, _binding(tenant, purpose)).decode()
        except (InvalidTag, ValueError):
            message = f"The stored value of {purpose} was altered, and cannot be decrypted. Set it again."
            raise MasterKeyUnavailable(message, key_id=key_id) from None

    async def sealer(self) -> Sealer:
        state = await self.state() or await self._begin()
        # A key that is only in memory would take the new value with it at the next restart.
        self._require_in_file(state.key_id)
        return Sealer(state, self._ciphers[state.key_id])

    async def warn_of_loss(self) -> None:
        """Once for each time that a key which is still needed leaves the file."""
        gone = set(self._ciphers)
        with contextlib.suppress(MasterKeyUnavailable):
            gone -= set(self.read_file())
        if (left := gone - self._gone) and (state := await self.state()):
            used = {key_id for key_id, count in await self._store.fetch("sealed_counts") if count}
            for key_id in left & {state.key_id, *used}:
                log.warning("master_key_left_file", key_id=key_id, file=str(self._file))
        self._gone = gone

    async def fingerprint_key(self) -> bytes:
        """A plain hash of a request would let a reader of the database test guesses at its secret."""
        state = await self._store.cached(KeyringRow, _NAME) or await self._begin()
        return bytes.fromhex(self.open(DEFAULT_TENANT, _FINGERPRINTS, state.fingerprint_key))

    async def state(self) -> KeyringRow | None:
        """None until something is first sealed."""
        return await self._store.get(KeyringRow, _NAME)

    def read_file(self) -> list[str]:
        """The ids of the keys that it has now, the newest last."""
        try:
            keys = key_file.read(self._file)
        except InvalidKey as error:
            raise MasterKeyUnavailable(error.message.replace(str(self._file), "the key file")) from None
        except OSError as error:
            raise MasterKeyUnavailable(f"The master key file cannot be read: {error.strerror}.") from None
        self._ciphers |= {key_id: AESGCM(key) for key_id, key in keys.items() if key_id not in self._ciphers}
        return list(keys)

    def switch(self, old: KeyringRow | None, key_id: str, actor: str, *, force: bool = False) -> Change:
        """Makes a key the current one. The fingerprints' key outlives it, so that repeats are still known."""
        fingerprint_key = secrets.token_hex(32)
        if old:
            with contextlib.suppress(*([MasterKeyUnavailable] if force else [])):
                fingerprint_key = self.open(DEFAULT_TENANT, _FINGERPRINTS, old.fingerprint_key)
        sealed = _sealed(key_id, self._cipher(key_id), DEFAULT_TENANT, _FINGERPRINTS, fingerprint_key)
        row = KeyringRow(_NAME, old.revision + 1 if old else 1, key_id, sealed)
        kind, detail = "rotated" if old else "created", payloads.encode({"key_id": key_id}).decode()
        event = Event(DEFAULT_TENANT, f"keyring/{_NAME}", row.revision, kind, actor, clock.now(), b"", detail)
        return Change([row], [event])

    async def _begin(self) -> KeyringRow:
        """The file is made only now, so a node that joins a database never makes a key that differs."""
        if not self.read_file() and self._may_create:
            try:
                await asyncio.to_thread(key_file.create, self._file)
            except OSError as error:
                raise MasterKeyUnavailable(f"The master key file cannot be made: {error.strerror}.") from None
            log.info("secret_file_written", file=str(self._file))
        if not (held := self.read_file()):
            raise MasterKeyUnavailable(
                "This node's key file is missing or has no master key. `waypost master-keys add` makes one."
            )
        with contextlib.suppress(Conflict):
            await self._store.commit(self.switch(None, held[-1], BROKER))
        state = await self.state()
        assert state
        return state

    def _cipher(self, key_id: str) -> AESGCM:
        if key_id not in self._ciphers:
            self._require_in_file(key_id)
        return self._ciphers[key_id]

    def _require_in_file(self, key_id: str) -> None:
        if key_id not in (held := self.read_file()):
            log.warning("master_key_missing", key_id=key_id, file=str(self._file))
            raise MasterKeyUnavailable(
                f"This needs the master key {key_id}, and this node's key file"
                f" {'has other keys' if held else 'is missing or empty'}. Nodes that share a database need"
                f" the same keys: copy {key_file.DEFAULT_NAME}, or set secrets.master_key_file.",
                key_id=key_id,
            )


def _sealed(key_id: str, cipher: AESGCM, tenant: str, purpose: str, value: str) -> str:
    nonce = secrets.token_bytes(_NONCE_BYTES)
    data = nonce + cipher.encrypt(nonce, value.encode(), _binding(tenant, purpose))
    return f"{key_id}:{base64.b64encode(data).decode()}"


def _binding(tenant: str, purpose: str) -> bytes:
    """A value that is copied to another row, or to another tenant's, does not open there."""
    return payloads.encode(["waypost-sealed-v1", tenant, purpose])
