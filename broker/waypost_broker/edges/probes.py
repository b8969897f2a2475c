"""What a node says of its readiness and its metrics."""

import asyncio
import contextlib

from prometheus_client import generate_latest

from waypost_broker import metrics
from waypost_broker.edges.grpc.server import GrpcServer
from waypost_broker.gate.tethers import Tethers
from waypost_broker.store.store import Store
from waypost_broker.workers.worker import Worker


class NodeProbes:
    def __init__(
        self, store: Store, tethers: Tethers, grpc_server: GrpcServer, worker: Worker | None
    ) -> None:
        self._worker = worker
        self._store = store
        self._draining = tethers.draining
        self._grpc_server = grpc_server

    async def is_ready(self) -> bool:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(2):
                return await self._store.follower.is_in_touch() and not self._draining.is_set()
        return False

    async def update_grpc_health(self) -> None:
        await self._grpc_server.set_ready(await self.is_ready())

    async def metrics(self) -> bytes:
        return await self._worker.metrics() if self._worker else generate_latest(metrics.REGISTRY)
