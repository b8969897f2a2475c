"""A loopback HTTP server that answers with whatever bytes a test gives it."""

import asyncio
import contextlib
from typing import NamedTuple

HANG = None


class Request(NamedTuple):
    method: str
    path: str
    headers: dict[str, str]
    body: bytes


def reply(status=200, body=b"{}", *headers):
    lines = (f"HTTP/1.1 {status} Status", f"Content-Length: {len(body)}", "Connection: close", *headers)
    return "\r\n".join(lines).encode() + b"\r\n\r\n" + body


class Endpoint:
    """`replies` are used in turn, and the last one from then on."""

    def __init__(self):
        self.replies = [reply()]
        self.health = reply()
        self.requests = []
        self.probes = self.hanging = 0
        self._serving = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/work?mode=a%20b"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for writer in self._serving:
            writer.transport.abort()

    async def _serve(self, reader, writer):
        self._serving.add(writer)
        with contextlib.closing(writer), contextlib.suppress(ConnectionError, asyncio.IncompleteReadError):
            start, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
            method, path, _ = start.split()
            headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
            body = await reader.readexactly(int(headers.get("content-length", 0)))
            if path == "/health":
                self.probes += 1
                answer = self.health
            else:
                self.requests.append(Request(method, path, headers, body))
                answer = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
            await self._answer(answer, reader, writer)

    async def _answer(self, answer, reader, writer):
        if answer is HANG:
            self.hanging += 1
            try:
                await reader.read()
            finally:
                self.hanging -= 1
        else:
            writer.write(answer)
            await writer.drain()
