"""The workers of one connection."""

import functools
from collections.abc import Callable

from waypost.errors import PermissionDenied
from waypost.v1.session_pb2 import Delivery, WorkerUpdate
from waypost_broker.agents.presence import AgentPresence
from waypost_broker.agents.registry import find_agent
from waypost_broker.dispatch.dispatcher import Dispatcher, Worker
from waypost_broker.gate import grants
from waypost_broker.gate.call import Caller
from waypost_broker.jwts.issuer import Holder, Issuer, needs_token
from waypost_broker.store.store import Store


class Crew:
    def __init__(
        self,
        store: Store,
        dispatcher: Dispatcher,
        presence: AgentPresence,
        issuer: Issuer,
        deliver: Callable[[Delivery], None],
        recall: Callable[[str, int], None],
    ) -> None:
        self._store = store
        self._dispatcher = dispatcher
        self._presence = presence
        self._issuer = issuer
        self._deliver = deliver
        self._recall = recall
        self._workers: dict[str, Worker] = {}

    async def update(self, caller: Caller, update: WorkerUpdate) -> None:
        if not (worker := self._workers.get(update.agent_type)):
            if caller.task_id:
                raise PermissionDenied("A task's token cannot take other tasks.")
            if caller.viewer not in (None, update.agent_type):
                raise PermissionDenied(f"{caller.name} may not take the tasks of another agent.")
            if (await find_agent(self._store, caller.tenant, update.agent_type)).is_flow:
                raise PermissionDenied(f"{update.agent_type} is a flow, which takes no workers.")
            await self._issuer.load()
            deliver = functools.partial(self._hand_over, caller)
            worker = self._dispatcher.attach(caller.tenant, update.agent_type, deliver, self._recall)
            self._workers[update.agent_type] = worker
            self._presence.count(caller.tenant, update.agent_type, 1)
        if update.drain:
            self._dispatcher.drain(worker)
        self._dispatcher.grant(worker, update.credit)

    def _hand_over(self, caller: Caller, delivery: Delivery) -> None:
        if needs_token(delivery):
            delivery.scopes[:] = scopes = grants.common(tuple(delivery.scopes), caller.scopes)
            holder = Holder(caller.tenant, scopes, caller.credential_id)
            delivery.task_token = self._issuer.task_token(delivery, holder).token
        self._deliver(delivery)

    def is_busy(self) -> bool:
        return any(worker.attempts for worker in self._workers.values())

    def drain(self) -> None:
        for worker in self._workers.values():
            self._dispatcher.drain(worker)

    def dismiss(self, crashed: bool) -> None:
        while self._workers:
            _, worker = self._workers.popitem()
            self._dispatcher.detach(worker, crashed)
            self._presence.count(worker.queue.tenant, worker.queue.agent_type, -1)
