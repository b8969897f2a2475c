"""Checks what each expression reads: that it is there by then, not filtered out, and approved."""

from collections.abc import Iterator

from waypost._paths import format_path
from waypost_broker.expressions.values import Path
from waypost_broker.flows.filters import overlap
from waypost_broker.flows.plan import NODE_FIELDS, RESERVED, RUN_FIELDS, Node, Plan, Read, reads_of
from waypost_broker.flows.problems import Problems, pointer
from waypost_broker.schemas.wording import shown, suggestion


def check_reads(plan: Plan, problems: Problems) -> None:
    loops = [set(node.loop.body) for node in plan.nodes.values() if node.loop]
    for node in plan.nodes.values():
        earlier = {other for other in plan.nodes.values() if node in other.later}
        earlier.update(*(body for body in loops if node in body))
        for read in node.input_reads():
            _check_known(plan, read, earlier, problems)
        for read in node.ending_reads():
            _check_known(plan, read, earlier | {node}, problems)
        if node.filters:
            _check_filters(plan, node, problems)
        if not node.has_agent:
            _check_edges_out_of_join(node, problems)
        if node.approval and not node.has_agent:
            _check_acts_on_approved(node, node, problems)
    for node in plan.nodes.values():
        if node.released_by and not node.approval:
            _check_reads_no_context(node, problems)
    for read in reads_of(plan.result_mapping, ("result_mapping",)):
        _check_known(plan, read, set(plan.nodes.values()), problems)


def _check_known(plan: Plan, read: Read, earlier: set[Node], problems: Problems) -> None:
    root, *rest = map(str, read.path)
    fields = RUN_FIELDS if root == "run" else NODE_FIELDS
    if root not in RESERVED and root not in plan.nodes:
        advice = (
            suggestion(root, [*RESERVED, *plan.nodes]) or "; a path starts with $.input, $.context or a node"
        )
        message = f"there is no node {shown(root)}{advice}"
    elif root in plan.nodes and plan.nodes[root] not in earlier:
        message = f"no edges lead from {root} to this node, so it may not have run yet"
    elif root not in ("input", "context") and rest and rest[0] not in fields:
        message = f"$.{root} has {', '.join(fields)}, not {shown(rest[0])}"
    else:
        return
    problems.add("unknown-path", read.place, message, read.column)


def _check_edges_out_of_join(node: Node, problems: Problems) -> None:
    for edge in node.outgoing:
        if edge.filter:
            message = (
                f"{node.node_id} only passes data on, which could still be read where it came from;"
                " filter the edge that leaves that agent's node"
            )
            problems.add("filtered-field", (*edge.place, "filter"), message)


def _check_filters(plan: Plan, target: Node, problems: Problems) -> None:
    """What it reads directly is masked in a run. What comes through a join or the context is refused."""
    seen: set[tuple[Node, Path]] = set()
    for read in _input_reads(target):
        source = str(read.path[0])
        if any(hidden.hides_all(read.path[1:]) for hidden in target.filters.get(source, ())):
            if read.column:
                message = f"a filter keeps {format_path(read.path)} from this node"
                problems.add("filtered-field", read.place, message, read.column)
            continue
        for carrier, path in _carried(plan, read.path, seen):
            source = str(path[0])
            unapplied = target.filters.get(source, frozenset()) - carrier.filters.get(source, frozenset())
            if any(hidden.hides_some(path[1:]) for hidden in unapplied):
                message = f"{carrier.node_id} would bring {format_path(path)} here, past a filter on {source}"
                problems.add("filtered-field", read.place, message, read.column)


def _input_reads(node: Node, inside: Path = ()) -> Iterator[Read]:
    """With no mapping, a node reads what its edges bring."""
    yield from node.input_reads()
    if not node.mapping:
        for edge in (*node.incoming, *(node.loop.back_edges if node.loop else ())):
            source = edge.source.node_id
            if "success" in edge.outcomes:
                yield Read(node.place, 0, (source, "output", *inside), "", ())
            if edge.outcomes - {"success"}:
                yield Read(node.place, 0, (source, "error"), "", ())
            if edge.event:
                yield Read(node.place, 0, (source, "events", edge.event, *inside), "", ())


def _carried(plan: Plan, wanted: Path, seen: set[tuple[Node, Path]]) -> Iterator[tuple[Node, Path]]:
    """Each node that the broker copies data through on its way to this path, and what that node reads."""
    unvisited = [wanted]
    while unvisited:
        root, *rest = unvisited.pop()
        passing = plan.nodes.get(str(root))
        if root == "context":
            inside = tuple(rest)
            reads = [(node, read) for node in plan.nodes.values() for read in node.context_reads()]
        elif passing and not passing.has_agent and rest[:1] in ([], ["output"]):
            inside = tuple(rest[1:])
            reads = [(passing, read) for read in _input_reads(passing, inside)]
            if inside and not passing.mapping:
                # A join of what are not all objects puts each under its node's id.
                by_id = _input_reads(passing, inside[1:])
                reads += [(passing, read) for read in by_id if read.path[0] == inside[0]]
        else:
            continue
        for node, read in reads:
            if read.into is not None and overlap(read.into, inside) and (node, read.path) not in seen:
                seen.add((node, read.path))
                unvisited.append(read.path)
                yield node, read.path


def _check_reads_no_context(node: Node, problems: Problems) -> None:
    told = {(problem.location, problem.column) for problem in problems.found}
    for read in node.input_reads():
        if read.path[0] == "context" and (pointer(read.place), read.column) not in told:
            gate = node.released_by[0].node_id
            message = (
                f"the context can change after {gate} is approved; read it there, or approve this node too"
            )
            problems.add("unapproved-input", read.place, message, read.column)


def _check_acts_on_approved(gate: Node, before: Node, problems: Problems) -> None:
    """An approval with no agent of its own covers the next agent, which must get only what was approved."""
    for edge in before.outgoing:
        node = edge.target
        if "success" not in edge.outcomes or node.approval or (edge.max_rounds and before is not gate):
            continue
        if (
            len(node.incoming) > 1
            or (before is gate and len(edge.outcomes) > 1)
            or edge.max_rounds
            or node.loop
        ):
            message = (
                f"{node.node_id} can be reached in another way than through the approval {gate.node_id};"
                " put the approval on that node, with `when` if it is not always needed"
            )
            problems.add("unapproved-input", edge.place, message)
            continue
        for read in node.input_reads():
            if read.path[0] not in ("run", gate.node_id, before.node_id):
                message = f"the approver does not see this; read only from $.{gate.node_id}.output"
                problems.add("unapproved-input", read.place, message, read.column)
        if not node.has_agent and node is not gate and node not in node.later:
            _check_acts_on_approved(gate, node, problems)
