"""Prints why a run or a task is where it is, with the commands that would move it on."""

import contextlib
import shlex
import time

import msgspec
from google.protobuf.timestamp_pb2 import Timestamp

from waypost.errors import NotFound, PermissionDenied, SchemaViolation
from waypost.v1 import runs_pb2 as pb
from waypost.v1 import tasks_pb2
from waypost_broker import protojson
from waypost_broker.cli import causes
from waypost_broker.cli.link import Link
from waypost_broker.cli.printing import print_detail, print_words
from waypost_broker.cli.wording import describe_error

_WAITS_FOR = {
    pb.WAIT_REASON_NO_WORKER: "an agent that is not there",
    pb.WAIT_REASON_QUEUE: "a free worker",
    pb.WAIT_REASON_AGENT: "its agent to finish",
    pb.WAIT_REASON_RETRY: "its next attempt",
    pb.WAIT_REASON_APPROVAL: "an approval",
    pb.WAIT_REASON_ANSWER: "an answer",
    pb.WAIT_REASON_OUTCOME: "a finding on its call",
}
_REMEDIES = {
    pb.WAIT_REASON_NO_WORKER: "Start the agent, or step in:",
    pb.WAIT_REASON_QUEUE: "Wait, add workers, or step in:",
}
_UNITS = (("d", 86400), ("h", 3600), ("min", 60))


async def print_explanation(link: Link, explanation: pb.RunExplanation) -> None:
    print_words(explanation.run_id, protojson.to_plain(explanation)["state"])
    print_words(explanation.summary)
    for wait in explanation.waits:
        if wait.reason != pb.WAIT_REASON_NODES:
            await _print_wait(link, wait, explanation)
    if later := [wait for wait in explanation.waits if wait.reason == pb.WAIT_REASON_NODES]:
        print("\nAfter that:")
        for wait in later:
            print_words(f"  {wait.node_id}:", wait.message)
    if not explanation.waits:
        run = await link.call(pb.GetRunRequest(run_id=explanation.run_id))
        task = await link.call(tasks_pb2.GetTaskRequest(task_id=run.run_id))
        print_detail("since", _moment(run.updated_at))
        await _print_causes(link, task)
        _print_steps(_steps_for_run(run, task))


async def print_task_explanation(link: Link, task: tasks_pb2.Task) -> None:
    print_words(task.task_id, protojson.to_plain(task)["state"], task.agent_type)
    print_detail("since", _moment(task.updated_at))
    print_detail("error", describe_error(task.error))
    if task.state in causes.PAUSED:
        print_detail("question", " ".join(part.text for part in task.status_message.parts if part.text))
    await _print_causes(link, task)
    _print_steps(_steps_for_task(task))


async def _print_causes(link: Link, task: tasks_pb2.Task) -> None:
    if task.HasField("error"):
        for failure in await causes.failures_under(link, task):
            print_detail("under it", failure)
    for absence in dict.fromkeys([absence async for absence in causes.absences(link, task)]):
        print_detail("held by", absence)


def _steps_for_task(task: tasks_pb2.Task) -> list[str]:
    if task.state not in causes.PAUSED:
        return causes.granting(task.submitted_by, task.error)
    if not task.waits_for:
        return [f"waypost tasks resume {task.task_id} ANSWER"]
    if task.waits_for.startswith("task_"):
        return [f"waypost tasks explain {task.waits_for}"]
    return _deciding(task.waits_for)


async def _print_wait(link: Link, wait: pb.Wait, explanation: pb.RunExplanation) -> None:
    print()
    print_words(f"{wait.node_id} waits for {_WAITS_FOR.get(wait.reason, 'something')}")
    print_detail("why", wait.message)
    if wait.reason == pb.WAIT_REASON_AGENT:
        # Whoever started the run may not be allowed to read its nodes' tasks.
        with contextlib.suppress(NotFound, PermissionDenied):
            await _print_causes(link, await link.call(tasks_pb2.GetTaskRequest(task_id=wait.task_id)))
    print_detail("since", _moment(wait.since))
    print_detail("until", _moment(wait.until))
    _print_steps(_steps_for_node(wait, explanation))


def _print_steps(steps: list[str]) -> None:
    for number, step in enumerate(steps):
        print_detail("" if number else "to do", step)


def _steps_for_node(wait: pb.Wait, explanation: pb.RunExplanation) -> list[str]:
    if wait.reason == pb.WAIT_REASON_APPROVAL:
        return _deciding(wait.approval_id)
    if wait.reason == pb.WAIT_REASON_OUTCOME:
        return ["waypost tools effects --state unknown", "waypost tools resolve CALL_ID done|not-done|retry"]
    if wait.reason == pb.WAIT_REASON_ANSWER:
        # The run takes the answer only while nothing else in it is under way.
        is_working = explanation.state == tasks_pb2.TASK_STATE_WORKING
        return [f"waypost tasks resume {wait.task_id if is_working else explanation.run_id} ANSWER"]
    place = f"{explanation.run_id} {shlex.quote(wait.node_id)}"
    remedy = _REMEDIES.get(wait.reason, "Wait, or step in:")
    return [remedy, f"waypost runs retry-node|skip-node|cancel-node {place}"]


def _steps_for_run(run: pb.Run, task: tasks_pb2.Task) -> list[str]:
    """For a run that has ended, or is held before its first node."""
    if run.continued_by:
        return [f"waypost runs explain {run.continued_by}"]
    if run.state == tasks_pb2.TASK_STATE_COMPLETED:
        return []
    if task.approval_id and not run.HasField("error"):
        return _deciding(task.approval_id)
    # The broker continues no run that has a parent or an approval of its own, or is erased.
    if run.error.reason == "NODE_FAILED" and not (task.parent_task_id or task.approval_id or run.erased):
        place = f"{run.run_id} {shlex.quote(msgspec.json.decode(run.error.details)['node_id'])}"
        grants = [step for node in run.node_trace for step in causes.granting(run.flow_id, node.error)]
        steps = [*grants, f"waypost runs retry-node {place}", f"waypost runs skip-node {place} --output JSON"]
        if any(node.error.reason == SchemaViolation.reason and not node.task_id for node in run.node_trace):
            steps.append(f"Both keep version {run.flow_version}. To mend a mapping, publish and start anew.")
        return steps
    return [f"waypost runs get {run.run_id}"]


def _deciding(approval_id: str) -> list[str]:
    return [f"waypost approvals get {approval_id}", f"waypost approvals approve|reject {approval_id}"]


def _moment(moment: Timestamp) -> str:
    if not moment.seconds:
        return ""
    ahead = moment.ToMilliseconds() / 1000 - time.time()
    unit, size = next(((unit, size) for unit, size in _UNITS if abs(ahead) >= 2 * size), ("s", 1))
    span = f"{abs(ahead) / size:.0f} {unit}"
    return f"{moment.ToDatetime():%Y-%m-%dT%H:%M:%SZ} ({f'in {span}' if ahead > 0 else f'{span} ago'})"
