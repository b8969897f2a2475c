"""Stands in as the worker for each agent that is a plain HTTP endpoint, and probes its health."""

import asyncio
import importlib
from collections.abc import Sequence
from typing import TYPE_CHECKING
from urllib.parse import urljoin

import structlog

from waypost.errors import Unavailable, WaypostError
from waypost.keys import PrivateKey
from waypost.v1.session_pb2 import Delivery
from waypost.v1.tasks_pb2 import Completion, Failure, ReportTaskRequest
from waypost_broker.agents.registry import DEFAULT_TIMEOUT_SECONDS
from waypost_broker.background import Background
from waypost_broker.config import Config
from waypost_broker.gate.call import Arrival, Call, Caller
from waypost_broker.store.rows import AgentRow, Event
from waypost_broker.store.store import Store
from waypost_broker.tasks.dispatcher import Dispatcher
from waypost_broker.tasks.reports import TaskReports

if TYPE_CHECKING:
    from waypost_broker.outbound.http import HttpClient

log = structlog.get_logger()

_PROBE_TIMEOUT_SECONDS = 5
_WORTH_RETRYING = (408, 425, 429)


class HttpAgents:
    def __init__(
        self, store: Store, dispatcher: Dispatcher, reports: TaskReports, key: PrivateKey, config: Config
    ) -> None:
        self.store = store
        self.dispatcher = dispatcher
        self.reports = reports
        self.config = config
        self.background = Background()
        self._key = key
        self._client: HttpClient | None = None
        self._endpoints: dict[tuple[str, str], _Endpoint] = {}
        store.on_commit.append(self._notice)
        store.on_news.append(self._notice)

    async def start(self) -> None:
        for agent in await self.store.rows(AgentRow, "http_agents"):
            self._adopt(agent)

    async def close(self) -> None:
        for endpoint in self._endpoints.values():
            endpoint.retire()
        await self.background.close(self.config.server.shutdown_seconds)
        for endpoint in self._endpoints.values():
            self.dispatcher.detach(endpoint.worker, crashed=False)
        if self._client:
            await self._client.close()

    def is_failing(self, agent: AgentRow) -> bool:
        endpoint = self._endpoints.get((agent.tenant, agent.agent_type))
        return bool(endpoint and endpoint.agent.endpoint == agent.endpoint and not endpoint.active)

    async def client(self) -> "HttpClient":
        if self._client is None:
            # Slow to import, and many brokers have no HTTP agent.
            module = await asyncio.to_thread(importlib.import_module, "waypost_broker.outbound.http")
            self._client = self._client or module.HttpClient(self._key)
        return self._client

    def _notice(self, events: Sequence[Event]) -> None:
        for event in events:
            if event.subject.startswith("agent/"):
                self.background.spawn(self._refresh(event.tenant, event.subject.removeprefix("agent/")))

    async def _refresh(self, tenant: str, agent_type: str) -> None:
        while True:
            try:
                if agent := await self.store.cached(AgentRow, tenant, agent_type):
                    self._adopt(agent)
                return
            except Unavailable:
                await asyncio.sleep(1)

    def _adopt(self, agent: AgentRow) -> None:
        key = (agent.tenant, agent.agent_type)
        if key not in self._endpoints and agent.endpoint:
            self._endpoints[key] = _Endpoint(self, agent)
        if (endpoint := self._endpoints.get(key)) and agent.revision >= endpoint.agent.revision:
            endpoint.point_at(agent)


class _Endpoint:
    def __init__(self, agents: HttpAgents, agent: AgentRow) -> None:
        self.agent = agent
        self.active = False
        self.worker = agents.dispatcher.attach(agent.tenant, agent.agent_type, self._deliver, self._recall)
        self._agents = agents
        self._settings = agents.config.http_agents
        self._calls: dict[tuple[str, int], asyncio.Task[None]] = {}
        self._probing: asyncio.Task[None] | None = None

    def point_at(self, agent: AgentRow) -> None:
        moved = agent.endpoint != self.agent.endpoint or not self._probing
        self.agent = agent
        if moved:
            self.retire()
            if agent.endpoint:
                self._activate()
                self._probing = self._agents.background.spawn(self._probe())

    def retire(self) -> None:
        self._deactivate()
        if self._probing:
            self._probing.cancel()

    def _activate(self) -> None:
        self.active = True
        self._agents.dispatcher.grant(self.worker, self._settings.concurrency - len(self._calls))

    def _deactivate(self) -> None:
        self.active = False
        self._agents.dispatcher.drain(self.worker)

    async def _probe(self) -> None:
        client = await self._agents.client()
        from waypost_broker.outbound.http import NoReply

        misses, loop = 0, asyncio.get_running_loop()
        due = loop.time()
        while True:
            due = max(due + self._settings.probe_seconds, loop.time())
            await asyncio.sleep(due - loop.time())
            try:
                status, _ = await client.send(
                    "GET",
                    urljoin(self.agent.endpoint, "/health"),
                    {},
                    b"",
                    allow_private=self._allows_private(),
                    seconds=_PROBE_TIMEOUT_SECONDS,
                    max_bytes=4096,
                )
                misses = 0 if status < 500 else misses + 1
            except NoReply:
                misses += 1
            if (alive := misses < self._settings.probe_misses) != self.active:
                log.info("agent_active" if alive else "agent_inactive", agent_type=self.agent.agent_type)
                self._activate() if alive else self._deactivate()

    def _deliver(self, delivery: Delivery) -> None:
        attempt = (delivery.task_id, delivery.attempt)
        self._calls[attempt] = self._agents.background.spawn(self._work(delivery))
        self._calls[attempt].add_done_callback(lambda _: self._ended(attempt))

    def _recall(self, task_id: str, attempt: int) -> None:
        if call := self._calls.get((task_id, attempt)):
            call.cancel()

    def _ended(self, attempt: tuple[str, int]) -> None:
        del self._calls[attempt]
        if self.active:
            self._agents.dispatcher.grant(self.worker, 1)

    async def _work(self, delivery: Delivery) -> None:
        report = await self._post(delivery)
        report.task_id, report.attempt = delivery.task_id, delivery.attempt
        # A recall must not interrupt the report's commit.
        await asyncio.shield(self._agents.background.spawn(self._report(report, delivery.trace_id)))

    async def _report(self, report: ReportTaskRequest, trace_id: str) -> None:
        caller = Caller(self.agent.tenant, self.agent.agent_type, "agent")
        while True:
            try:
                call = Call(self._agents.store, caller, Arrival("http-agent", trace_id, 0), queued=True)
                await self._agents.reports.report_task(call, report)
            except Unavailable:
                await asyncio.sleep(0.5)
                continue
            except WaypostError as error:
                log.info(
                    "http_agent_reply_refused", task_id=report.task_id, reason=error.reason, trace_id=trace_id
                )
            return

    async def _post(self, delivery: Delivery) -> ReportTaskRequest:
        client = await self._agents.client()
        from waypost_broker.outbound.http import NoReply

        headers = {
            "Content-Type": "application/json",
            "X-Task-ID": delivery.task_id,
            "X-Task-Attempt": str(delivery.attempt),
            "Idempotency-Key": delivery.task_id,
            "X-Context-ID": delivery.context_id,
            "X-Context-Version": str(delivery.context_version or ""),
            "X-Context-Schema-ID": delivery.schema_id,
            "X-Intent-Type": delivery.intent,
            "X-Trace-ID": delivery.trace_id,
        }
        try:
            status, body = await client.send(
                "POST",
                self.agent.endpoint,
                {name: value for name, value in headers.items() if value},
                delivery.input,
                allow_private=self._allows_private(),
                seconds=self.agent.timeout_seconds or DEFAULT_TIMEOUT_SECONDS,
                max_bytes=self._agents.config.limits.document_bytes,
            )
        except NoReply as error:
            return ReportTaskRequest(fail=Failure(message=str(error)))
        if 200 <= status < 300:
            return ReportTaskRequest(complete=Completion(output=body))
        message = f"The endpoint answered {status}. {body[:500].decode(errors='replace')}".strip()
        return ReportTaskRequest(
            fail=Failure(message=message, permanent=status < 500 and status not in _WORTH_RETRYING)
        )

    def _allows_private(self) -> bool:
        return bool(self.agent.private_endpoint) or self._settings.allow_private_endpoints
