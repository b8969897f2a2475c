"""Loads the JOSE library on first use, off the loop."""

import asyncio
import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from waypost_broker.jwts.jose import Jose

_loaded: list[Any] = []


async def load_jose() -> "type[Jose]":
    if not _loaded:
        _loaded.append(await asyncio.to_thread(importlib.import_module, f"{__package__}.jose"))
    kind: type[Jose] = _loaded[0].Jose
    return kind
