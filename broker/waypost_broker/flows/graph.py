"""Works out a plan's shape: what follows what, its loops and races, and where its filters reach."""

import graphlib
import itertools
from collections.abc import Callable, Iterable

from waypost_broker.flows.plan import Edge, Loop, Node, Plan
from waypost_broker.flows.problems import Problems

_MAX_LOOP_EDGES = 20
_MAX_LOOP_DEPTH = 4


def connect(plan: Plan, problems: Problems) -> None:
    for edge in plan.edges:
        edge.source.outgoing.append(edge)
        if not edge.max_rounds:
            edge.target.incoming.append(edge)
    for node in plan.nodes.values():
        node.later = _reach(_next_nodes(node), _next_nodes)
    is_acyclic = _check_cycles(plan, problems)
    _check_reachable(plan, problems)
    loops = _find_loops(plan, problems)
    if is_acyclic:
        _check_loops_can_end(plan, loops, problems)
        _find_races(plan)
    _spread_filters(plan)


def _next_nodes(node: Node) -> list[Node]:
    return [edge.target for edge in node.outgoing if not edge.max_rounds]


def _reach(first: Iterable[Node], successors: Callable[[Node], Iterable[Node]]) -> set[Node]:
    found = set(first)
    unvisited = list(found)
    while unvisited:
        new = set(successors(unvisited.pop())) - found
        found |= new
        unvisited += new
    return found


def _check_cycles(plan: Plan, problems: Problems) -> bool:
    """Each cycle is reported at the last of its edges."""
    reported: set[Node] = set()
    for edge in reversed(plan.edges):
        if not edge.max_rounds and edge.source in edge.target.later and edge.source not in reported:
            cycle = [
                node
                for node in plan.nodes.values()
                if edge.source in node.later and node in edge.source.later
            ]
            reported.update(cycle)
            names = ", ".join(node.node_id for node in cycle[:10])
            message = f"the cycle through {names} has no bound; give the edge that goes back a max_rounds"
            problems.add("unbounded-cycle", edge.place, message)
    return not reported


def _check_reachable(plan: Plan, problems: Problems) -> None:
    can_fire = {edge for edge in plan.edges if _can_fire(edge, problems)}
    # A cycle with no bound is reported as that.
    first = [node for node in plan.nodes.values() if not node.incoming or node in node.later]
    reached = _reach(first, lambda node: (edge.target for edge in node.outgoing if edge in can_fire))
    # An edge with a misspelt end is reported as that.
    named = {name for edge in plan.definition.edges for name in (getattr(edge, "from"), edge.to)}
    for node in plan.nodes.values():
        if node not in reached:
            problems.add("unreachable-node", node.place, "no run can reach this node")
        elif named and node.node_id not in named:
            problems.add("unreachable-node", node.place, "no edge connects this node with the others")


def _can_fire(edge: Edge, problems: Problems) -> bool:
    if edge.outcomes or (edge.event and edge.source.has_agent):
        return True
    why = (
        "only an agent reports custom events" if edge.event else "on_success is false and nothing else is set"
    )
    problems.add("dead-edge", edge.place, f"the edge can never fire: {why}")
    return False


def _find_loops(plan: Plan, problems: Problems) -> list[Loop]:
    """All the edges back to one node make one loop."""
    loops = []
    for count, edge in enumerate(edge for edge in plan.edges if edge.max_rounds):
        head, place = edge.target, (*edge.place, "max_rounds")
        if edge.source is not head and edge.source not in head.later:
            problems.add("bad-loop", place, "only an edge back to an earlier node takes max_rounds")
        elif count >= _MAX_LOOP_EDGES:
            problems.add("bad-loop", place, f"a flow has at most {_MAX_LOOP_EDGES} edges that loop")
        else:
            if not head.loop:
                head.loop = Loop(head)
                loops.append(head.loop)
            head.loop.back_edges.append(edge)
    for loop in loops:
        ends, inside = {edge.source for edge in loop.back_edges}, {loop.head, *loop.head.later}
        loop.body = [
            node for node in plan.nodes.values() if node in inside and (node in ends or node.later & ends)
        ]
        body = set(loop.body)
        loop.exits = [edge for node in loop.body for edge in node.outgoing if edge.target not in body]
        for edge in loop.exits:
            edge.held_by.append(loop)
    return loops


def _check_loops_can_end(plan: Plan, loops: list[Loop], problems: Problems) -> None:
    def refuse(loop: Loop, message: str) -> None:
        problems.add("bad-loop", loop.back_edges[0].place, message)

    bodies = {loop: set(loop.body) for loop in loops}
    for one, other in itertools.combinations(loops, 2):
        if bodies[one] & bodies[other] and not (bodies[one] < bodies[other] or bodies[other] < bodies[one]):
            refuse(other, f"it overlaps the loop back to {one.head.node_id}; loops must nest or lie apart")
    for loop in loops:
        if sum(loop.head in body for body in bodies.values()) > _MAX_LOOP_DEPTH:
            refuse(loop, f"loops nest at most {_MAX_LOOP_DEPTH} deep")
    waits = {
        node: {back.source for edge in node.incoming for loop in edge.held_by for back in loop.back_edges}
        | {edge.source for edge in node.incoming}
        for node in plan.nodes.values()
    }
    try:
        graphlib.TopologicalSorter(waits).prepare()
    except graphlib.CycleError as error:
        stuck = next(loop for loop in loops if not bodies[loop].isdisjoint(error.args[1]))
        refuse(stuck, "this loop and another would each wait for the other to be over")


def _find_races(plan: Plan) -> None:
    last_first = sorted(plan.nodes.values(), key=lambda node: len(node.later))
    for join in plan.nodes.values():
        if join.any_of:
            inside = {join}
            for node in last_first:
                if node.outgoing and all(
                    edge.target in inside and not edge.max_rounds for edge in node.outgoing
                ):
                    inside.add(node)
                    node.is_contender = True
                    join.contenders.append(node)


def _spread_filters(plan: Plan) -> None:
    for edge in plan.edges:
        if edge.filter:
            source = edge.source.node_id
            for node in _behind(edge):
                node.filters[source] = node.filters.get(source, frozenset()) | {edge.filter}


def _behind(edge: Edge) -> set[Node]:
    """Its target and all after that, except for nodes with an edge of their own for the same outcome."""
    alike = (
        other
        for other in edge.source.outgoing
        if other.outcomes & edge.outcomes or other.event == edge.event != ""
    )
    direct = {edge.source, *(other.target for other in alike)}
    return _reach(
        [edge.target], lambda node: (out.target for out in node.outgoing if out.target not in direct)
    )
