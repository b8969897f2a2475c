"""The RPCs that move a task on: a worker's reports, and its caller's answers and cancellation."""

from collections.abc import Callable
from typing import TypeVar

from waypost._stored_parts import stored_parts
from waypost.errors import PermissionDenied, Unavailable, WaypostError
from waypost.v1 import tasks_pb2 as pb
from waypost.v1.messages_pb2 import ROLE_AGENT, ROLE_USER, Artifact
from waypost_broker import checks, payloads
from waypost_broker.agents import skills
from waypost_broker.agents.callers import admit_caller, check_signs
from waypost_broker.agents.registry import agent_of, find_agent
from waypost_broker.artifacts import parts
from waypost_broker.config import Config
from waypost_broker.dispatch.completion import complete
from waypost_broker.dispatch.content import admit_artifact, admit_message, lone_data
from waypost_broker.gate.call import Call
from waypost_broker.refusals import error_message
from waypost_broker.schemas.registry import SchemaRegistry
from waypost_broker.secrets.keyring import Keyring
from waypost_broker.store.rows import AgentRow, TaskRow
from waypost_broker.store.store import Store
from waypost_broker.tasks import lineage, views, waits
from waypost_broker.tasks.joint import Joint
from waypost_broker.tasks.ledger import Ledger
from waypost_broker.tasks.machine import TOOL, Step, cause
from waypost_broker.webhooks import changes as webhooks

T = TypeVar("T")


class TaskReports:
    def __init__(
        self, store: Store, ledger: Ledger, schemas: SchemaRegistry, keyring: Keyring, config: Config
    ) -> None:
        self._store = store
        self._ledger = ledger
        self._schemas = schemas
        self._keyring = keyring
        self._limits = config.limits
        self._policy = config.tasks
        self._webhooks = config.webhooks

    async def cancel_task(self, call: Call, request: pb.CancelTaskRequest) -> pb.Task:
        return await self.cancel(call, request.task_id, request.reason, views.outline)

    async def cancel(self, call: Call, task_id: str, reason: str, respond: Callable[[TaskRow], T]) -> T:
        async def decide(step: Step) -> T:
            _check_is_submitter(call, step.task)
            if not call.caller.is_admin and not step.task.node_id:
                check_signs(call.caller, await agent_of(self._store, step.task))
            if step.task.state == "canceled":
                return respond(step.before)
            step.end("canceled", cause("CANCELED", reason or f"{call.caller.name} canceled the task."))
            return respond(step.task)

        return await self._ledger.advance(call, task_id, decide)

    async def resume_task(self, call: Call, request: pb.ResumeTaskRequest) -> pb.Task:
        await parts.describe(call, request.message.parts)
        answer = admit_message(call, request.message, ROLE_USER, self._limits)
        webhook = (
            await webhooks.admit(request.webhook, call, self._webhooks)
            if request.HasField("webhook")
            else None
        )

        async def decide(step: Step) -> pb.Task:
            _check_is_submitter(call, step.task)
            step.resume(answer)
            if step.task.agent_type.startswith(TOOL) and not lone_data(answer.parts).startswith(b"{"):
                raise checks.invalid(
                    "message", "needs one data part for a tool: the object of inputResponses"
                )
            agent = await agent_of(self._store, step.task)
            admit_caller(call, agent)
            skills.check_takes(agent, step.task.skill, answer)
            if webhook:
                await webhooks.put(
                    self._store, self._keyring, step, webhook, self._webhooks, unless_known=True
                )
            step.check_room(self._limits)
            return views.outline(step.task)

        return await self._ledger.advance(call, request.task_id, decide)

    async def report_task(
        self, call: Call, request: pb.ReportTaskRequest, *, standing_in: bool = False
    ) -> pb.ReportTaskResponse:
        """`standing_in` is for the broker's own reports in the name of an agent that it calls."""
        refused: WaypostError | None = None

        tokens = checks.within(request.tokens, "tokens", lineage.MAX_TOKENS)
        if _may_hold_parts(request):
            await parts.describe(call, stored_parts(request))

        async def decide(joint: Joint) -> pb.ReportTaskResponse:
            nonlocal refused
            step, refused = joint.first, None
            views.check_works_on(call.caller, step.task, request.attempt)
            if not (standing_in or call.keys or call.caller.signs):
                _check_dials_in(await find_agent(self._store, step.task.tenant, step.task.agent_type))
            step.fence(request.attempt)
            if tokens:
                await lineage.charge(joint, tokens)
            if request.HasField("wait_for"):
                await waits.wait_for_child(joint, request.wait_for)
                step.check_room(self._limits)
            elif not request.HasField("complete"):
                self._apply(call, step, request)
            else:
                try:
                    await self._complete(call, joint, request.complete)
                except Unavailable:
                    raise
                except WaypostError as refusal:
                    refused, failure = refusal, error_message(refusal)
                    failure.trace_id = call.trace_id
                    step.end("failed", failure)
            step.end_if_over_budget()
            return pb.ReportTaskResponse(
                state=views.STATES[step.task.state], event_number=step.task.last_event
            )

        response = await self._ledger.advance_jointly(call, request.task_id, decide)
        if refused:
            raise refused
        return response

    def _apply(self, call: Call, step: Step, request: pb.ReportTaskRequest) -> None:
        limits = self._limits
        match kind := request.WhichOneof("report"):
            case "fail":
                error = cause("AGENT_FAILED", request.fail.message or "The agent gave no cause.")
                return (
                    step.end("failed", error)
                    if request.fail.permanent
                    else step.fail_attempt(error, self._policy)
                )
            case "reject":
                return step.end(
                    "rejected", cause("AGENT_REJECTED", request.reject or "The agent gave no cause.")
                )
            case "release" if request.release:
                step.release(cause("RELEASED", "The worker handed the task back."))
            case "progress":
                step.progress(admit_message(call, request.progress, ROLE_AGENT, limits))
            case "chunk":
                admit_artifact(call, request.chunk.artifact, limits)
                step.add_chunk(request.chunk)
            case "checkpoint":
                data, value = payloads.parse(request.checkpoint, "checkpoint", limits)
                payloads.scan(call, data, value, inside=("checkpoint",))
                step.checkpoint(data)
            case "event":
                checks.name(request.event.name, "event.name")
                request.event.data, value = payloads.parse(
                    request.event.data or b"null", "event.data", limits
                )
                payloads.scan(call, request.event.data, value, inside=("event", "data"))
                step.custom_event(request.event)
            case None if request.tokens:
                step.progress(None)
            case "input_required" | "auth_required":
                step.pause(
                    kind.replace("_", "-"), admit_message(call, getattr(request, kind), ROLE_AGENT, limits)
                )
            case _:
                raise checks.invalid(
                    "report", "is required: set one of its fields, such as `progress` or `complete`"
                )
        return step.check_room(limits)

    async def _complete(self, call: Call, joint: Joint, completion: pb.Completion) -> None:
        step = joint.first
        task = step.task
        output, value = payloads.parse(completion.output or b"null", "output", self._limits)
        agent = await find_agent(self._store, task.tenant, task.agent_type)
        await self._schemas.admit(call, agent.output_schema, output, value, "output")
        message = None
        if completion.HasField("message"):
            message = admit_message(call, completion.message, ROLE_AGENT, self._limits)
        form = checks.within(completion.result_form, "result_form", pb.RESULT_FORM_MESSAGE)
        if form == pb.RESULT_FORM_MESSAGE:
            checks.required(message, "message")
        if len(completion.artifacts) > checks.MAX_NAMES:
            raise checks.too_many("artifacts")
        for artifact in completion.artifacts:
            admit_artifact(call, artifact, self._limits)
        if artifacts := list(completion.artifacts):
            step.check_room(self._limits, len(artifacts), sum(map(Artifact.ByteSize, artifacts)))
        result = pb.TaskEvent(output=output, message=message, result_form=form)
        await complete(call, joint, step, result, self._schemas, self._limits, artifacts)


def _may_hold_parts(request: pb.ReportTaskRequest) -> bool:
    completion = request.complete
    return not request.HasField("complete") or completion.HasField("message") or bool(completion.artifacts)


def _check_dials_in(agent: AgentRow) -> None:
    if agent.endpoint:
        raise checks.invalid(
            "idempotency_key",
            "(the header Idempotency-Key) or a signature is required in a report from an agent with an"
            " endpoint, so that a repeat changes nothing",
        )


def _check_is_submitter(call: Call, task: TaskRow) -> None:
    if not views.is_submitter(call.caller, task):
        raise PermissionDenied("Only the task's submitter may do this.")
