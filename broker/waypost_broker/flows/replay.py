"""The RPC that takes the recorded outputs of past runs through a draft."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Sequence

from waypost.v1 import flows_pb2 as pb
from waypost.v1 import nodes_pb2, runs_pb2, tasks_pb2
from waypost.v1.errors_pb2 import Error
from waypost_broker import checks
from waypost_broker.approvals.entries import NOT_APPROVED
from waypost_broker.config import Limits
from waypost_broker.expressions.values import decode, encode
from waypost_broker.flows.authority import is_entrusted
from waypost_broker.flows.casting import flow_call
from waypost_broker.flows.drafts import Drafts
from waypost_broker.flows.endings import stop_condition
from waypost_broker.flows.engine import Engine
from waypost_broker.flows.engines import Engines, run_fields
from waypost_broker.flows.plan import Plan
from waypost_broker.flows.rehearsal import Outcome, Part, Rehearsal
from waypost_broker.flows.trace import Trace
from waypost_broker.gate.call import Call
from waypost_broker.schemas.nodes import json_key
from waypost_broker.store.rows import TaskRow
from waypost_broker.store.store import Store

_SHOWN_RESULT_BYTES = 2048
_SHOWN_PATH = 200
_ENDED = (nodes_pb2.NODE_STATE_COMPLETED, nodes_pb2.NODE_STATE_FAILED)
_UNREPEATABLE = (runs_pb2.STOP_CONDITION_TIME, runs_pb2.STOP_CONDITION_TOKENS)


class Replay:
    def __init__(
        self, store: Store, drafts: Drafts, engines: Engines, rehearsal: Rehearsal, limits: Limits
    ) -> None:
        self._store = store
        self._drafts = drafts
        self._engines = engines
        self._rehearsal = rehearsal
        self._limits = limits

    async def replay_flow(self, call: Call, request: pb.ReplayFlowRequest) -> pb.ReplayFlowResponse:
        tenant, limit = call.caller.tenant, checks.within(request.limit, "limit", 1000) or 100
        plan = await self._drafts.plan(tenant, request.flow_id, request.draft, request.version)
        # A draft can put any of a run's data in its result.
        owner = None if await is_entrusted(self._store, call.caller, request.flow_id) else call.caller.name
        response = pb.ReplayFlowResponse()
        for run in await self._store.rows(
            TaskRow, "ended_runs", tenant=tenant, flow_id=request.flow_id, owner=owner, limit=limit
        ):
            if run.erased:
                response.erased += 1
                continue
            stopped_by = stop_condition(Error.FromString(run.error))
            if run.state == "canceled" or not run.attempt or stopped_by in _UNREPEATABLE:
                response.left_out += 1
                continue
            response.replayed += 1
            changed = await self._replay(call, plan, run)
            if (
                changed.path_changed
                or changed.result_changed
                or changed.changed_inputs
                or changed.changed_handling
            ):
                response.changed_runs.append(changed)
        return response

    async def _replay(self, call: Call, plan: Plan, run: TaskRow) -> pb.ChangedRun:
        record = _Record()
        async for event in self._engines.events(run):
            record.add(event)
        engine = Engine(plan, run_fields(run), record.input, self._limits)
        await self._rehearsal.play(flow_call(self._store, run.tenant, plan, call.trace_id), engine, record)
        error = Error.FromString(run.error) if run.error else None
        paths = _path(record.trace.entries), _path(engine.trace.entries)
        return pb.ChangedRun(
            run_id=run.task_id,
            path_changed=Counter(paths[0]) != Counter(paths[1]),
            result_changed=_gist(record.result, error) != _gist(engine.result, engine.error),
            changed_inputs=record.changed_inputs,
            changed_handling=record.changed_handling,
            sampled_nodes=dict.fromkeys(entry.node_id for entry in engine.trace.entries if entry.sampled),
            before=_outline(paths[0], record.result, error),
            after=_outline(paths[1], engine.result, engine.error),
        )


class _Record:
    """A script in which each node ends as it did, round by round and in the same order."""

    def __init__(self) -> None:
        self.input = b"null"
        self.result: bytes | None = None
        self.trace = Trace()
        self.changed_inputs: dict[str, None] = {}
        self.changed_handling: dict[str, None] = {}
        self._endings: defaultdict[str, deque[tuple[int, nodes_pb2.NodeTrace]]] = defaultdict(deque)
        self._count = 0

    def add(self, event: tasks_pb2.TaskEvent) -> None:
        self.input, self.result = event.input or self.input, event.output or None
        if not event.HasField("node"):
            return
        fact = event.node
        before, endings = self.trace.current(fact.node_id), self._endings[fact.node_id]
        is_taken_back = endings and endings[-1][1] is before
        if is_taken_back and (fact.operator or (fact.note and before.state == nodes_pb2.NODE_STATE_FAILED)):
            # A continued run has made up for this failure.
            endings.pop()
            if fact.state == nodes_pb2.NODE_STATE_PENDING:
                before.state = nodes_pb2.NODE_STATE_CANCELED
        self.trace.apply(fact)
        entry = self.trace.current(fact.node_id)
        if entry.task_id and _has_ended(entry) and not (endings and endings[-1][1] is entry):
            self._count += 1
            endings.append((self._count, entry))

    def turn(self, part: Part) -> float:
        endings = self._endings[part.start.node.node_id]
        return endings[0][0] if endings else math.inf

    async def outcome(self, part: Part) -> Outcome:
        endings = self._endings[part.start.node.node_id]
        if not endings:
            return Outcome()
        _, entry = endings.popleft()
        if _value(entry.input) != _value(part.given.data):
            self.changed_inputs[entry.node_id] = None
        node = part.start.node
        is_recast = (node.agent_type or node.tool) and part.agent.agent_type != entry.agent_type
        if is_recast or (part.needs_approval != bool(entry.approval_id) and not part.agent.is_flow):
            self.changed_handling[entry.node_id] = None
        if entry.error.reason in NOT_APPROVED and not (part.needs_approval or part.agent.is_flow):
            return Outcome()
        events = [(name, encode(data)) for name, data in decode(entry.events or b"{}").items()]
        # A node that failed with an output was let down by its definition, and not by its agent.
        has_failed = entry.state == nodes_pb2.NODE_STATE_FAILED and not entry.output
        return Outcome(entry.output, entry.error if has_failed else None, events)


def _has_ended(entry: nodes_pb2.NodeTrace) -> bool:
    return entry.state in _ENDED or (entry.state == nodes_pb2.NODE_STATE_SKIPPED and bool(entry.operator))


def _path(entries: Sequence[nodes_pb2.NodeTrace]) -> list[str]:
    return [entry.node_id for entry in entries if _has_ended(entry)]


def _value(data: bytes | None) -> object:
    return json_key(decode(data or b"null"))


def _gist(result: bytes | None, error: Error | None) -> object:
    return (error.reason, error.details) if error else _value(result)


def _outline(path: list[str], result: bytes | None, error: Error | None) -> pb.RunOutcome:
    return pb.RunOutcome(
        state=tasks_pb2.TASK_STATE_FAILED if error else tasks_pb2.TASK_STATE_COMPLETED,
        path=path[:_SHOWN_PATH],
        result=result if result and not error and len(result) <= _SHOWN_RESULT_BYTES else b"",
        error=error and Error(reason=error.reason, message=error.message[:500]),
    )
