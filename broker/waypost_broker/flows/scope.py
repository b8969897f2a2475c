"""What expressions see of a run, and the inputs that are made from it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from waypost.errors import SchemaViolation
from waypost.v1.nodes_pb2 import NODE_STATE_COMPLETED, NODE_STATE_SKIPPED, NodeTrace
from waypost_broker.expressions import syntax
from waypost_broker.expressions.rules import Computed, Fields, Rule
from waypost_broker.expressions.values import MISSING, decode, merged
from waypost_broker.flows.plan import Edge, Node, Plan
from waypost_broker.flows.trace import STATE_NAMES, Trace

Lookup = Callable[[str], Any]


class Scope:
    def __init__(self, plan: Plan, trace: Trace, run: dict[str, str], run_input: bytes) -> None:
        self.input = run_input
        self.context = b"null"
        self._plan = plan
        self._trace = trace
        self._run = run
        self._decoded: dict[bytes, Any] = {}

    def forget(self) -> None:
        """A run that waits keeps only bytes."""
        self._decoded.clear()
        self.context = b"null"

    def value(self, raw: bytes) -> Any:
        if raw not in self._decoded:
            self._decoded[raw] = decode(raw)
        return self._decoded[raw]

    def of(self, reader: Node | None) -> Lookup:
        """As this node may see it. The result, which is no node's, sees everything."""
        known: dict[str, Any] = {"run": self._run}

        def look_up(name: str) -> Any:
            if name not in known:
                if name in ("input", "context"):
                    known[name] = self.value(getattr(self, name))
                else:
                    known[name] = self._node(name, reader) if name in self._plan.nodes else MISSING
            return known[name]

        return look_up

    def input_of(self, node: Node, arrivals: Sequence[Edge], look_up: Lookup) -> Any:
        if node.mapping:
            value = node.mapping.evaluate(look_up)
        elif not arrivals:
            value = look_up("input")
        else:
            brought = {edge.source.node_id: self._brought(edge, look_up) for edge in arrivals}
            value = _joined(brought)
        for _, when, mapping in node.conditions:
            if when and mapping and when.holds(look_up):
                value = merged(value, mapping.evaluate(look_up))
        return value

    def dead_ends(self, node: Node) -> list[str]:
        """The paths of its mapping that lead nowhere, and so silently leave their fields out."""
        look_up = self.of(node)
        return [
            rule.expression.text
            for rule in _computed(node.mapping.rule if node.mapping else None)
            if isinstance(rule.expression.tree, syntax.Lookup)
            and rule.expression.evaluate(look_up) is MISSING
        ]

    def result(self) -> Any:
        if self._plan.result_mapping:
            return self._plan.result_mapping.evaluate(self.of(None))
        last = {
            node_id: self.value(entry.output)
            for node_id, node in self._plan.nodes.items()
            if (entry := self._trace.current(node_id)).output
            and (entry.state == NODE_STATE_COMPLETED or entry.operator)
            and not any(self._took_output(edge) for edge in node.outgoing if edge.index in entry.fired_edges)
        }
        return last if len(last) > 1 else next(iter(last.values()), None)

    def _took_output(self, edge: Edge) -> bool:
        target = self._trace.current(edge.target.node_id)
        return "success" in edge.outcomes and (target.state != NODE_STATE_SKIPPED or bool(target.operator))

    def _node(self, node_id: str, reader: Node | None) -> dict[str, Any]:
        entry = self._trace.latest(node_id)
        parts = self._parts(entry)
        for hidden in reader.filters.get(node_id, ()) if reader else ():
            parts = hidden.apply(parts)
        return {**parts, "state": STATE_NAMES[entry.state], "round": entry.round}

    def _parts(self, entry: NodeTrace) -> dict[str, Any]:
        parts = {}
        if entry.output:
            parts["output"] = self.value(entry.output)
        if entry.events:
            parts["events"] = self.value(entry.events)
        if reason := entry.error.reason:
            # A violation quotes values, which a filter may be there to keep back.
            message = (
                "The data does not fit its schema."
                if reason == SchemaViolation.reason
                else entry.error.message
            )
            parts["error"] = {"reason": reason, "message": message}
        return parts

    def _brought(self, edge: Edge, look_up: Lookup) -> Any:
        source = edge.source.node_id
        seen, entry = look_up(source), self._trace.latest(source)
        if edge.event and entry.events and edge.event in self.value(entry.events):
            return seen.get("events", {}).get(edge.event, {})
        if entry.HasField("error"):
            return {**self._run, "node_id": source, "error": seen.get("error", {})}
        return seen.get("output", {})


def _computed(rule: Rule | None) -> Iterator[Computed]:
    if isinstance(rule, Computed):
        yield rule
    elif isinstance(rule, Fields):
        for entry in rule.entries:
            yield from _computed(entry.rule)


def _joined(brought: dict[str, Any]) -> Any:
    """Objects are merged, and a later edge wins. Anything else goes under its node's id."""
    first, *rest = brought.values()
    if rest and not all(isinstance(value, dict) for value in brought.values()):
        return brought
    for value in rest:
        first = merged(first, value)
    return first
