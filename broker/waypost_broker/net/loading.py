"""Makes the HTTP client on first use. Many brokers never call an agent."""

from typing import TYPE_CHECKING

from waypost.keys import PrivateKey
from waypost_broker.lazy import load

if TYPE_CHECKING:
    from waypost_broker.net.http import HttpClient


class LazyHttpClient:
    def __init__(self, key: PrivateKey) -> None:
        self._key = key
        self._client: HttpClient | None = None

    async def get(self) -> "HttpClient":
        module = await load("net.http")
        self._client = self._client or module.HttpClient(self._key)
        return self._client

    async def close(self) -> None:
        if self._client:
            await self._client.close()
