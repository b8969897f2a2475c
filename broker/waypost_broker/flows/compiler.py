"""Turns a definition into a plan. What cannot be compiled is reported and left out."""

import re
from collections.abc import Callable
from typing import Any

import msgspec

from waypost.errors import WaypostError
from waypost.v1 import flow_definition_pb2 as pb
from waypost.v1.approvals_pb2 import ApprovalPolicy
from waypost_broker import checks, payloads
from waypost_broker.approvals.policy import admit_policy
from waypost_broker.expressions.language import Expression, ExpressionError, compile_expression
from waypost_broker.expressions.mapping import Mapping, compile_mapping
from waypost_broker.flows import graph
from waypost_broker.flows.filters import Fields, Filter, meanings
from waypost_broker.flows.plan import RESERVED, Condition, Edge, Node, Plan
from waypost_broker.flows.problems import Place, Problems
from waypost_broker.flows.retries import parse_retry
from waypost_broker.gate import grants
from waypost_broker.schemas.wording import shown, suggestion
from waypost_broker.tasks.lineage import MAX_TOKENS
from waypost_broker.tasks.machine import Retries, Retry

_NODE_ID = re.compile(r"[\w.-]{1,128}")
_MAX_ROUNDS = 1000
_MAX_SECONDS = 30 * 86400


def compile_plan(definition: pb.FlowDefinition, problems: Problems) -> Plan:
    return _Compiler(definition, problems).plan()


class _Compiler:
    def __init__(self, definition: pb.FlowDefinition, problems: Problems) -> None:
        self._definition = definition
        self._problems = problems
        self._nodes: dict[str, Node] = {}
        self._retries: dict[tuple[Node, str], Retry] = {}

    def plan(self) -> Plan:
        definition, stop = self._definition, self._definition.stop
        self._check(("flow_id",), checks.name, definition.flow_id, "flow_id")
        self._check(("description",), checks.text, definition.description, "description", 4000)
        self._check(("allowed_callers",), checks.principals, definition.allowed_callers, "allowed_callers")
        if not definition.nodes:
            self._problems.add("missing-value", ("nodes",), "a flow needs at least one node")
        for index, node in enumerate(definition.nodes):
            self._add_node(node, ("nodes", index))
        edges = [edge for place in enumerate(definition.edges) if (edge := self._edge(*place))]
        for compiled in self._nodes.values():
            on_error = self._retries.get((compiled, "on_error"), Retry())
            on_timeout = self._retries.get((compiled, "on_timeout"), on_error)
            compiled.retries = payloads.encode(Retries(on_error, on_timeout)).decode()
            compiled.max_attempts = max(on_error.max_attempts, on_timeout.max_attempts)
        plan = Plan(
            definition,
            self._nodes,
            edges,
            self._mapping(definition.result_mapping, ("result_mapping",)),
            self._number(stop, ("stop", "max_rounds"), _MAX_ROUNDS) or 20,
            self._number(stop, ("stop", "token_budget"), MAX_TOKENS) or 1_000_000,
            self._number(stop, ("stop", "timeout_seconds"), _MAX_SECONDS) or 1800,
        )
        graph.connect(plan, self._problems)
        self._require_approvals()
        plan.writes_context = any(node.context_mapping for node in plan.nodes.values())
        plan.uses_context = plan.writes_context or any(read.path[0] == "context" for read in plan.reads())
        return plan

    def _add_node(self, given: pb.FlowNode, place: Place) -> None:
        ranked = sorted(enumerate(given.conditions), key=lambda pair: (pair[1].priority, -pair[0]))
        node = Node(
            place,
            given.node_id,
            given.agent_type,
            given.skill,
            self._mapping(given.input_mapping, (*place, "input_mapping")),
            [self._condition(condition, (*place, "conditions", index)) for index, condition in ranked],
            self._expression(given.when, (*place, "when")),
            given.join == pb.JOIN_ANY,
            given.fallback_schema,
            self._number(given, (*place, "timeout_seconds"), _MAX_SECONDS),
            given.approval if given.HasField("approval") else None,
            self._expression(given.approval.when, (*place, "approval", "when")),
            self._object_mapping(given.context_mapping, (*place, "context_mapping")),
            self._scopes(given.scopes, (*place, "scopes")),
            tool=given.tool,
        )
        if given.tool and (given.agent_type or given.skill or given.fallback_schema):
            self._problems.add(
                "bad-value", (*place, "tool"), "does not go with agent_type, skill or fallback_schema"
            )
        self._check((*place, "approval"), admit_policy, given.approval, True)
        if given.retry:
            self._retry(node, "on_error", given.retry, (*place, "retry"))
        for key in ("fallback_schema", "timeout_seconds"):
            if getattr(given, key) and not node.has_agent:
                self._problems.add("bad-value", (*place, key), "needs a node with an agent_type or a skill")
        if not _NODE_ID.fullmatch(node.node_id) or node.node_id in RESERVED:
            message = f"needs up to 128 letters, digits, '_', '.' and '-', and is not {', '.join(RESERVED)}"
            self._problems.add("bad-value", (*place, "node_id"), message)
        elif self._nodes.setdefault(node.node_id, node) is not node:
            self._problems.add("duplicate-node", (*place, "node_id"), "another node has this id")

    def _scopes(self, source: bytes, place: Place) -> tuple[str, ...]:
        """JSON, because a repeated field could not tell an empty list from none."""
        if not source:
            return grants.EVERYTHING
        try:
            listed = msgspec.json.decode(source, type=list[str])
        except msgspec.DecodeError:
            self._problems.unreadable(place, "must be a list of scopes")
            return ()
        return self._check(place, grants.admit_scopes, listed, "scopes") or ()

    def _condition(self, given: pb.MappingCondition, place: Place) -> Condition:
        for key, value in (("when", given.when), ("then", given.then.input_mapping)):
            if not value:
                self._problems.add("missing-value", (*place, key), "needs `when` and `then.input_mapping`")
        mapping = self._object_mapping(given.then.input_mapping, (*place, "then", "input_mapping"))
        return Condition(place, self._expression(given.when, (*place, "when")), mapping)

    def _edge(self, index: int, given: pb.FlowEdge) -> Edge | None:
        place = ("edges", index)
        source, target = (self._named(getattr(given, key), (*place, key)) for key in ("from", "to"))
        when = self._expression(given.when, (*place, "when"))
        outcomes = {name for name in ("rejected", "expired") if getattr(given, f"on_{name}")}
        retried = set()
        for name in ("error", "timeout"):
            key = f"on_{name}"
            match msgspec.json.decode(getattr(given, key) or b"false"):
                case True:
                    outcomes.add(name)
                case str(text):
                    retried.add(name)
                    self._retry(source, key, text, (*place, key))
                case other if other not in (False, None):
                    self._problems.unreadable((*place, key), 'must be true, false or "retry(3, 5000)"')
        if given.on_success if given.HasField("on_success") else not (outcomes or given.on_custom_event):
            outcomes.add("success")
        else:
            # With no success to carry, the edge is for when the retries run out.
            outcomes |= retried
        if given.on_custom_event:
            self._check((*place, "on_custom_event"), checks.name, given.on_custom_event, "on_custom_event")
        include, exclude = (self._filtered(given, (*place, "filter", key)) for key in ("include", "exclude"))
        if given.HasField("filter") and not (given.filter.include or given.filter.exclude):
            self._problems.add("missing-value", (*place, "filter"), "names no field, so it would hide none")
        rounds = self._number(given, (*place, "max_rounds"), _MAX_ROUNDS)
        if not (source and target):
            return None
        hidden = Filter(include, exclude) if include or exclude else None
        return Edge(index, source, target, frozenset(outcomes), given.on_custom_event, when, hidden, rounds)

    def _require_approvals(self) -> None:
        for index, node_id in enumerate(self._definition.stop.required_approvals):
            if node := self._named(node_id, ("stop", "required_approvals", index)):
                if node.approval_when:
                    message = "the node is among required_approvals, so it always needs one"
                    self._problems.add("bad-value", (*node.place, "approval", "when"), message)
                node.approval = node.approval or ApprovalPolicy()
                for later in node.later:
                    later.guards.append(node)
        required = self._definition.stop.required_approvals
        for node in self._nodes.values():
            if node.approval and (node.node_id in required or not node.has_agent):
                for edge in node.outgoing:
                    if "success" in edge.outcomes and not edge.max_rounds:
                        node.released |= {edge.target, *edge.target.later}
                for later in node.released:
                    later.released_by.append(node)

    def _named(self, node_id: str, place: Place) -> Node | None:
        if node_id not in self._nodes:
            message = f"there is no node {shown(node_id)}{suggestion(node_id, self._nodes)}"
            self._problems.add("unknown-node", place, message)
        return self._nodes.get(node_id)

    def _retry(self, node: Node | None, trigger: str, text: str, place: Place) -> None:
        try:
            retry = parse_retry(text)
        except ValueError as error:
            self._problems.add("bad-retry", place, str(error))
            return
        if node and self._retries.setdefault((node, trigger), retry) != retry:
            self._problems.add("bad-retry", place, f"{node.node_id} is given another retry elsewhere")

    def _filtered(self, edge: pb.FlowEdge, place: Place) -> Fields:
        fields = [meanings(text, edge) for text in getattr(edge.filter, str(place[-1]))]
        for index, field in enumerate(fields):
            if not field:
                self._problems.add("bad-value", (*place, index), "must name a field, as output.summary does")
        return tuple(meant for field in fields for meant in field)

    def _expression(self, text: str, place: Place) -> Expression | None:
        try:
            return compile_expression(text) if text else None
        except ExpressionError as error:
            self._problems.add("bad-expression", place, error.message, error.column)
            return None

    def _mapping(self, source: bytes, place: Place) -> Mapping | None:
        def report(location: Place, message: str, column: int) -> None:
            self._problems.add("bad-expression", (*place, *location), message, column)

        return compile_mapping(msgspec.json.decode(source), report) if source else None

    def _object_mapping(self, source: bytes, place: Place) -> Mapping | None:
        if source and not source.lstrip().startswith((b"{", b'"$')):
            self._problems.unreadable(place, "must be an object, or an expression that gives one")
            return None
        return self._mapping(source, place)

    def _number(self, holder: Any, place: Place, maximum: int) -> Any:
        key = str(place[-1])
        return self._check(place, checks.within, getattr(holder, key), key, maximum) or 0

    def _check(self, place: Place, check: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return check(*arguments)
        except WaypostError as refusal:
            self._problems.add("bad-value", place, refusal.message)
            return None
