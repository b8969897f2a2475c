"""The RPC that takes an input through a flow without making a run."""

from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from waypost.v1 import flows_pb2 as pb
from waypost.v1 import tasks_pb2
from waypost_broker import checks, clock, payloads
from waypost_broker.config import Limits
from waypost_broker.flows.casting import flow_call
from waypost_broker.flows.drafts import Drafts
from waypost_broker.flows.endings import stop_condition
from waypost_broker.flows.engine import Engine
from waypost_broker.flows.live_calls import LiveCalls
from waypost_broker.flows.plan import Node, Plan
from waypost_broker.flows.rehearsal import Outcome, Part, Rehearsal
from waypost_broker.gate.call import Call
from waypost_broker.schemas.registry import SchemaRegistry
from waypost_broker.schemas.wording import suggestion
from waypost_broker.tasks.machine import cause, new_id

_REASONS = {
    "error": "AGENT_FAILED",
    "timeout": "DEADLINE_EXCEEDED",
    "rejected": "APPROVAL_REJECTED",
    "expired": "APPROVAL_EXPIRED",
}
_read_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode

_CallAgent = Callable[[Part], Awaitable[Outcome]]


class Simulator:
    def __init__(
        self, drafts: Drafts, rehearsal: Rehearsal, live: LiveCalls, schemas: SchemaRegistry, limits: Limits
    ) -> None:
        self._drafts = drafts
        self._rehearsal = rehearsal
        self._live = live
        self._schemas = schemas
        self._limits = limits

    async def simulate_flow(self, call: Call, request: pb.SimulateFlowRequest) -> pb.Simulation:
        """Only the id is stored for a repeat, which then finds the tasks that the first call started."""
        return pb.Simulation(simulation_id=new_id("sim", clock.now()))

    async def finish_simulate_flow(
        self, call: Call, request: pb.SimulateFlowRequest, simulation: pb.Simulation
    ) -> pb.Simulation:
        tenant, name = call.caller.tenant, simulation.simulation_id
        plan = await self._drafts.plan(tenant, request.flow_id, request.draft, request.version)
        call_agent = self._live.for_simulation(call, name, plan.token_budget) if request.live else None
        script = _Assumptions(plan, request, self._limits, call_agent)
        if request.input:
            data, value = payloads.parse(request.input, "input", self._limits)
            await self._schemas.admit(call, plan.definition.input_schema, data, value, "input")
        else:
            data = await self._rehearsal.sample(tenant, plan.definition.input_schema, plan, "input")
        run = {
            "run_id": name,
            "flow_id": request.flow_id,
            "context_id": name,
            "submitted_by": call.caller.name,
        }
        engine = Engine(plan, run, data, self._limits)
        await self._rehearsal.play(flow_call(call.store, tenant, plan, call.trace_id), engine, script)
        error = engine.error
        return pb.Simulation(
            simulation_id=name,
            state=tasks_pb2.TASK_STATE_FAILED if error else tasks_pb2.TASK_STATE_COMPLETED,
            result=b"" if error else engine.result or b"",
            error=error,
            stopped_by=stop_condition(error),
            node_trace=engine.trace.shown(has_ended=True),
            context=engine.scope.context,
        )


class _Assumptions:
    def __init__(
        self, plan: Plan, request: pb.SimulateFlowRequest, limits: Limits, call_agent: _CallAgent | None
    ) -> None:
        self._call_agent = call_agent
        self._unapproved: set[Node] = set()
        self._outputs = _by_node(plan, request.outputs, "outputs", limits)
        self._errors, self._events = {}, {}
        for node_id, raw in _by_node(plan, request.outcomes, "outcomes", limits).items():
            word: Any = msgspec.json.decode(raw)
            if not isinstance(word, str) or word not in _REASONS:
                raise checks.invalid(f"outcomes.{node_id}", f"takes {', '.join(_REASONS)}")
            self._errors[node_id] = cause(_REASONS[word], f"The simulation was given the outcome {word}.")
        for node_id, raw in _by_node(plan, request.events, "events", limits).items():
            self._events[node_id] = list(_members(raw, f"events.{node_id}").items())

    def turn(self, part: Part) -> float:
        return 0

    async def outcome(self, part: Part) -> Outcome:
        node = part.start.node
        given = Outcome(
            self._outputs.get(node.node_id),
            self._errors.get(node.node_id),
            self._events.get(node.node_id, ()),
        )
        if part.needs_approval:
            self._unapproved |= {node, *node.later}
        if given.error:
            return given
        if part.needs_approval:
            return given._replace(note="Its approval is taken as granted, and so no agent is called.")
        if given.output or not self._call_agent:
            return given
        if node.tool:
            return given._replace(note="A simulation calls no tool.")
        if node in self._unapproved:
            return given._replace(note="Its agent is not called, because an approval comes before it.")
        return await self._call_agent(part)


def _by_node(plan: Plan, source: bytes, field: str, limits: Limits) -> dict[str, bytes]:
    found = _members(payloads.parse(source, field, limits)[0], field) if source not in (b"", b"null") else {}
    for node_id in found:
        if node_id not in plan.nodes:
            raise checks.invalid(
                field, f"names no node with {checks.quoted(node_id)}{suggestion(node_id, plan.nodes)}"
            )
    return found


def _members(raw: bytes, field: str) -> dict[str, bytes]:
    if not raw.startswith(b"{"):
        raise checks.invalid(field, "must be an object")
    return {name: bytes(member) for name, member in _read_members(raw).items()}
