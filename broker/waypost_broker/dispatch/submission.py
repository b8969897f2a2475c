"""The RPCs that start tasks."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from waypost.errors import InvalidRequest
from waypost.v1 import tasks_pb2 as pb
from waypost.v1.approvals_pb2 import ApprovalPolicy
from waypost.v1.messages_pb2 import ROLE_USER, Message
from waypost_broker import checks, clock, metrics, payloads
from waypost_broker import trace_context as tracing
from waypost_broker.agents import media, skills
from waypost_broker.agents.callers import admit_caller
from waypost_broker.agents.registry import find_agent
from waypost_broker.approvals.policy import admit_policy
from waypost_broker.artifacts import parts
from waypost_broker.cache import BoundedCache
from waypost_broker.config import Config
from waypost_broker.contexts import rules
from waypost_broker.contexts.reads import read_context
from waypost_broker.dispatch.content import check_message, lone_data
from waypost_broker.dispatch.handoff import Handoff
from waypost_broker.dispatch.intake import Intake, Work
from waypost_broker.dispatch.routing import Router
from waypost_broker.gate.call import Call, stop_if_caller_left
from waypost_broker.secrets.keyring import Keyring
from waypost_broker.store.change import Conflict
from waypost_broker.store.rows import AgentRow, ContextRow, TaskRow
from waypost_broker.store.store import Store
from waypost_broker.tasks import lineage, views
from waypost_broker.tasks.joint import Input
from waypost_broker.tasks.ledger import Ledger
from waypost_broker.tasks.machine import Step, new_id
from waypost_broker.tasks.reads import TaskReads
from waypost_broker.webhooks import changes as webhooks

M = TypeVar("M")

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
        intake: Intake,
        reads: TaskReads,
        router: Router,
        keyring: Keyring,
        config: Config,
    ) -> None:
        self._store = store
        self._ledger = ledger
        self._handoff = handoff
        self._intake = intake
        self._reads = reads
        self._router = router
        self._keyring = keyring
        self._config = config
        self._outputs: BoundedCache[tuple[object, ...], _Cached] = BoundedCache(config.limits.cache_bytes)

    async def submit_task(self, call: Call, request: pb.SubmitTaskRequest) -> pb.Task:
        waits = checks.within(request.wait_seconds, "wait_seconds", 60)
        return await self.submit(call, request, _named if waits else views.outline)

    async def finish_submit_task(self, call: Call, request: pb.SubmitTaskRequest, task: pb.Task) -> pb.Task:
        """A first request that waited has stored only the id for its repeats."""
        if task.state and not request.wait_seconds:
            return task
        stop_if_caller_left()
        return await self._reads.view(await self._reads.after_wait(call, task.task_id, request.wait_seconds))

    async def submit(self, call: Call, request: pb.SubmitTaskRequest, respond: Callable[[TaskRow], M]) -> M:
        if request.agent_type and (request.query or request.tags):
            raise InvalidRequest("`query` and `tags` choose an agent, so they do not go with `agent_type`.")
        agent = await (
            self._agent(call, request) if request.agent_type else self._router.route(call, request)
        )
        seconds = checks.within(request.deadline_seconds, "deadline_seconds", 30 * _DAY)
        # A flow has a time limit of its own.
        task = self._draft(call, request, seconds or (30 * _DAY if agent.is_flow else _DAY))
        task.token_budget = checks.within(request.token_budget, "token_budget", lineage.MAX_TOKENS)
        approval = (
            admit_policy(request.approval) if request.HasField("approval") else _required_approval(call)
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
            await webhooks.admit(request.webhook, call, self._config.webhooks)
            if request.HasField("webhook")
            else None
        )
        while True:
            if request.context_id:
                given = await self._context_input(call, request, agent, task.schema_id)
            else:
                given = await self._handoff.from_data(agent, data or b"null", task.schema_id)
            work = Work(agent, given, data, message, approval)
            if response := await self._start(call, request, task, work, respond, webhook):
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
            if _uses_cache(call, request, agent) and (
                hit := await self._cached(call, request, agent, given.context)
            ):
                return hit
            work = Work(agent, given, b"", None, _required_approval(call))
            if response := await self._start(call, request, task, work, _started):
                return response

    async def finish_execute_context(
        self, call: Call, request: pb.ExecuteContextRequest, started: pb.ExecuteContextResponse
    ) -> pb.ExecuteContextResponse:
        if started.cached:
            return started
        task, output = await self._reads.output(call, started.task_id)
        agent = await find_agent(self._store, task.tenant, task.agent_type)
        if _uses_cache(call, request, agent) and agent.updated_at <= task.created_at:
            key = _cache_key(agent, task.context_id, task.context_version, task.end_user, task.scopes)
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
            await parts.describe(call, message.parts)
            check_message(call, message, ROLE_USER, limits, exempt if holds_input else None)
            skills.check_takes(agent, task.skill, message)
            if holds_input:
                data = lone_data(message.parts)
            # A flow with no other input takes the text as its own.
            parts.move_out(call, message, limits, keep_text=bool(agent.is_flow) and not data)
        return data, message

    async def _cached(
        self, call: Call, request: pb.ExecuteContextRequest, agent: AgentRow, context: ContextRow
    ) -> pb.ExecuteContextResponse | None:
        standing = await lineage.standing_of(self._store, call.caller, request.parent_task_id)
        scopes = standing.scopes_for(_scope(request))
        entry = self._outputs.get(
            _cache_key(agent, context.context_id, context.version, standing.end_user, scopes)
        )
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
        task_id = new_id("task", now)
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
            trace=tracing.stored(call.arrival.place),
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
        request: _Request,
        task: TaskRow,
        work: Work,
        respond: Callable[[TaskRow], M],
        webhook: webhooks.Draft | None = None,
    ) -> M | None:
        """Store the task. None if its context or its parent moved meanwhile."""
        step = Step(task, call.caller.name)
        if webhook:
            await webhooks.add(self._keyring, step, webhook)
        if context := work.given.context:
            joined = replace(context, participants=rules.with_participant(context, task.agent_type))
            if task.write_output:
                joined = replace(joined, producer_task=task.task_id, producer=task.agent_type)
            if joined != context:
                step.change.rows.append(replace(joined, revision=context.revision + 1))
        standing = await lineage.standing_of(self._store, call.caller, request.parent_task_id)
        try:
            with self._ledger.joint(step) as joint:
                joint.given = work.given
                await lineage.place(joint, standing, _scope(request))
                await self._intake.admit(joint, step, call.caller, work)
                return await self._ledger.store(joint, call, lambda: respond(step.task))
        except Conflict:
            return None


def _scope(request: _Request) -> str | None:
    return request.scope if request.HasField("scope") else None


def _named(task: TaskRow) -> pb.Task:
    return pb.Task(task_id=task.task_id)


def _started(task: TaskRow) -> pb.ExecuteContextResponse:
    return pb.ExecuteContextResponse(task_id=task.task_id)


def _required_approval(call: Call) -> ApprovalPolicy | None:
    return ApprovalPolicy() if "approval" in call.intent.steps else None


def _uses_cache(call: Call, request: pb.ExecuteContextRequest, agent: AgentRow) -> bool:
    """A hit is the output of some other task, which a task's token may not see."""
    return "cache" in call.intent.steps and not (
        request.write_output or agent.require_approval or call.caller.task_id
    )


def _cache_key(
    agent: AgentRow, context_id: str, version: int, end_user: str, scopes: tuple[str, ...]
) -> tuple[object, ...]:
    """What an agent answers may depend on whom it works for, and on what they let it read."""
    return agent.tenant, agent.agent_type, context_id, version, end_user, frozenset(scopes)
