"""Checks a plan's expressions and mappings against the schemas of its agents."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from waypost._paths import format_path
from waypost_broker.expressions.language import Expression
from waypost_broker.expressions.mapping import Mapping, compile_mapping
from waypost_broker.expressions.rules import key_path
from waypost_broker.expressions.values import Path
from waypost_broker.flows.filters import meanings
from waypost_broker.flows.plan import Edge, Node, Plan
from waypost_broker.flows.problems import Place, Problems
from waypost_broker.schemas.graph import SchemaGraph
from waypost_broker.schemas.registry import Schema
from waypost_broker.typecheck.mapping import Finding, Sources, check_expression, check_fit
from waypost_broker.typecheck.shapes import nearest_field, step_into


@dataclass(slots=True)
class Shapes:
    """The schemas that are known of a flow. With none, anything goes."""

    input: Schema | None = None
    result: Schema | None = None
    outputs: dict[str, Schema] = field(default_factory=dict)
    inputs: dict[str, list[Schema]] = field(default_factory=dict)
    """By node. Its input must fit one of them."""


class FitCheck:
    def __init__(self, plan: Plan, shapes: Shapes, problems: Problems) -> None:
        self._plan = plan
        self._shapes = shapes
        self._problems = problems
        self._graphs: dict[str, SchemaGraph] = {}
        outputs: dict[Path, SchemaGraph | None] = {
            (node.node_id, "output"): self._output(node) for node in plan.nodes.values()
        }
        self._sources = Sources({("input",): self._graph(shapes.input), **outputs})

    def run(self) -> None:
        for node in self._plan.nodes.values():
            self._condition(node.when, (*node.place, "when"))
            self._condition(node.approval_when, (*node.place, "approval", "when"))
            for place, when, _ in node.conditions:
                self._condition(when, (*place, "when"))
            self._mapping(node.context_mapping, None, (*node.place, "context_mapping"))
            targets = self._shapes.inputs.get(node.node_id) or (None,)
            closest: list[Finding] = min((list(self._input(node, target)) for target in targets), key=len)
            self._report(closest)
        for edge in self._plan.edges:
            self._condition(edge.when, (*edge.place, "when"))
            self._filter(edge)
        self._mapping(self._plan.result_mapping, self._shapes.result, ("result_mapping",))

    def _input(self, node: Node, target: Schema | None) -> Iterator[Finding]:
        graph, place = self._graph(target), (*node.place, "input_mapping")
        if node.mapping:
            findings = _placed(place, check_fit(self._sources, graph, node.mapping))
        elif path := _passed_on(node):
            whole = compile_mapping("$" + "".join(f'["{step}"]' for step in path), lambda *_: None)
            why = f" (with no input_mapping, the node is given $.{format_path(path)})"
            findings = [
                replace(found, location=place, message=found.message + why, column=0)
                for found in check_fit(self._sources, graph, whole)
            ]
        else:
            findings = []
        # Several conditions that set one field may well cover every case between them.
        settings = Counter(
            into for _, _, mapping in node.conditions if mapping for into in _fields_set(mapping)
        )
        for found in findings:
            steps = tuple(step for key in found.location[len(place) :] for step in _steps(key))
            if found.kind != "unmapped-field" or settings[steps] < 2:
                yield from _unless_allowed(found, target)
        for where, _, mapping in node.conditions:
            over = check_fit(self._sources, graph, mapping, partial=True) if mapping else []
            for found in _placed((*where, "then", "input_mapping"), over):
                yield from _unless_allowed(found, target)

    def _filter(self, edge: Edge) -> None:
        """A misspelt field would hide nothing."""
        if not (edge.filter and (graph := self._output(edge.source))):
            return
        written = self._plan.definition.edges[edge.index]
        for key in ("include", "exclude"):
            for index, text in enumerate(getattr(written.filter, key)):
                (part, *steps), shape = next(iter(meanings(text, written)), ("",)), [graph.root]
                for step in steps if part == "output" else ():
                    inner = step_into(shape, step)
                    if inner is None and (items := step_into(shape, 0)) is not None:
                        shape, inner = items, step_into(items, step)
                    if inner is None:
                        message = f"the output has no field {format_path(steps)}{nearest_field(shape, step)}"
                        self._problems.add("unknown-path", (*edge.place, "filter", key, index), message)
                        break
                    shape = inner

    def _output(self, node: Node) -> SchemaGraph | None:
        for _ in self._plan.nodes:
            if node.has_agent or node.mapping or node.conditions or not (path := _passed_on(node)):
                break
            if path == ("input",):
                return self._graph(self._shapes.input)
            node = self._plan.nodes[str(path[0])]
        return self._graph(self._shapes.outputs.get(node.node_id))

    def _graph(self, schema: Schema | None) -> SchemaGraph | None:
        if schema and schema.row.schema_id not in self._graphs:
            self._graphs[schema.row.schema_id] = SchemaGraph(schema.json_schema)
        return self._graphs[schema.row.schema_id] if schema else None

    def _condition(self, when: Expression | None, place: Place) -> None:
        if when:
            self._report(_placed(place, check_expression(self._sources, when, "boolean")))

    def _mapping(self, mapping: Mapping | None, target: Schema | None, place: Place) -> None:
        findings = check_fit(self._sources, self._graph(target), mapping) if mapping else []
        self._report(kept for found in _placed(place, findings) for kept in _unless_allowed(found, target))

    def _report(self, findings: Iterable[Finding]) -> None:
        for found in findings:
            self._problems.add(found.kind, found.location, found.message, found.column)


def _passed_on(node: Node) -> Path:
    """What a node with no mapping is given, if that is always one thing, whole."""
    match node.incoming:
        case _ if node.loop:
            return ()
        case []:
            return ("input",)
        case [edge] if edge.outcomes == {"success"} and not (edge.event or edge.filter):
            return (edge.source.node_id, "output")
    return ()


def _placed(place: Place, findings: list[Finding]) -> list[Finding]:
    return [replace(found, location=(*place, *found.location)) for found in findings]


def _steps(key: str | int) -> Path:
    return key_path(key) if isinstance(key, str) else (key,)


def _fields_set(mapping: Mapping) -> list[Path]:
    return [entry.field for entry in getattr(mapping.rule, "entries", ())]


def _unless_allowed(found: Finding, target: Schema | None) -> list[Finding]:
    """An open schema takes a field that it does not declare, unless that looks like a slip of the pen."""
    is_open = target and target.json_schema.get("additionalProperties") is not False
    return (
        [] if found.kind == "unknown-field" and is_open and "did you mean" not in found.message else [found]
    )
