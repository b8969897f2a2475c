"""A worker's side: it is a node like any other, with shared ports and a supervisor to answer to."""

import asyncio
import contextlib
import os
import signal
import socket
from collections.abc import AsyncIterator
from typing import NamedTuple

from waypost.errors import Unavailable, WaypostError
from waypost_broker import metrics
from waypost_broker.workers.channel import Channel

_SCRAPE_SECONDS = 5


class Ports(NamedTuple):
    host: str
    """As it is written in an address."""
    listener: socket.socket
    """HTTP's. gRPC cannot be given a socket, so each worker binds its ports again with SO_REUSEPORT."""


class Worker:
    def __init__(self, ports: Ports, channel: Channel) -> None:
        self.ports = ports
        self._channel = channel
        self._scraping = asyncio.Lock()
        self._scrapes = 0
        self._totals: asyncio.Future[bytes] | None = None

    def announce(self, addresses: dict[str, str]) -> None:
        self._channel.send("ready", addresses)

    async def metrics(self) -> bytes:
        """Those of all workers, in Prometheus's text format."""
        try:
            async with asyncio.timeout(_SCRAPE_SECONDS), self._scraping:
                self._scrapes += 1
                self._totals = asyncio.get_running_loop().create_future()
                self._channel.send("scrape", self._scrapes)
                return await self._totals
        except TimeoutError:
            raise Unavailable("The workers' supervisor does not answer.") from None

    async def obey(self) -> None:
        async for kind, content in self._channel.messages():
            if kind == "ping":
                self._channel.send("pong")
            elif kind == "measure":
                self.report_metrics()
            # The late answer to an earlier scrape could be lower than one that has been given since.
            elif content[0] == self._scrapes and self._totals and not self._totals.done():
                self._totals.set_result(content[1])
        # The supervisor was killed.
        os.kill(os.getpid(), signal.SIGTERM)

    def report_metrics(self) -> None:
        self._channel.send("measured", list(metrics.REGISTRY.collect()))


@contextlib.asynccontextmanager
async def supervised(ports: Ports, end: socket.socket) -> AsyncIterator[Worker]:
    """A refusal goes to the supervisor, which reports it once for all workers."""
    channel = await Channel.open(end)
    worker = Worker(ports, channel)
    obeying = asyncio.create_task(worker.obey())
    try:
        yield worker
    except WaypostError as refusal:
        channel.send("failed", refusal)
        raise
    finally:
        worker.report_metrics()
        with contextlib.suppress(ConnectionError):
            await channel.flush()
        obeying.cancel()
