"""Reads server-sent events, none of which may be larger than a limit."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable


class EventTooLarge(Exception):
    pass


async def read_events(pieces: AsyncIterable[bytes], max_bytes: int) -> AsyncGenerator[bytes, None]:
    """The data of each event. Comments count towards the next one's size, so that they cannot be endless."""
    line, data = bytearray(), bytearray()
    size, after_cr = 0, False
    async for piece in pieces:
        for part in piece.removeprefix(b"\n" if after_cr else b"").splitlines(keepends=True):
            if (size := size + len(part)) > max_bytes:
                raise EventTooLarge
            line += part
            if not part.endswith((b"\r", b"\n")):
                continue
            if line.startswith(b"data:"):
                data += line[5:].rstrip(b"\r\n") + b"\n"
            elif line[0] in b"\r\n":
                if data.strip():
                    size = 0
                    yield bytes(data)
                data.clear()
            line.clear()
        after_cr = piece.endswith(b"\r")
        await asyncio.sleep(0)
