"""The RPCs that start tasks."""

import random
from typing import NamedTuple

from msgspec.structs import replace

from waypost.errors import InvalidRequest, Unavailable
from waypost.v1 import tasks_pb2 as pb
from waypost.v1.messages_pb2 import ROLE_USER, Message
from waypost_broker import checks, clock, metrics, payloads
from waypost_broker.agents import media, skills
from waypost_broker.agents.callers import admit_caller
from waypost_broker.agents.registry import find_agent
from waypost_broker.cache import BoundedCache
from waypost_broker.config import Config
from waypost_broker.contexts import rules
from waypost_broker.contexts.reads import read_context
from waypost_broker.discovery.routing import Router
from waypost_broker.gate.call import Call
from waypost_broker.store.change import Conflict
from waypost_broker.store.rows import AgentRow, ContextRow, TaskRow, WebhookRow
from waypost_broker.store.store import Store
from waypost_broker.tasks import views
from waypost_broker.tasks.content import admit_message, lone_data
from waypost_broker.tasks.dispatcher import Dispatcher
from waypost_broker.tasks.handoff import Handoff, Input
from waypost_broker.tasks.ledger import Ledger
from waypost_broker.tasks.machine import Step
from waypost_broker.tasks.reads import TaskReads
from waypost_broker.webhooks import changes as webhooks

_DAY = 86400

_Request = pb.SubmitTaskRequest | pb.ExecuteContextRequest


class _Cached(NamedTuple):
    task_id: str
    output: bytes
    stored_at: int
    agent_revision: int


class TaskSubmission:
    def __init__(
        self,
        store: Store,
        ledger: Ledger,
        handoff: Handoff,
        dispatcher: Dispatcher,
        reads: TaskReads,
        router: Router,
        config: Config,
    ) -> None:
        self._store = store
        self._ledger = ledger
        self._handoff = handoff
        self._dispatcher = dispatcher
        self._reads = reads
        self._router = router
        self._config = config
        self._outputs: BoundedCache[tuple[str, str, str, int], _Cached] = BoundedCache(
            config.limits.cache_bytes
        )

    async def submit_task(self, call: Call, request: pb.SubmitTaskRequest) -> pb.Task:
        if request.agent_type and (request.query or request.tags):
            raise InvalidRequest("`query` and `tags` choose an agent, so they do not go with `agent_type`.")
        agent = await (
            self._agent(call, request) if request.agent_type else self._router.route(call, request)
        )
        task = self._draft(
            call, request, checks.within(request.deadline_seconds, "deadline_seconds", 30 * _DAY) or _DAY
        )
        task.metadata = payloads.metadata(call, request.metadata, self._config.limits)
        task.skill = request.skill and skills.find(agent, request.skill).skill_id
        task.conversation_id = (
            checks.text(request.conversation_id, "conversation_id", 255) or task.conversation_id
        )
        task.accepted_output_modes = media.admit(request.accepted_output_modes, "accepted_output_modes")
        task.schema_id = request.schema_id and await self._handoff.named_schema(agent, request.schema_id)
        data, message = await self._content(call, request, agent, task)
        webhook = (
            webhooks.admit(request.webhook, call.caller, self._config.webhooks)
            if request.HasField("webhook")
            else None
        )
        while True:
            if request.context_id:
                given = await self._context_input(call, request, agent, task.schema_id)
            else:
                given = await self._handoff.from_data(agent, data or b"null", task.schema_id)
            if response := await self._start(call, task, given, data, message, waits=False, webhook=webhook):
                assert isinstance(response, pb.Task)
                return response

    async def execute_context(
        self, call: Call, request: pb.ExecuteContextRequest
    ) -> pb.ExecuteContextResponse:
        if not request.agent_type:
            raise checks.invalid("agent_type", "(the header X-Agent-Type) is required")
        agent = await self._agent(call, request)
        task = self._draft(
            call, request, checks.within(request.deadline_seconds, "deadline_seconds", 3600) or 60
        )
        while True:
            given = await self._context_input(call, request, agent)
            assert given.context
            if _uses_cache(call, request) and (hit := self._cached(call, agent, given.context)):
                return hit
            if response := await self._start(call, task, given, b"", None, waits=True):
                assert isinstance(response, pb.ExecuteContextResponse)
                return response

    async def finish_execute_context(
        self, call: Call, request: pb.ExecuteContextRequest, started: pb.ExecuteContextResponse
    ) -> pb.ExecuteContextResponse:
        if started.cached:
            return started
        task, output = await self._reads.output(call, started.task_id)
        if _uses_cache(call, request):
            agent = await find_agent(self._store, task.tenant, task.agent_type)
            if agent.updated_at <= task.created_at:
                key = (task.tenant, task.agent_type, task.context_id, task.context_version)
                self._outputs.put(
                    key, _Cached(task.task_id, output, task.updated_at, agent.revision), 500 + len(output)
                )
        return pb.ExecuteContextResponse(
            output=output,
            task_id=task.task_id,
            context_version=task.context_version,
            output_version=task.output_version,
        )

    async def _content(
        self, call: Call, request: pb.SubmitTaskRequest, agent: AgentRow, task: TaskRow
    ) -> tuple[bytes, Message | None]:
        """The input and the message. With no other input, a message's lone data part is the input."""
        limits, message = self._config.limits, request.message if request.HasField("message") else None
        if request.input and request.context_id:
            raise InvalidRequest("A task takes `input` or `context_id`, not both.")
        if not (request.input or request.context_id or message):
            raise InvalidRequest("A task needs an `input`, a `context_id` or a `message`.")
        if not request.context_id and (task.pinned or task.write_output):
            raise checks.invalid("context_id", "is required with `context_version` or `write_output`")
        exempt, data = await self._handoff.exemption(agent, task.schema_id), b""
        if request.input:
            data, value = payloads.parse(request.input, "input", limits)
            payloads.scan(call, data, value, exempt)
        if message:
            holds_input = not (data or request.context_id) and bool(lone_data(message.parts))
            admit_message(call, message, ROLE_USER, limits, exempt if holds_input else None)
            skills.check_takes(agent, task.skill, message)
            if holds_input:
                data = lone_data(message.parts)
        return data, message

    def _cached(self, call: Call, agent: AgentRow, context: ContextRow) -> pb.ExecuteContextResponse | None:
        entry = self._outputs.get((agent.tenant, agent.agent_type, context.context_id, context.version))
        if entry and (
            entry.agent_revision != agent.revision
            or entry.stored_at < clock.after(-call.intent.cache_seconds)
        ):
            entry = None
        metrics.INTENT_CACHE.labels(call.intent_name, "hit" if entry else "miss").inc()
        return entry and pb.ExecuteContextResponse(
            output=entry.output, task_id=entry.task_id, context_version=context.version, cached=True
        )

    async def _agent(self, call: Call, request: _Request) -> AgentRow:
        agent = await find_agent(self._store, call.caller.tenant, request.agent_type)
        admit_caller(call, agent)
        return agent

    def _draft(self, call: Call, request: _Request, seconds: float) -> TaskRow:
        now, steps = clock.now(), call.intent.steps
        # Ids in order of time keep the index's inserts together, and are the order of lists.
        task_id = f"task_{now:013x}{random.getrandbits(60):015x}"
        return TaskRow(
            tenant=call.caller.tenant,
            task_id=task_id,
            revision=0,
            agent_type=request.agent_type,
            owner=call.caller.name,
            created_at=now,
            deadline=now + int(seconds * clock.SECOND),
            max_attempts=checks.within(request.max_attempts, "max_attempts", 100)
            or self._config.tasks.max_attempts,
            context_id=request.context_id,
            context_version=request.context_version,
            pinned=int(request.HasField("context_version")),
            write_output=checks.within(request.write_output, "write_output", pb.OUTPUT_MODE_REPLACE),
            intent=call.intent_name,
            lane=int("priority" not in steps),
            record_hashes=int("record_hashes" in steps),
            trace_id=call.trace_id,
            conversation_id=request.context_id or task_id,
        )

    async def _context_input(
        self, call: Call, request: _Request, agent: AgentRow, schema_id: str = ""
    ) -> Input:
        found, data = await read_context(self._store, call.caller.tenant, request.context_id)
        context = (rules.writable if request.write_output else rules.readable)(
            call.caller, found, request.context_id
        )
        # The producer may pass its context on, but a context has one producer at a time.
        rules.check_ready(context, "" if request.write_output else call.caller.name)
        if request.HasField("context_version"):
            rules.check_version(context, request.context_version)
        return await self._handoff.from_context(agent, context, data, schema_id)

    async def _start(
        self,
        call: Call,
        task: TaskRow,
        given: Input,
        data: bytes,
        message: Message | None,
        waits: bool,
        webhook: WebhookRow | None = None,
    ) -> pb.Task | pb.ExecuteContextResponse | None:
        """Store the task, with its lease if a worker is free. None if the context moved meanwhile."""
        step = Step(task, call.caller.name)
        step.submit(data, message)
        if webhook:
            webhooks.add(step, webhook)
        if context := given.context:
            joined = replace(context, participants=rules.with_participant(context, task.agent_type))
            if task.write_output:
                joined = replace(joined, producer_task=task.task_id, producer=task.agent_type)
            if joined != context:
                step.change.rows.append(replace(joined, revision=context.revision + 1))
        claim = self._dispatcher.claim(task.tenant, task.agent_type)
        delivery = self._handoff.lease(step, given, [message] if message else []) if claim else None
        response = pb.ExecuteContextResponse(task_id=task.task_id) if waits else views.outline(step.task)
        try:
            await self._ledger.store(step, call, response)
        except Exception as error:
            if claim:
                self._dispatcher.give_up(claim, delivery if isinstance(error, Unavailable) else None)
            if isinstance(error, Conflict):
                return None
            raise
        if claim and delivery:
            self._dispatcher.hand_over(claim, delivery)
        return response


def _uses_cache(call: Call, request: pb.ExecuteContextRequest) -> bool:
    return "cache" in call.intent.steps and not request.write_output
