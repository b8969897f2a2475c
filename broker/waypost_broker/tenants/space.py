"""Holds each tenant's stored artifacts to its quota of bytes."""

import functools
from collections.abc import Callable

from waypost_broker.gate.admission import exceeded
from waypost_broker.gate.tenancy import find_tenant
from waypost_broker.store.store import Store
from waypost_broker.tenants.holdings import Holding

_RETRY_SECONDS = 60
"""Only a deletion or an expiry makes room."""

Settle = Callable[[BaseException | None], None]


class Space:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._holdings: dict[str, Holding] = {}

    async def check(self, name: str, size: int) -> None:
        """Refuse content before it has arrived. Nothing is set aside on its sender's word."""
        tenant = await find_tenant(self._store, name)
        if tenant.artifact_bytes and not await self._holding(name).has_room(tenant.artifact_bytes, size):
            raise exceeded(tenant, "artifact_bytes", _RETRY_SECONDS)

    async def take(self, name: str, size: int) -> Settle:
        """Call the result with the error that kept the content from being stored, or with None."""
        tenant = await find_tenant(self._store, name)
        if not tenant.artifact_bytes:
            return lambda _: None
        if not await self._holding(name).take(tenant.artifact_bytes, size):
            raise exceeded(tenant, "artifact_bytes", _RETRY_SECONDS)
        return functools.partial(self._holding(name).settle, amount=size)

    def _holding(self, name: str) -> Holding:
        if name not in self._holdings:
            self._holdings[name] = Holding(self._store, "artifact_bytes", name)
        return self._holdings[name]
