"""Encrypted values, and the key that they are under."""

from waypost_broker.store.rows.base import Row


class KeyringRow(Row):
    """The one row that says which master key is current."""

    table = "keyring"
    key_length = 1
    subject_kind = "keyring"

    name: str
    revision: int
    key_id: str
    fingerprint_key: str
    """Sealed under that key."""


class SecretRow(Row):
    table = "secrets"
    subject_kind = "secret"

    tenant: str
    name: str
    revision: int
    version: int
    description: str = ""
    updated_by: str = ""
    updated_at: int = 0
    sealed: str = ""
    """Empty once it is deleted."""

    def weight(self) -> int:
        return 700 + len(self.description) + len(self.sealed)
