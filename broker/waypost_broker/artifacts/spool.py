"""Content on its way to the store: in a local file, or in memory if it came whole."""

import asyncio
import contextlib
import hashlib
import os
import tempfile
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

_WRITE_BYTES = 2**20


@dataclass(frozen=True, slots=True)
class Content:
    sha256: str
    size: int
    source: bytes | Path

    @classmethod
    def of(cls, data: bytes) -> "Content":
        return cls(hashlib.sha256(data).hexdigest(), len(data), data)

    def read(self, offset: int, length: int) -> bytes:
        if isinstance(self.source, bytes):
            return self.source[offset : offset + length]
        return read_range(self.source, offset, length)


def read_range(path: Path, offset: int, length: int) -> bytes:
    with path.open("rb") as file:
        return os.pread(file.fileno(), length, offset)


class Spool:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def new_file(self) -> IO[bytes]:
        """It is removed when it is closed."""
        for folder in (self._folder.parent, self._folder):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        return tempfile.NamedTemporaryFile(dir=self._folder)

    @contextlib.asynccontextmanager
    async def receive(self, pieces: AsyncIterator[bytes]) -> AsyncIterator[Content]:
        digest, waiting = hashlib.sha256(), bytearray()

        def write() -> None:
            digest.update(waiting)
            file.write(waiting)
            file.flush()

        file = await asyncio.to_thread(self.new_file)
        try:
            async for piece in pieces:
                waiting += piece
                if len(waiting) >= _WRITE_BYTES:
                    await asyncio.to_thread(write)
                    waiting.clear()
            await asyncio.to_thread(write)
            yield Content(digest.hexdigest(), file.tell(), Path(file.name))
        finally:
            # Freeing a large file takes a while.
            await asyncio.shield(asyncio.to_thread(file.close))

    def remove_abandoned(self, seconds: float) -> None:
        """What a crash left. Another node's upload may be here too, and keeps its file fresh."""
        for path in self._folder.glob("*"):
            with contextlib.suppress(FileNotFoundError):
                if path.stat().st_mtime < time.time() - seconds:
                    path.unlink()
