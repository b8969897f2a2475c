"""Messages between a worker and its supervisor, over a socket pair that only they hold."""

import asyncio
import pickle
import socket
from collections.abc import AsyncIterator
from typing import Any, Literal, Self

Kind = Literal["ready", "failed", "scrape", "totals", "measure", "measured", "ping", "pong"]
"""A worker says `ready` or `failed` once. Each of the other pairs is a question and its answer."""


class Channel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    @classmethod
    async def open(cls, end: socket.socket) -> Self:
        return cls(*await asyncio.open_connection(sock=end))

    def send(self, kind: Kind, content: Any = None) -> None:
        if not self._writer.is_closing():
            data = pickle.dumps((kind, content))
            self._writer.write(len(data).to_bytes(4) + data)

    async def messages(self) -> AsyncIterator[tuple[Kind, Any]]:
        """They end when the other process has."""
        try:
            while True:
                size = int.from_bytes(await self._reader.readexactly(4))
                yield pickle.loads(await self._reader.readexactly(size))
        except (asyncio.IncompleteReadError, ConnectionError):
            self._writer.close()

    async def flush(self) -> None:
        if not self._writer.is_closing():
            self._writer.transport.set_write_buffer_limits(0)
            await self._writer.drain()
