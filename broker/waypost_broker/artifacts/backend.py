"""What is asked of the place where content is kept."""

from collections.abc import AsyncGenerator
from typing import Protocol

from waypost_broker.artifacts.spool import Content

PIECE_BYTES = 2**20


class Backend(Protocol):
    """Every method raises OSError when it fails, and FileNotFoundError for a name that is not there."""

    puts_again: bool
    """Whether a put costs so little that it is repeated for known content, which mends unseen damage."""

    async def put(self, name: str, content: Content) -> None:
        """Durable on return. A name only ever gets one content, so two puts may overlap."""

    async def has(self, name: str, size: int) -> bool: ...

    def read(self, name: str, start: int, end: int) -> AsyncGenerator[bytes, None]:
        """Pieces of at most PIECE_BYTES."""

    async def delete(self, name: str, size: int) -> None:
        """Also whatever an unfinished put left, and nothing if it is gone."""
