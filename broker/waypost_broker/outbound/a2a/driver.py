"""Does the tasks of agents that are A2A servers, and passes their cancellation on."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Sequence

from a2a.types import a2a_pb2 as a2a

from waypost.errors import WaypostError
from waypost_broker.background import Background
from waypost_broker.lazy import load
from waypost_broker.logs import log
from waypost_broker.net.http import HttpClient
from waypost_broker.outbound.a2a import requests
from waypost_broker.outbound.a2a.callbacks import Callbacks
from waypost_broker.outbound.a2a.connection import Connection, connect
from waypost_broker.outbound.a2a.interfaces import GRPC
from waypost_broker.outbound.a2a.place import store_ended, stored_place
from waypost_broker.outbound.a2a.relay import Relay
from waypost_broker.outbound.a2a.share import Share
from waypost_broker.outbound.attempt import Attempt
from waypost_broker.outbound.http_agents import HttpDriver
from waypost_broker.outbound.target import CallFailed, Target
from waypost_broker.store.store import Store

_CANCEL_TRIES = 5
_CANCELS_AT_ONCE = 16


class A2aDriver:
    def __init__(
        self, client: HttpClient, store: Store, callbacks: Callbacks, background: Background
    ) -> None:
        self._client = client
        self._store = store
        self._callbacks = callbacks
        self._background = background
        self._cancels: dict[tuple[str, str], asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(_CANCELS_AT_ONCE)
        )
        self._shares: dict[tuple[str, str], Share] = defaultdict(Share)

    async def is_alive(self, target: Target, seconds: float) -> bool:
        if target.agent.binding == GRPC:
            return bool(await (await load("outbound.a2a.grpc_binding")).accepts_connections(target, seconds))
        return await HttpDriver(self._client).is_alive(target, seconds)

    async def work(self, attempt: Attempt) -> None:
        target, task_id = attempt.target, attempt.delivery.task_id
        card = a2a.AgentCard.FromString(target.agent.card)
        calls_back = card.capabilities.push_notifications and not card.capabilities.streaming

        def abandon(remote_id: str) -> None:
            self._background.spawn(self._cancel(target, task_id, remote_id))

        server = await self._connect(target, card, requests.extensions(attempt.delivery, card), attempt)
        async with contextlib.aclosing(server):
            with self._callbacks.expect(task_id) if calls_back else contextlib.nullcontext() as callback:
                await Relay(self._store, attempt, server, callback, abandon).run()

    async def abandon(self, target: Target, task_id: str) -> None:
        place = await stored_place(self._store, target.agent.tenant, task_id)
        if place.remote_task_id and not place.ended:
            await self._cancel(target, task_id, place.remote_task_id)
            await store_ended(self._store, target.agent.tenant, task_id, place)

    async def _connect(
        self,
        target: Target,
        card: a2a.AgentCard,
        extensions: Sequence[str] = (),
        attempt: Attempt | None = None,
    ) -> Connection:
        share = self._shares[target.agent.tenant, target.agent.agent_type]
        return await connect(self._client, target, card, share, extensions, attempt)

    async def _cancel(self, target: Target, task_id: str, remote_id: str) -> None:
        agent, cause = target.agent, ""
        for tries in range(_CANCEL_TRIES):
            await asyncio.sleep(min(target.config.tasks.retry_delay_seconds * (2**tries - 1), 60))
            try:
                async with self._cancels[agent.tenant, agent.agent_type]:
                    server = await self._connect(target, a2a.AgentCard.FromString(agent.card))
                    async with contextlib.aclosing(server):
                        await server.cancel(remote_id)
                return
            except (CallFailed, WaypostError) as error:
                cause = target.redacted(str(error))[:500]
                if not isinstance(error, CallFailed) or error.permanent:
                    break
        log.info("remote_cancel_failed", agent_type=agent.agent_type, task_id=task_id, cause=cause)
