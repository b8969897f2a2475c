"""A definition, compiled: what the engine follows."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from waypost.v1.approvals_pb2 import ApprovalPolicy
from waypost.v1.flow_definition_pb2 import FlowDefinition
from waypost_broker.expressions.language import Expression
from waypost_broker.expressions.mapping import Mapping
from waypost_broker.expressions.references import references
from waypost_broker.expressions.values import Path
from waypost_broker.flows.filters import Filter
from waypost_broker.flows.problems import Place

RESERVED = ("input", "context", "run")
RUN_FIELDS = ("run_id", "flow_id", "context_id", "submitted_by")
NODE_FIELDS = ("output", "error", "events", "state", "round")


class Read(NamedTuple):
    """One path that an expression reads."""

    place: Place
    column: int
    path: Path
    hint: str
    into: Path | None = None
    """The field that it goes into. None in a condition."""


def reads_of(source: Expression | Mapping | None, place: Place) -> Iterator[Read]:
    if isinstance(source, Mapping):
        for location, into, reference in source.references:
            yield Read((*place, *location), reference.column, reference.path, reference.hint, into)
    elif source:
        for reference in references(source.tree, "boolean"):
            yield Read(place, reference.column, reference.path, reference.hint)


class Condition(NamedTuple):
    place: Place
    when: Expression | None
    mapping: Mapping | None


@dataclass(eq=False, repr=False, slots=True)
class Node:
    place: Place
    node_id: str
    agent_type: str
    skill: str
    mapping: Mapping | None
    conditions: list[Condition]
    """The one that wins is last."""
    when: Expression | None
    any_of: bool
    fallback_schema: str
    timeout_seconds: float
    approval: ApprovalPolicy | None
    approval_when: Expression | None
    context_mapping: Mapping | None
    scopes: tuple[str, ...]
    """The most that its task gets of the run's."""
    tool: str = ""
    retries: str = ""
    """As a task keeps them."""
    max_attempts: int = 1
    incoming: list["Edge"] = field(default_factory=list)
    """Without those that loop back to it."""
    outgoing: list["Edge"] = field(default_factory=list)
    loop: "Loop | None" = None
    """The loop that it is the head of."""
    later: set["Node"] = field(default_factory=set)
    """All that it leads to without looping."""
    contenders: list["Node"] = field(default_factory=list)
    """For an any-of join, the nodes that lead nowhere else."""
    is_contender: bool = False
    guards: list["Node"] = field(default_factory=list)
    """The required approvals that lead to it."""
    released: set["Node"] = field(default_factory=set)
    """For an approval node or a required approval, all that its success leads to."""
    released_by: list["Node"] = field(default_factory=list)
    filters: dict[str, frozenset[Filter]] = field(default_factory=dict)
    """What stands between it and each node before it."""

    @property
    def has_agent(self) -> bool:
        """A tool counts as one."""
        return bool(self.agent_type or self.skill or self.tool)

    def input_reads(self) -> Iterator[Read]:
        """All that decides whether it starts, and with what."""
        yield from reads_of(self.when, (*self.place, "when"))
        yield from reads_of(self.mapping, (*self.place, "input_mapping"))
        for place, when, mapping in self.conditions:
            yield from reads_of(when, (*place, "when"))
            yield from reads_of(mapping, (*place, "then", "input_mapping"))
        yield from reads_of(self.approval_when, (*self.place, "approval", "when"))

    def context_reads(self) -> Iterator[Read]:
        return reads_of(self.context_mapping, (*self.place, "context_mapping"))

    def ending_reads(self) -> Iterator[Read]:
        """These may read the node itself."""
        yield from self.context_reads()
        for edge in self.outgoing:
            yield from reads_of(edge.when, (*edge.place, "when"))


@dataclass(eq=False, repr=False, slots=True)
class Edge:
    index: int
    source: Node
    target: Node
    outcomes: frozenset[str]
    """Of success, error, timeout, rejected and expired."""
    event: str
    when: Expression | None
    filter: Filter | None
    max_rounds: int
    held_by: list["Loop"] = field(default_factory=list)
    """The loops that it leaves. It counts only once they are over."""

    @property
    def place(self) -> Place:
        return ("edges", self.index)


@dataclass(eq=False, repr=False, slots=True)
class Loop:
    head: Node
    back_edges: list[Edge] = field(default_factory=list)
    body: list[Node] = field(default_factory=list)
    exits: list[Edge] = field(default_factory=list)


@dataclass(eq=False, repr=False, slots=True)
class Plan:
    definition: FlowDefinition
    nodes: dict[str, Node]
    edges: list[Edge]
    result_mapping: Mapping | None
    max_rounds: int
    token_budget: int
    timeout_seconds: float
    uses_context: bool = False
    writes_context: bool = False

    def reads(self) -> Iterator[Read]:
        for node in self.nodes.values():
            yield from node.input_reads()
            yield from node.ending_reads()
        yield from reads_of(self.result_mapping, ("result_mapping",))
