"""The worker of every tool: takes its calls' deliveries, checks them once more, and sends them."""

import asyncio
import contextlib
import functools
from collections.abc import Sequence

import msgspec

from waypost._secrets import find_secrets
from waypost._tracing import headers_of
from waypost.errors import (
    OutcomeUnknown,
    TooLarge,
    ToolUnavailable,
    Unavailable,
    WaypostError,
)
from waypost.v1.messages_pb2 import ROLE_AGENT, Message, Part
from waypost.v1.session_pb2 import Delivery
from waypost_broker import payloads
from waypost_broker.background import Background
from waypost_broker.cache import BoundedCache
from waypost_broker.config import Config
from waypost_broker.dispatch.content import lone_data
from waypost_broker.dispatch.dispatcher import Dispatcher, Worker
from waypost_broker.logs import log
from waypost_broker.store.patience import patiently
from waypost_broker.store.rows import Event, TaskRow
from waypost_broker.store.store import Store
from waypost_broker.tasks.joint import Joint
from waypost_broker.tasks.ledger import Ledger
from waypost_broker.tasks.machine import TOOL, Step
from waypost_broker.tools import verdicts
from waypost_broker.tools.catalogue import Tool
from waypost_broker.tools.clearance import Clearance
from waypost_broker.tools.links import Links, asker_of
from waypost_broker.tools.policy import MADE_UP
from waypost_broker.tools.upstream import Json, Upstreams
from waypost_broker.tools.verdicts import Verdict, Verdicts

_RESULT_BYTES = 2**23


class Options(msgspec.Struct, omit_defaults=True):
    """The metadata of a call's task."""

    mcp_meta: Json = {}
    record_progress: bool = False


_read_options = msgspec.json.Decoder(Options).decode


class Sender:
    def __init__(
        self,
        store: Store,
        ledger: Ledger,
        dispatcher: Dispatcher,
        clearance: Clearance,
        links: Links,
        upstreams: Upstreams,
        judge: Verdicts,
        config: Config,
    ) -> None:
        self._store = store
        self._ledger = ledger
        self._dispatcher = dispatcher
        self._clearance = clearance
        self._links = links
        self._upstreams = upstreams
        self._judge = judge
        self._config = config
        self._background = Background()
        self._workers: dict[tuple[str, str], Worker] = {}
        self._stoppable: dict[str, asyncio.Task[None]] = {}
        self._is_closing = False
        self.results: BoundedCache[str, bytes] = BoundedCache(_RESULT_BYTES)
        """Of calls that completed just now, which spares their callers a read."""
        store.on_commit.append(self._notice)
        store.on_news.append(self._notice)

    async def start(self) -> None:
        for tenant, agent_type, _ in await self._store.fetch("task_backlog"):
            if agent_type.startswith(TOOL):
                self._serve(tenant, agent_type)

    async def close(self) -> None:
        self._is_closing = True
        for worker in self._workers.values():
            self._dispatcher.drain(worker)
        await self._background.close(self._config.server.shutdown_seconds)
        for worker in self._workers.values():
            self._dispatcher.detach(worker, crashed=False)
        await self._upstreams.close()

    def _notice(self, events: Sequence[Event]) -> None:
        for event in events:
            if event.kind == "submitted" and event.agent_type.startswith(TOOL):
                self._serve(event.tenant, event.agent_type)

    def _serve(self, tenant: str, receiver: str) -> None:
        if (tenant, receiver) not in self._workers and not self._is_closing:
            deliver = functools.partial(self._deliver, tenant)
            worker = self._workers[tenant, receiver] = self._dispatcher.attach(
                tenant, receiver, deliver, self._recall
            )
            self._dispatcher.grant(worker, self._config.tools.concurrency)

    def _deliver(self, tenant: str, delivery: Delivery) -> None:
        def make_room(_: object) -> None:
            if not self._is_closing:
                self._dispatcher.grant(self._workers[tenant, delivery.agent_type], 1)

        self._background.spawn(self._attempt(tenant, delivery)).add_done_callback(make_room)

    def _recall(self, task_id: str, attempt: int) -> None:
        if work := self._stoppable.get(task_id):
            work.cancel()

    async def _attempt(self, tenant: str, delivery: Delivery) -> None:
        try:
            verdict = await self._send(tenant, delivery)
        except WaypostError as refusal:
            verdict = verdicts.of_refusal(refusal)
        except Exception:
            log.exception("tool_call_failed", task_id=delivery.task_id, trace_id=delivery.trace_id)
            verdict = verdicts.of_refusal(OutcomeUnknown("The broker failed. Its log has the cause."))

        async def decide(joint: Joint) -> None:
            await self._judge.apply(joint, delivery.attempt, verdict)
            if joint.first.content and joint.first.task.state == "completed":
                joint.on_outcome.append(remember)

        def remember(error: BaseException | None) -> None:
            if not error:
                self.results.put(delivery.task_id, verdict.result, 200 + len(verdict.result))

        await patiently(lambda: self._ledger.advance_jointly_as_broker(tenant, delivery.task_id, decide))

    async def _send(self, tenant: str, delivery: Delivery) -> Verdict:
        refusals: list[WaypostError] = []

        async def is_still_clear() -> bool:
            try:
                await patiently(lambda: self._clearance.check(tenant, delivery, fresh=True))
            except WaypostError as refusal:
                refusals.append(refusal)
            return not refusals

        task, tool = await patiently(lambda: self._clearance.check(tenant, delivery, fresh=False))
        key = task.task_id if task.business_key.startswith(MADE_UP) else task.business_key or task.task_id
        asker = asker_of(task)
        link = await patiently(
            lambda: self._links.for_request(tool.server, tool.receiver, asker, tool.seconds, key)
        )
        options = _read_options(task.metadata or b"{}")
        params = _params(tool, delivery, options)
        if trace := headers_of(delivery):
            link = link._replace(headers={**link.headers, **trace})
            params["_meta"] = params.get("_meta", {}) | trace
        notify = functools.partial(self._record_progress, task) if options.record_progress else None
        if task.business_key:
            # It is heard out once sent, since hanging up would only leave its outcome unknown.
            link = link._replace(clearance=is_still_clear)
        elif work := asyncio.current_task():
            self._stoppable[task.task_id] = work
        try:
            result = await self._upstreams.request(link, "tools/call", params, notify)
        except ToolUnavailable as error:
            raise (*refusals, error)[0] from None
        finally:
            self._stoppable.pop(task.task_id, None)
        return verdicts.of_result(result, tool.policy.written.allow_secrets)

    async def _record_progress(self, task: TaskRow, notification: Json) -> None:
        data = payloads.encode(notification)

        async def decide(step: Step) -> None:
            if step.holds(task.attempt):
                step.actor = task.agent_type
                step.progress(Message(role=ROLE_AGENT, parts=[Part(data=data)]))
                step.check_room(self._config.limits)

        if all(found.path[-1:] == ("progressToken",) for found in find_secrets(notification, data)):
            with contextlib.suppress(TooLarge, Unavailable):
                await self._ledger.advance_as_broker(task.tenant, task.task_id, decide)


def _params(tool: Tool, delivery: Delivery, options: Options) -> Json:
    params: Json = {"name": tool.own_name, "arguments": payloads.decode_exactly(delivery.input)}
    if options.mcp_meta:
        params["_meta"] = options.mcp_meta
    if len(delivery.messages) >= 2:
        *_, question, answer = delivery.messages
        params["inputResponses"] = msgspec.json.decode(lone_data(answer.parts) or b"{}")
        if (state := msgspec.json.decode(question.metadata).get("request_state")) is not None:
            params["requestState"] = state
    return params
