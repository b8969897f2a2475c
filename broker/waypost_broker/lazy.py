"""Imports a slow module on first use, off the loop. Many brokers never need A2A, MCP or JWTs."""

import asyncio
import importlib
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType

# Two threads in one cycle of imports would see each other's half-made modules.
_importer = ThreadPoolExecutor(1, "import")
_loaded: dict[str, ModuleType] = {}


async def load(name: str) -> ModuleType:
    """`name` is relative to `waypost_broker`."""
    if name not in _loaded:
        loop = asyncio.get_running_loop()
        _loaded[name] = await loop.run_in_executor(
            _importer, importlib.import_module, f".{name}", __package__
        )
    return _loaded[name]
