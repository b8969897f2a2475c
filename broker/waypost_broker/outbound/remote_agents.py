"""Keeps a stand-in worker for each agent that has an endpoint, as registrations come and go."""

import functools
from collections import defaultdict
from collections.abc import Sequence

from waypost_broker.artifacts.inlining import Inliner
from waypost_broker.background import Background
from waypost_broker.config import Config
from waypost_broker.dispatch.dispatcher import Dispatcher
from waypost_broker.dispatch.reports import TaskReports
from waypost_broker.gate.tenancy import find_tenant
from waypost_broker.jwts.issuer import Issuer
from waypost_broker.lazy import load
from waypost_broker.net.loading import LazyHttpClient
from waypost_broker.outbound.a2a.callbacks import Callbacks
from waypost_broker.outbound.attempt import Attempt
from waypost_broker.outbound.stand_in import Driver, StandIn
from waypost_broker.outbound.target import Target
from waypost_broker.secrets.keyring import Keyring
from waypost_broker.store.patience import patiently
from waypost_broker.store.rows import AgentRow, Event, TenantRow
from waypost_broker.store.store import Store
from waypost_broker.tasks.ledger import Ledger
from waypost_broker.tasks.machine import Step


class RemoteAgents:
    def __init__(
        self,
        store: Store,
        ledger: Ledger,
        dispatcher: Dispatcher,
        reports: TaskReports,
        http: LazyHttpClient,
        callbacks: Callbacks,
        inliner: Inliner,
        keyring: Keyring,
        issuer: Issuer,
        config: Config,
    ) -> None:
        self._store = store
        self._dispatcher = dispatcher
        self._http = http
        self._callbacks = callbacks
        self._keyring = keyring
        self._config = config
        self._new_attempt = functools.partial(Attempt, store, reports, inliner, issuer)
        self._background = Background()
        self._stand_ins: dict[tuple[str, str], StandIn] = {}
        self._drivers: dict[str, Driver] = {}
        store.on_commit.append(self._notice)
        store.on_news.append(self._notice)
        ledger.on_step.append(self._observe)

    async def start(self) -> None:
        await self._adopt_all(None)
        if any(stand_in.target.agent.card for stand_in in self._stand_ins.values()):
            self._background.spawn(patiently(self._resume_cancels))

    async def close(self) -> None:
        for stand_in in self._stand_ins.values():
            stand_in.retire()
        await self._background.close(self._config.server.shutdown_seconds)
        for stand_in in self._stand_ins.values():
            self._dispatcher.detach(stand_in.worker, crashed=False)

    def is_failing(self, agent: AgentRow) -> bool:
        stand_in = self._stand_ins.get((agent.tenant, agent.agent_type))
        return bool(stand_in and stand_in.target.agent.endpoint == agent.endpoint and not stand_in.active)

    async def _resume_cancels(self) -> None:
        """A node may have stopped before it had told the servers of the last tasks that it ended."""
        abandoned = defaultdict(list)
        for tenant, agent_type, task_id in await self._store.fetch("lately_abandoned_tasks"):
            abandoned[tenant, agent_type].append(task_id)
        for key, task_ids in abandoned.items():
            if (stand_in := self._stand_ins.get(key)) and stand_in.target.agent.card:
                self._background.spawn(stand_in.abandon_again(task_ids))

    async def _driver(self, agent: AgentRow) -> Driver:
        name = "a2a.driver" if agent.card else "http_agents"
        client, module = await self._http.get(), await load(f"outbound.{name}")
        if name not in self._drivers:
            self._drivers[name] = (
                module.A2aDriver(client, self._store, self._callbacks, self._background)
                if agent.card
                else module.HttpDriver(client)
            )
        return self._drivers[name]

    def _observe(self, step: Step) -> None:
        if stand_in := self._stand_ins.get((step.task.tenant, step.task.agent_type)):
            stand_in.observe(step)

    def _notice(self, events: Sequence[Event]) -> None:
        for event in events:
            if event.subject.startswith("agent/"):
                self._background.spawn(self._refresh(event.tenant, event.subject.removeprefix("agent/")))
            elif event.subject == f"tenant/{event.tenant}":
                self._background.spawn(patiently(functools.partial(self._adopt_all, event.tenant)))

    async def _refresh(self, tenant: str, agent_type: str) -> None:
        if agent := await patiently(lambda: self._store.cached(AgentRow, tenant, agent_type)):
            self._adopt(agent, await patiently(lambda: find_tenant(self._store, tenant)))

    async def _adopt_all(self, tenant: str | None) -> None:
        for agent in await self._store.rows(AgentRow, "http_agents", tenant=tenant):
            self._adopt(agent, await find_tenant(self._store, agent.tenant))

    def _adopt(self, agent: AgentRow, tenant: TenantRow) -> None:
        key = (agent.tenant, agent.agent_type)
        if key not in self._stand_ins and agent.endpoint:
            self._stand_ins[key] = StandIn(
                Target(agent, tenant, self._config, self._keyring),
                self._dispatcher,
                self._background,
                self._driver,
                self._new_attempt,
            )
        if stand_in := self._stand_ins.get(key):
            stand_in.point_at(agent, tenant)
