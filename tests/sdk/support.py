"""A TCP proxy that misbehaves on request."""

import asyncio
import contextlib

from tests.tasks.support import until

HEARTBEAT_SECONDS = 0.5
MAX_CALLS = 32


class Proxy:
    """Forwards to a local port. While `deaf`, it drops what the broker sends."""

    def __init__(self, port):
        self._port = port
        self._writers = set()
        self.deaf = False
        self.connections = 0

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._forward, "127.0.0.1", 0)
        self.address = f"127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self.cut()
        await until(lambda: not self._writers)

    def cut(self):
        self.deaf = False
        for writer in self._writers:
            writer.transport.abort()

    async def _forward(self, from_client, to_client):
        self.connections += 1
        from_broker, to_broker = await asyncio.open_connection("127.0.0.1", self._port)
        self._writers |= {to_client, to_broker}
        await asyncio.gather(
            self._pump(from_client, to_broker, lambda: False),
            self._pump(from_broker, to_client, lambda: self.deaf),
        )
        self._writers -= {to_client, to_broker}

    async def _pump(self, reader, writer, dropping):
        with contextlib.suppress(ConnectionError):
            while data := await reader.read(65536):
                if not dropping():
                    writer.write(data)
                    await writer.drain()
        writer.transport.abort()
