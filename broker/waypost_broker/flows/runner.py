"""Drives live runs. Whatever a task's step leads to in its run is stored in the same commit."""

import functools

import msgspec

from waypost.errors import ApprovalVoid, InvalidTransition, TooLarge, Unavailable, WaypostError
from waypost.v1 import nodes_pb2 as pb
from waypost.v1.errors_pb2 import Error
from waypost.v1.messages_pb2 import Message
from waypost.v1.tasks_pb2 import TaskEvent
from waypost_broker import clock, payloads
from waypost_broker.approvals.holds import Basis, Holds
from waypost_broker.config import Config
from waypost_broker.contexts import rules
from waypost_broker.dispatch.completion import complete
from waypost_broker.dispatch.intake import Intake, Work
from waypost_broker.flows import endings
from waypost_broker.flows.casting import Casting, flow_call
from waypost_broker.flows.engine import Engine, Start
from waypost_broker.flows.engines import Engines
from waypost_broker.flows.plan import Node
from waypost_broker.gate import grants
from waypost_broker.gate.call import Call
from waypost_broker.refusals import error_message
from waypost_broker.schemas.registry import SchemaRegistry
from waypost_broker.store.rows import TaskRow
from waypost_broker.tasks import lineage
from waypost_broker.tasks.joint import Joint
from waypost_broker.tasks.ledger import Ledger, News
from waypost_broker.tasks.machine import (
    PAUSE_SECONDS,
    PAUSED,
    TERMINAL,
    Step,
    approval_in,
    new_id,
    waiting_for,
)
from waypost_broker.tools import results
from waypost_broker.tools.intake import ToolIntake, ToolWork

_NO_CONCERN_OF_THE_RUN = frozenset({"working", "progress", "artifact", "checkpoint", "node"})
_MAX_TASKS_IN_A_COMMIT = 2000


class Runner:
    def __init__(
        self,
        ledger: Ledger,
        engines: Engines,
        casting: Casting,
        intake: Intake,
        tool_intake: ToolIntake,
        holds: Holds,
        schemas: SchemaRegistry,
        config: Config,
    ) -> None:
        self._engines = engines
        self._casting = casting
        self._intake = intake
        self._tool_intake = tool_intake
        self._holds = holds
        self._schemas = schemas
        self._config = config
        ledger.reactions.append(self._react)

    async def wake(self, joint: Joint, run: Step) -> Engine | None:
        """Get the run ready for news, to be followed by `drive`. None if it has failed instead."""
        engine = await self._engines.to_drive(joint, run)
        if run.task.state in PAUSED:
            run.resume(None)
        if run.task.state == "submitted":
            run.begin()
        if engine.plan.uses_context:
            try:
                await self._read_context(joint, run, engine)
            except Unavailable:
                raise
            except WaypostError as refusal:
                run.end("failed", error_message(refusal))
                return None
        return engine

    async def drive(self, joint: Joint, run: Step, engine: Engine) -> None:
        task = run.task
        call = flow_call(joint.store, task.tenant, engine.plan, task.trace_id)
        # First, so that a node that starts again does not find its old call still holding its key.
        await _recall(joint, engine)
        if task.deadline > run.now and task.tokens <= task.token_budget:
            while start := engine.next_start():
                try:
                    await self._launch(call, joint, run, engine, start)
                except Unavailable:
                    raise
                except WaypostError as refusal:
                    engine.refused(start, refusal)
        await self._write_context(joint, run, engine)
        for fact in engine.facts:
            run.node_event(fact)
        engine.facts = []
        await _recall(joint, engine)
        if run.end_if_over_budget() or run.expire_if_overdue():
            return
        if engine.error:
            run.end("failed", engine.error)
        elif engine.result:
            await self._complete(call, joint, run, engine, engine.result)
        elif all(entry.state == pb.NODE_STATE_WAITING for entry in engine.trace.live.values()):
            run.pause("input-required", _what_it_waits_for(run, engine))
            # Each node that waits has a deadline or an entry of its own, which wakes the run.
            run.stop_clock(PAUSE_SECONDS)

    async def _react(self, joint: Joint, step: Step, news: News) -> None:
        task = step.task
        if task.flow_version and task.state == "submitted":
            await self._begin_or_answer(joint, step)
        elif task.flow_version and task.state != "completed" and any(kind in TERMINAL for kind, _ in news):
            await self._wind_up(joint, step)
        # The run has already recorded how a task that it has just made began.
        is_just_made = not (step.before.revision or task.flow_version or task.awaiting)
        if task.node_id and not is_just_made and any(kind not in _NO_CONCERN_OF_THE_RUN for kind, _ in news):
            await self._report_to_run(joint, step, news)

    async def _begin_or_answer(self, joint: Joint, run: Step) -> None:
        is_new, (_, content) = not run.task.attempt, run.content[-1]
        if not (engine := await self.wake(joint, run)):
            return
        if is_new:
            engine.begin()
            await self.drive(joint, run, engine)
        elif content and (asking := _first_asking(engine)):
            await joint.store.get(TaskRow, run.task.tenant, asking.task_id)
            (await joint.child(asking.task_id)).resume(content.message)
        else:
            raise InvalidTransition("The run waits for an approval, which no message can give.")

    async def _wind_up(self, joint: Joint, run: Step) -> None:
        engine, task = await self._engines.to_drive(joint, run), run.task
        for task_id in {entry.task_id for entry in engine.trace.entries if entry.task_id}:
            child = joint.steps[task_id].task if task_id in joint.steps else None
            child = child or await joint.store.cached(TaskRow, task.tenant, task_id)
            # A run that goes on from another has that one's tasks in its trace.
            if child and child.parent_id == task.task_id and (child.offspring or child.state not in TERMINAL):
                lineage.recall_child(await joint.child(task_id), f"Its run is {task.state}.")
        if endings.stop_condition(Error.FromString(task.error)):
            self._holds.give_notice(run, [engine.plan.definition.stop.notify_url])

    async def _report_to_run(self, joint: Joint, child: Step, news: News) -> None:
        task, run = child.task, await joint.parent(child.task.parent_id)
        if run.task.state in TERMINAL:
            return
        entry = (await self._engines.to_drive(joint, run)).trace.live.get(task.node_id)
        if not (entry and entry.task_id == task.task_id and (engine := await self.wake(joint, run))):
            return
        node, (kind, content) = engine.plan.nodes[task.node_id], child.content[-1]
        content = content or TaskEvent()
        if task.state == "completed":
            engine.complete(node, results.value_of(content.output) if node.tool else content.output)
        elif task.state in TERMINAL:
            _report_failure(engine, node, child, content.error)
        elif task.state in PAUSED:
            if approval_id := approval_in(content.message) if task.flow_version or task.awaiting else "":
                engine.mark(node, pb.NODE_STATE_WAITING, approval_id=approval_id)
            else:
                engine.mark(node, pb.NODE_STATE_WAITING, question=content.message)
            if not task.time_left:
                child.stop_clock(self._config.approvals.timeout_seconds)
        elif kind == "custom":
            engine.custom_event(node, content.custom.name, content.custom.data)
        else:
            if task.failures > child.before.failures:
                engine.mark(node, pb.NODE_STATE_RETRYING, error=content.error)
            else:
                engine.mark(node, pb.NODE_STATE_RUNNING)
            # A run inside this one keeps its own clock.
            limit = task.deadline if task.flow_version else _attempt_deadline(node, task.ready_at)
            task.deadline = min(limit, run.task.deadline)
        await self.drive(joint, run, engine)

    async def _launch(self, call: Call, joint: Joint, run: Step, engine: Engine, start: Start) -> None:
        if len(joint.steps) >= _MAX_TASKS_IN_A_COMMIT:
            message = f"Flows inside flows would start over {_MAX_TASKS_IN_A_COMMIT} tasks at once."
            raise TooLarge(message, limit="run_tasks", maximum=_MAX_TASKS_IN_A_COMMIT)
        parent, node = run.task, start.node
        agent, given = await self._casting.cast(call, start)
        task = TaskRow(
            parent.tenant,
            new_id("task", run.now),
            0,
            agent.agent_type,
            parent.agent_type,
            run.now,
            _attempt_deadline(node, run.now),
            node.max_attempts,
            lane=parent.lane,
            record_hashes=parent.record_hashes,
            trace_id=parent.trace_id,
            metadata=b"" if node.tool else parent.metadata,
            conversation_id=parent.conversation_id,
            skill=node.skill,
            schema_id=given.schema_id,
            node_id=node.node_id,
            retries=node.retries,
        )
        lineage.inherit(task, parent)
        task.scopes = grants.common(parent.scopes, node.scopes)
        work = Work(agent, given, given.data, None, None)
        if start.approval or agent.require_approval:
            await self._write_context(joint, run, engine)
            paths = dict.fromkeys(read.path[1:] for read in node.input_reads() if read.path[0] == "context")
            work = work._replace(
                approval=start.approval,
                basis=Basis(parent.context_id, list(paths)),
                notify_urls=[engine.plan.definition.stop.notify_url],
            )
        step = joint.add(task, parent.agent_type)
        try:
            if node.tool:
                terms = ("", work.approval, work.basis or Basis("", ()), work.notify_urls)
                tool_work = ToolWork(await self._casting.tool(call, node), given.data, *terms)
                await self._tool_intake.admit(joint, step, call.caller, tool_work)
            else:
                await self._intake.admit(joint, step, call.caller, work)
        except WaypostError:
            del joint.steps[task.task_id]
            raise
        engine.started(
            start,
            task_id=task.task_id,
            agent_type=task.agent_type,
            input=given.data,
            approval_id=step.task.approval_id,
        )

    async def _complete(self, call: Call, joint: Joint, run: Step, engine: Engine, result: bytes) -> None:
        try:
            schema = engine.plan.definition.output_schema
            await self._schemas.admit(call, schema, result, msgspec.json.decode(result), "result")
            await complete(call, joint, run, TaskEvent(output=result), self._schemas, self._config.limits)
        except Unavailable:
            raise
        except WaypostError as refusal:
            run.end("failed", error_message(refusal))

    async def _read_context(self, joint: Joint, run: Step, engine: Engine) -> None:
        task = run.task
        found, engine.scope.context = await joint.context(task.context_id)
        context = rules.alive(found, task.context_id)
        if task.approval_id and context.version != task.context_version:
            raise ApprovalVoid(f"The context {context.context_id} has changed since the run was approved.")
        if context.schema_id:
            schema = await self._schemas.get(task.tenant, context.schema_id)
            engine.check_context = functools.partial(schema.validate, what="context")

    async def _write_context(self, joint: Joint, run: Step, engine: Engine) -> None:
        if not engine.plan.writes_context:
            return
        task = run.task
        context, data = await joint.context(task.context_id)
        if context and data != engine.scope.context:
            detail = payloads.encode({"task_id": task.task_id}).decode()
            context, change = rules.next_version(context, engine.scope.context, task.agent_type, detail)
            run.change.extend(change)
            task.context_version = context.version


async def _recall(joint: Joint, engine: Engine) -> None:
    for task_id, why in engine.recalled:
        lineage.recall_child(await joint.child(task_id), why)
    engine.recalled = []


def _attempt_deadline(node: Node, ready_at: int) -> int:
    return ready_at + int((node.timeout_seconds or PAUSE_SECONDS) * clock.SECOND)


def _report_failure(engine: Engine, node: Node, child: Step, error: Error) -> None:
    if error.reason == ApprovalVoid.reason and not child.task.attempt:
        engine.restart(node, error.message)
    else:
        engine.fail(node, error, operator=child.actor if child.task.state == "canceled" else "")


def _first_asking(engine: Engine) -> pb.NodeTrace | None:
    return next((entry for entry in engine.trace.live.values() if entry.HasField("question")), None)


def _what_it_waits_for(run: Step, engine: Engine) -> Message:
    message_id = f"{run.task.task_id}.{run.task.last_event + 1}"
    if asking := _first_asking(engine):
        return Message(message_id=message_id, role=asking.question.role, parts=asking.question.parts)
    return waiting_for(next(iter(engine.trace.live.values())).approval_id, message_id)
