"""Takes an engine to its end with no store, asking a script what becomes of each node."""

import asyncio
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import msgspec

from waypost.errors import Unavailable, WaypostError
from waypost.v1.errors_pb2 import Error
from waypost_broker import payloads
from waypost_broker.flows.casting import Casting
from waypost_broker.flows.engine import Engine, Start
from waypost_broker.flows.plan import Plan
from waypost_broker.gate.call import Call
from waypost_broker.refusals import error_message
from waypost_broker.schemas.registry import Schema, SchemaRegistry
from waypost_broker.schemas.samples import sample
from waypost_broker.store.rows import AgentRow
from waypost_broker.tasks.joint import Input

_GUESSES: dict[str, Any] = {"number": 1, "boolean": False, "array": []}


class Part(NamedTuple):
    """A node that is under way."""

    start: Start
    agent: AgentRow
    given: Input

    @property
    def needs_approval(self) -> bool:
        return bool(self.start.approval or self.agent.require_approval)


class Outcome(NamedTuple):
    output: bytes | None = None
    """None for a sample, unless there is an error."""
    error: Error | None = None
    events: Sequence[tuple[str, bytes]] = ()
    note: str = ""


class Script(Protocol):
    def turn(self, part: Part) -> float:
        """Of the nodes that are under way, the lowest ends first."""

    async def outcome(self, part: Part) -> Outcome: ...


def guessed(plan: Plan, *root: str) -> Any:
    """A sample for data with no schema: an object with the fields that the flow reads in it."""
    found: dict[Any, Any] = {}
    # The longest paths come last, and make containers of what shorter ones guessed.
    for read in sorted(plan.reads(), key=lambda read: (len(read.path), bool(read.hint))):
        if read.path[: len(root)] == root and (steps := read.path[len(root) :]):
            holder = found
            for step in steps[:-1]:
                holder[step] = holder[step] if isinstance(holder.get(step), dict) else {}
                holder = holder[step]
            holder[steps[-1]] = _GUESSES.get(read.hint, "sample")
    return _with_lists(found)


def _with_lists(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if value and all(isinstance(step, int) for step in value):
        return [_with_lists(next(iter(value.values())))] * min(max(map(abs, value)) + 1, 3)
    return {step: _with_lists(member) for step, member in value.items() if isinstance(step, str)}


async def _sample_of(schema: Schema) -> bytes:
    return payloads.encode(await asyncio.to_thread(sample, schema.json_schema))


class Rehearsal:
    def __init__(self, casting: Casting, schemas: SchemaRegistry) -> None:
        self._casting = casting
        self._schemas = schemas

    async def play(self, flow: Call, engine: Engine, script: Script) -> None:
        parts: dict[str, Part] = {}
        engine.scope.context = engine.scope.input
        engine.begin()
        while True:
            while start := engine.next_start():
                try:
                    agent, given = await self._casting.cast(flow, start)
                except Unavailable:
                    raise
                except WaypostError as refusal:
                    engine.refused(start, refusal)
                else:
                    parts[start.node.node_id] = Part(start, agent, given)
                    engine.started(start, agent_type=agent.agent_type, input=given.data)
            if engine.has_ended:
                break
            part = min((parts[node_id] for node_id in engine.trace.live), key=script.turn)
            engine.facts.clear()
            await self._end(flow, engine, part, await script.outcome(part))
            await asyncio.sleep(0)
        if engine.result and not engine.error:
            engine.error = await self._violation(
                flow, engine.plan.definition.output_schema, engine.result, "result"
            )

    async def _end(self, flow: Call, engine: Engine, part: Part, outcome: Outcome) -> None:
        node, output, error = part.start.node, outcome.output, outcome.error
        for name, data in outcome.events:
            engine.custom_event(node, name, data)
        if output and not error:
            error = await self._violation(flow, part.agent.output_schema, output, "output")
        if engine.has_ended:
            return
        if error:
            engine.fail(node, error, note=outcome.note)
        elif not node.has_agent:
            engine.complete(node, part.given.data, note=outcome.note)
        elif output is not None:
            engine.complete(node, output, note=outcome.note)
        elif node.tool and (gives := (await self._casting.tool(flow, node)).gives):
            engine.complete(node, await _sample_of(gives), note=outcome.note, sampled=True)
        else:
            made = await self.sample(
                flow.caller.tenant, part.agent.output_schema, engine.plan, node.node_id, "output"
            )
            engine.complete(node, made, note=outcome.note, sampled=True)

    async def sample(self, tenant: str, schema_id: str, plan: Plan, *root: str) -> bytes:
        if not schema_id:
            return payloads.encode(guessed(plan, *root))
        return await _sample_of(await self._schemas.get(tenant, schema_id))

    async def _violation(self, flow: Call, schema_id: str, data: bytes, what: str) -> Error | None:
        try:
            await self._schemas.admit(flow, schema_id, data, msgspec.json.decode(data), what)
        except Unavailable:
            raise
        except WaypostError as refusal:
            return error_message(refusal)
        return None
