"""For work that has no caller to try again."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from waypost.errors import Unavailable

T = TypeVar("T")

_RETRY_SECONDS = 0.5


async def patiently(use_store: Callable[[], Awaitable[T]]) -> T:
    """Waits out a database that is away. The node's shutdown ends the wait."""
    while True:
        try:
            return await use_store()
        except Unavailable:
            await asyncio.sleep(_RETRY_SECONDS)
