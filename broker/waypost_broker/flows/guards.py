"""What an approval earlier in a run means for a node that is about to start."""

from waypost.v1 import nodes_pb2 as pb
from waypost.v1.approvals_pb2 import ApprovalPolicy
from waypost_broker.flows.plan import Edge, Node
from waypost_broker.flows.trace import Trace


def goes_around(trace: Trace, node: Node, guard: Node, arrivals: list[Edge]) -> bool:
    entry = trace.current(guard.node_id)
    if entry.state == pb.NODE_STATE_COMPLETED:
        return False
    if not any(edge.source is guard or edge.source in guard.later for edge in arrivals):
        return True
    if node not in guard.released:
        return False
    # Both ways may meet again, as at a notice to the customer, but only once a person has had a say.
    was_asked = bool(entry.agent_type) and entry.error.reason not in ("CANCELED", "APPROVAL_VOID")
    return not was_asked or _comes_next(guard, node)


def _comes_next(before: Node, node: Node) -> bool:
    """Whether success leads to it with no agent in between."""
    targets = [edge.target for edge in before.outgoing if "success" in edge.outcomes and not edge.max_rounds]
    steps = [target for target in targets if not target.has_agent]
    while steps:
        new = [edge.target for edge in steps.pop().outgoing if edge.target not in targets]
        targets += new
        steps += [target for target in new if not target.has_agent]
    return node.has_agent and node in targets


def to_ask_again(trace: Trace, node: Node) -> ApprovalPolicy | None:
    """An earlier approval covers neither a second task for the node, nor an operator's output on the way."""
    due = trace.current(node.node_id)
    for gate in node.released_by if node.has_agent else ():
        if trace.current(gate.node_id).approval_id:
            between = (trace.current(other.node_id) for other in gate.released if node in other.later)
            if (due.round and due.note) or any(entry.operator and entry.output for entry in between):
                return gate.approval
    return None
