"""Prints the events of tasks and runs, one to a line."""

from collections.abc import Iterator
from typing import Any

from waypost.v1 import tasks_pb2 as pb
from waypost.v1.nodes_pb2 import NodeTrace
from waypost_broker import protojson
from waypost_broker.cli.link import Link
from waypost_broker.cli.printing import Printer
from waypost_broker.cli.waiting import conclude, noting_absences
from waypost_broker.cli.wording import describe_error


async def watch_task(link: Link, out: Printer, task_id: str, after: int) -> bool:
    """Follow a task or a run to its end. True if it completed."""
    request = pb.WatchTaskRequest(task_id=task_id, after=after)
    async with noting_absences(link, out, task_id):
        async for event in link.follow(request, place="number", resume_at="after"):
            out.line(event, *summary(event))
    # The last event may lie before `after`, so the stream does not always tell the outcome.
    task = await link.call(pb.GetTaskRequest(task_id=task_id))
    return await conclude(link, out, task_id, task.state, "tasks")


def summary(event: pb.TaskEvent) -> Iterator[Any]:
    facts = protojson.to_plain(event)
    yield from (facts.get("created_at"), event.task_id, f"#{event.number}")
    yield facts.get("state" if event.kind == pb.TASK_EVENT_KIND_STATE else "kind")
    yield "(content erased)" if event.erased else ""
    yield event.chunk.artifact.name or event.chunk.artifact.artifact_id
    yield from (event.custom.name, facts.get("custom", {}).get("data"))
    if event.HasField("node"):
        yield from _node_summary(event.node)
    for part in (*event.message.parts, *event.node.question.parts, *event.chunk.artifact.parts):
        yield (
            part.text
            or part.url
            or part.stored.artifact_id
            or protojson.to_plain(part).get("data", f"({len(part.raw)} bytes)")
        )
    yield from (facts.get("output"), describe_error(event.error))


def _node_summary(node: NodeTrace) -> Iterator[Any]:
    facts = protojson.to_plain(node)
    yield from (node.node_id, facts.get("state"), f"round {node.round}" if node.round > 1 else "")
    yield from (node.agent_type, node.task_id, node.approval_id, facts.get("events"), facts.get("output"))
    yield from (describe_error(node.error), node.note)
