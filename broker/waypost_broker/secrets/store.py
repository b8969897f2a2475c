"""The broker's own use of secrets."""

from waypost.errors import NotFound
from waypost_broker import checks
from waypost_broker.secrets import purposes
from waypost_broker.secrets.keyring import Keyring
from waypost_broker.store.rows import SecretRow
from waypost_broker.store.store import Store


def present(secret: SecretRow | None, name: str) -> SecretRow:
    if not (secret and secret.sealed):
        raise NotFound(f"There is no secret {checks.quoted(name)}.")
    return secret


class Secrets:
    def __init__(self, store: Store, keyring: Keyring) -> None:
        self._store = store
        self._keyring = keyring

    async def value(self, tenant: str, name: str) -> str:
        """Checks no grant and records nothing. Raises NotFound or MasterKeyUnavailable."""
        return self.open(present(await self._store.cached(SecretRow, tenant, name), name))

    def open(self, secret: SecretRow) -> str:
        return self._keyring.open(secret.tenant, purposes.of_secret(secret), secret.sealed)
