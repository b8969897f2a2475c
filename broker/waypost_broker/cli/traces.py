"""Prints a run or a simulation, node by node."""

from waypost.v1.flows_pb2 import Simulation
from waypost.v1.nodes_pb2 import NodeTrace
from waypost.v1.runs_pb2 import Run
from waypost_broker import protojson
from waypost_broker.cli.printing import Printer, print_detail, print_fields, print_words
from waypost_broker.cli.wording import describe_error


def print_traced(out: Printer, traced: Run | Simulation) -> None:
    """The outcome comes last, where a long trace leaves it on the screen."""
    if out.as_json:
        out.record(traced)
        return
    for node in traced.node_trace:
        _print_node(node)
    if traced.node_trace:
        print()
    fields = protojson.to_plain(traced)
    del fields["node_trace"]
    if traced.HasField("error"):
        fields["error"] = describe_error(traced.error)
    print_fields(fields)


def _print_node(node: NodeTrace) -> None:
    facts = protojson.to_plain(node)
    round_ = f"round {node.round}" if node.round > 1 else ""
    print_words(node.node_id, facts.get("state"), round_, node.agent_type, node.task_id)
    print_detail("input", facts.get("input"))
    print_detail("events", facts.get("events"))
    print_detail("sample" if node.sampled else "output", facts.get("output"))
    print_detail("error", describe_error(node.error))
    print_detail("question", " ".join(part.text for part in node.question.parts if part.text))
    print_detail("approval", node.approval_id)
    print_detail("note", node.note)
