"""Decides a run: from a plan, a trace and what just happened, to new facts and tasks to start. No I/O.

Live runs, simulation and replay all drive it in one way: tell it the news, then take each `next_start`.
"""

from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from waypost.errors import SchemaViolation, SecretDetected, TooLarge, WaypostError
from waypost.v1 import nodes_pb2 as pb
from waypost.v1.approvals_pb2 import ApprovalPolicy
from waypost.v1.errors_pb2 import Error
from waypost_broker import payloads
from waypost_broker.config import Limits
from waypost_broker.expressions.language import ExpressionError
from waypost_broker.expressions.values import encode, merged
from waypost_broker.flows import endings, guards
from waypost_broker.flows.plan import Edge, Loop, Node, Plan
from waypost_broker.flows.scope import Scope
from waypost_broker.flows.trace import LIVE, Trace
from waypost_broker.refusals import error_message

_MAX_FACTS_AT_ONCE = 5000
_OUTCOMES = {"DEADLINE_EXCEEDED": "timeout", "APPROVAL_REJECTED": "rejected", "APPROVAL_EXPIRED": "expired"}


class Start(NamedTuple):
    """A node that needs a task. Answer with `started` or `refused`."""

    node: Node
    round: int
    data: bytes
    value: Any
    approval: ApprovalPolicy | None


class Engine:
    def __init__(self, plan: Plan, run: dict[str, str], run_input: bytes, limits: Limits) -> None:
        self.plan = plan
        self.trace = Trace()
        self.scope = Scope(plan, self.trace, run, run_input)
        self.facts: list[pb.NodeTrace] = []
        """Applied to the trace, and yet to be stored."""
        self.recalled: list[tuple[str, str]] = []
        """Tasks to cancel, and why."""
        self.check_context: Callable[[Any], None] | None = None
        self.result: bytes | None = None
        self.error: Error | None = None
        self._limits = limits
        self._due: deque[Node | Loop] = deque()

    @property
    def has_ended(self) -> bool:
        return self.result is not None or self.error is not None

    def begin(self) -> None:
        """Look at every node, for a run that is new or goes on from another's trace."""
        self._due += self.plan.nodes.values()
        self._due += (node.loop for node in self.plan.nodes.values() if node.loop)

    def next_start(self) -> Start | None:
        """None once the run has ended, or can only wait."""
        while self._due and not self.has_ended:
            due = self._due.popleft()
            if isinstance(due, Loop):
                self._review_loop(due)
            elif self.trace.current(due.node_id).state == pb.NODE_STATE_PENDING and (
                start := self._review(due)
            ):
                return start
        if not (self.trace.live or self.has_ended):
            try:
                self.result, _ = self._document(self.scope.result(), "result")
            except (ExpressionError, WaypostError) as fault:
                self._end(endings.fault(fault, "result_mapping"))
        return None

    def started(self, start: Start, **facts: Any) -> None:
        state = pb.NODE_STATE_WAITING if facts.get("approval_id") else pb.NODE_STATE_RUNNING
        self._record(start.node, state, round=start.round, **facts)

    def refused(self, start: Start, refusal: WaypostError) -> None:
        given = b"" if isinstance(refusal, SecretDetected) else start.data
        error = error_message(refusal)
        if isinstance(refusal, SchemaViolation) and (paths := self.scope.dead_ends(start.node)):
            error.message += f" The mapping found nothing at {', '.join(paths[:5])}."
        self.fail(start.node, error, round=start.round, input=given)

    def mark(self, node: Node, state: pb.NodeState.ValueType, **facts: Any) -> None:
        """How a node that is under way is getting on."""
        if state != pb.NODE_STATE_RUNNING or self.trace.current(node.node_id).state != state:
            self._record(node, state, **facts)

    def complete(self, node: Node, output: bytes, **facts: Any) -> None:
        fact = self._record(node, facts.pop("state", pb.NODE_STATE_COMPLETED), output=output, **facts)
        if node.context_mapping and output:
            try:
                self._write_context(node.context_mapping.evaluate(self.scope.of(node)))
            except (ExpressionError, WaypostError) as fault:
                self._abort(node, endings.fault(fault, "context_mapping"))
                return
        self._fire(node, fact, (edge for edge in node.outgoing if "success" in edge.outcomes))

    def fail(self, node: Node, error: Error, **facts: Any) -> None:
        fact = self._record(node, pb.NODE_STATE_FAILED, error=error, **facts)
        outcome = _OUTCOMES.get(error.reason, "error")
        if outcome == "timeout" and not any(outcome in edge.outcomes for edge in node.outgoing):
            outcome = "error"
        self._fire(node, fact, (edge for edge in node.outgoing if outcome in edge.outcomes))
        if not (fact.fired_edges or node.is_contender):
            self._end(endings.node_failed(node.node_id, error))

    def custom_event(self, node: Node, name: str, data: bytes) -> None:
        """Each edge fires at most once in a round."""
        entry = self.trace.current(node.node_id)
        if edges := [
            edge for edge in node.outgoing if edge.event == name and edge.index not in entry.fired_edges
        ]:
            events = encode({**self.scope.value(entry.events or b"{}"), name: self.scope.value(data)})
            self._fire(node, self._record(node, pb.NODE_STATE_RUNNING, events=events), edges)

    def restart(self, node: Node, note: str, **facts: Any) -> None:
        if self.trace.current(node.node_id).state in LIVE:
            self._cancel(node, note, **facts)
        self._record(node, pb.NODE_STATE_PENDING, note=note, **facts)
        self._due.append(node)

    def _review(self, node: Node) -> Start | None:
        arrivals = []
        # The last edge is the likeliest to be undecided.
        for edge in reversed(node.incoming):
            if fired := self._has_fired(edge):
                arrivals.append(edge)
            elif fired is None and not node.any_of:
                return None
        if not arrivals and any(self._has_fired(edge) is None for edge in node.incoming):
            return None
        arrivals.reverse()
        looped = [
            edge
            for edge in (node.loop.back_edges if node.loop else ())
            if edge.index in self.trace.previous(edge.source.node_id).fired_edges
        ]
        failed = [] if looped or (arrivals and node.any_of) else self._unmended(node, arrivals)
        if failed:
            self._skip(node, f"{failed[0]} failed before it.", failed)
        elif node.incoming and not (arrivals or looped):
            self._skip(node, "No edge to it fired.")
        else:
            return self._start(node, looped or arrivals)
        return None

    def _start(self, node: Node, arrivals: list[Edge]) -> Start | None:
        number, look_up = self.trace.current(node.node_id).round + 1, self.scope.of(node)
        try:
            if node.when and not node.when.holds(look_up):
                self._skip(node, "Its condition is false.")
                self._end_race(node)
                return None
            data, value = self._document(self.scope.input_of(node, arrivals, look_up), "input")
            is_asked = node.approval and (not node.approval_when or node.approval_when.holds(look_up))
        except (ExpressionError, WaypostError) as fault:
            self.fail(node, endings.fault(fault, "input"), round=number)
            return None
        if number > self.plan.max_rounds:
            self._end(endings.round_limit(node.node_id, self.plan.max_rounds))
        elif guard := next(
            (guard for guard in node.guards if guards.goes_around(self.trace, node, guard, arrivals)), None
        ):
            self._end(endings.approval_bypassed(node.node_id, guard.node_id))
        else:
            self._end_race(node)
            approval = node.approval if is_asked else guards.to_ask_again(self.trace, node)
            if node.has_agent or approval:
                return Start(node, number, data, value, approval)
            self.complete(node, data, round=number, input=data)
        return None

    def _unmended(self, node: Node, arrivals: list[Edge]) -> list[str]:
        """The failed nodes whose branches are missing here, unless what took over from them arrives."""
        failed: dict[str, None] = {}
        for edge in node.incoming if len(arrivals) < len(node.incoming) else ():
            entry = self.trace.current(edge.source.node_id)
            if edge.index not in entry.fired_edges:
                has_failed = entry.state == pb.NODE_STATE_FAILED and "success" in edge.outcomes
                failed |= dict.fromkeys([entry.node_id] if has_failed else entry.failed_nodes)
        sources = {edge.source for edge in arrivals}
        return [
            node_id
            for node_id in failed
            if self.plan.nodes[node_id] not in sources and sources.isdisjoint(self.plan.nodes[node_id].later)
        ]

    def _skip(self, node: Node, note: str, failed: Iterable[str] = ()) -> None:
        self._record(node, pb.NODE_STATE_SKIPPED, note=note, failed_nodes=failed)
        self._touch(node.outgoing)
        if not node.is_contender:
            # A contender's failure was borne only while another could still win.
            for entry in map(self.trace.current, failed):
                if entry.state == pb.NODE_STATE_FAILED and not entry.fired_edges:
                    self._end(endings.node_failed(entry.node_id, entry.error))

    def _end_race(self, join: Node) -> None:
        for node in join.contenders:
            entry, note = self.trace.current(node.node_id), f"Another branch reached {join.node_id} first."
            if entry.state == pb.NODE_STATE_PENDING:
                self._record(node, pb.NODE_STATE_SKIPPED, note=note)
            elif entry.state in LIVE and not entry.fired_edges:
                self._cancel(node, note)

    def _review_loop(self, loop: Loop) -> None:
        verdicts = [self._has_fired(edge) for edge in loop.back_edges]
        if None in verdicts:
            return
        if not any(verdicts):
            self._touch(loop.exits)
            return
        for node in loop.body:
            if node.node_id in self.trace.live:
                self._cancel(node, f"The loop went back to {loop.head.node_id}.")
            self._record(node, pb.NODE_STATE_PENDING)
        self._due += loop.body

    def _has_fired(self, edge: Edge) -> bool | None:
        """None until that is settled."""
        for loop in edge.held_by:
            if any(self._has_fired(back) is not False for back in loop.back_edges):
                return None
        entry = self.trace.current(edge.source.node_id)
        if edge.index in entry.fired_edges:
            return True
        return None if entry.state in LIVE or entry.state == pb.NODE_STATE_PENDING else False

    def _fire(self, node: Node, fact: pb.NodeTrace, candidates: Iterable[Edge]) -> None:
        """The conditions read the fact, so their verdicts join it after it is applied."""
        entry, look_up, fired = self.trace.current(node.node_id), self.scope.of(node), []
        for edge in candidates:
            if 0 < edge.max_rounds <= self.trace.current(edge.target.node_id).round:
                continue
            try:
                if edge.index not in entry.fired_edges and (not edge.when or edge.when.holds(look_up)):
                    fired.append(edge.index)
            except ExpressionError as fault:
                self._abort(node, endings.fault(fault, f"edge to {edge.target.node_id}"))
                return
        fact.fired_edges.extend(fired)
        entry.fired_edges.extend(fired)
        self._touch(node.outgoing)

    def _touch(self, edges: Iterable[Edge]) -> None:
        self._due += (
            edge.target.loop if edge.max_rounds and edge.target.loop else edge.target for edge in edges
        )

    def _write_context(self, patch: Any) -> None:
        if not isinstance(patch, dict):
            raise WaypostError("It must give an object.")
        data, value = self._document(merged(self.scope.value(self.scope.context), patch), "context")
        if self.check_context:
            self.check_context(value)
        self.scope.context = data

    def _document(self, value: Any, what: str) -> tuple[bytes, Any]:
        return payloads.parse(encode(value), what, self._limits)

    def _cancel(self, node: Node, note: str, **facts: Any) -> None:
        self.recalled.append((self.trace.current(node.node_id).task_id, note))
        self._record(node, pb.NODE_STATE_CANCELED, note=note, **facts)

    def _abort(self, node: Node, error: Error) -> None:
        """The definition is at fault and not the agent, so no error edge takes it."""
        if entry := self.trace.live.get(node.node_id):
            self.recalled.append((entry.task_id, error.message))
        self._record(node, pb.NODE_STATE_FAILED, error=error)
        self._end(endings.node_failed(node.node_id, error))

    def _record(self, node: Node, state: pb.NodeState.ValueType, **facts: Any) -> pb.NodeTrace:
        facts.setdefault("round", self.trace.current(node.node_id).round)
        fact = pb.NodeTrace(node_id=node.node_id, state=state, **facts)
        self.facts.append(fact)
        self.trace.apply(fact)
        if self.trace.size > (maximum := self._limits.task_bytes):
            message = f"The run's trace is over its limit of {maximum} task_bytes."
            self._end(error_message(TooLarge(message, limit="task_bytes", maximum=maximum)))
        elif len(self.facts) > _MAX_FACTS_AT_ONCE:
            message = f"The run took over {_MAX_FACTS_AT_ONCE} steps without waiting for an agent."
            self._end(error_message(TooLarge(message, limit="run_steps", maximum=_MAX_FACTS_AT_ONCE)))
        return fact

    def _end(self, error: Error) -> None:
        self.error = self.error or error
