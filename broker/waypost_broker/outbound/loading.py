"""Loads what is slow to import on first use, off the loop. Many brokers never call an agent."""

import asyncio
import importlib
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType
from typing import TYPE_CHECKING

from waypost.keys import PrivateKey

if TYPE_CHECKING:
    from waypost_broker.outbound.http import HttpClient

# Two threads in one cycle of imports would see each other's half-made modules.
_importer = ThreadPoolExecutor(1, "import")
_loaded: dict[str, ModuleType] = {}


async def load(name: str) -> ModuleType:
    """A module of this package, or with a dot in front one of the package above."""
    if name not in _loaded:
        loop = asyncio.get_running_loop()
        _loaded[name] = await loop.run_in_executor(
            _importer, importlib.import_module, f".{name}", __package__
        )
    return _loaded[name]


class LazyHttpClient:
    def __init__(self, key: PrivateKey) -> None:
        self._key = key
        self._client: HttpClient | None = None

    async def get(self) -> "HttpClient":
        module = await load("http")
        self._client = self._client or module.HttpClient(self._key)
        return self._client

    async def close(self) -> None:
        if self._client:
            await self._client.close()
