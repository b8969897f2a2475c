"""The spans of calls, tasks and attempts. They hold names, ids and reasons, and no text of a user's."""

import random
from typing import Any

from msgspec.structs import replace
from opentelemetry.trace import SpanKind

from waypost.errors import WaypostError
from waypost.v1.errors_pb2 import Error
from waypost_broker import clock, trace_context
from waypost_broker.api import Method
from waypost_broker.gate.call import Arrival, Proof
from waypost_broker.gate.gate import Gate
from waypost_broker.store.rows import TaskRow
from waypost_broker.tasks.machine import TERMINAL, TOOL, TRANSITIONS, Step
from waypost_broker.trace_context import Place
from waypost_broker.tracing.export import Exporter, place_in


class TracedGate(Gate):
    def __init__(self, exporter: Exporter, *parts: Any, **named_parts: Any) -> None:
        super().__init__(*parts, **named_parts)
        self._exporter = exporter

    async def call(
        self, method: Method, request: Any, proof: Proof, arrival: Arrival, *rest: Any, **named: Any
    ) -> Any:
        # Anyone could otherwise fill the receiver.
        if method.is_public:
            return await super().call(method, request, proof, arrival, *rest, **named)
        parent, span_id = arrival.place or place_in(arrival.headers), f"{random.getrandbits(64) or 1:016x}"
        if parent:
            place = replace(parent, span_id=span_id)
        else:
            place = Place(arrival.trace_id, span_id, int(self._exporter.samples(arrival.trace_id)))
        # An A2A or MCP request makes several calls, and a trace has one root.
        arrival.place = parent or place
        started, refusal = clock.now(), None
        try:
            return await super().call(method, request, proof, replace(arrival, place=place), *rest, **named)
        except WaypostError as error:
            refusal = error
            raise
        finally:
            if place.is_sampled:
                facts = {
                    "waypost.edge": arrival.edge,
                    "waypost.tenant": proof.caller.tenant,
                    "waypost.caller": proof.caller.name,
                    "waypost.trace_id": arrival.trace_id,
                    "error.type": refusal.reason if refusal else "",
                }
                parent_id, times = parent.span_id if parent else "", (started, clock.now())
                is_failure = bool(refusal and refusal.http_status >= 500)
                self._exporter.export(
                    method.name, SpanKind.SERVER, place, parent_id, times, facts, is_failure
                )


def export_ended(exporter: Exporter, step: Step) -> None:
    """For a step that is stored. Only one node's can be, so no span is sent twice."""
    before, task = step.before, step.task
    if not task.trace or not (parent := trace_context.read(task.trace)).is_sampled:
        return
    own, name = trace_context.span_of(task), task.agent_type.removeprefix(TOOL)
    if before.node and not step.holds(before.attempt):
        state, content = next(news for news in step.content if news[0] in TRANSITIONS)
        reason = content.error.reason if content else ""
        exporter.export(
            f"attempt {name}",
            SpanKind.CLIENT,
            trace_context.span_of(task, before.attempt),
            own.span_id,
            (trace_context.read(before.trace).leased_at, step.now),
            _facts(task, state, before.attempt, reason),
            bool(reason) and state in ("submitted", "failed") and reason != "RELEASED",
        )
    if task.state in TERMINAL and before.state not in TERMINAL:
        kind = "run" if task.flow_version else "tool" if task.agent_type.startswith(TOOL) else "task"
        reason = "" if task.state == "completed" else Error.FromString(task.error).reason
        facts = _facts(task, task.state, task.attempt, reason) | {"waypost.reported_tokens": task.tokens}
        times, is_failure = (task.created_at, step.now), task.state == "failed"
        exporter.export(f"{kind} {name}", SpanKind.INTERNAL, own, parent.span_id, times, facts, is_failure)


def _facts(task: TaskRow, state: str, attempt: int, reason: str) -> dict[str, str | int]:
    return {
        "waypost.tenant": task.tenant,
        "waypost.task_id": task.task_id,
        "waypost.agent_type": task.agent_type,
        "waypost.node_id": task.node_id,
        "waypost.attempt": attempt,
        "waypost.state": state,
        "error.type": reason,
    }
