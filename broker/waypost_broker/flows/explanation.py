"""The RPC that says what a run is waiting for, and why."""

from waypost.v1 import nodes_pb2
from waypost.v1 import runs_pb2 as pb
from waypost.v1.errors_pb2 import Error
from waypost_broker import clock
from waypost_broker.agents.registry import ActiveAgents, find_agent
from waypost_broker.flows.endings import stop_condition
from waypost_broker.flows.engine import Engine
from waypost_broker.flows.engines import Engines
from waypost_broker.flows.runs import as_run
from waypost_broker.flows.trace import LIVE
from waypost_broker.gate.call import Call
from waypost_broker.store.rows import Continuation, TaskRow
from waypost_broker.store.store import Store
from waypost_broker.tasks import views
from waypost_broker.tasks.machine import PAUSED, TERMINAL, TOOL, is_held
from waypost_broker.tasks.reads import TaskReads


class Explanation:
    def __init__(self, store: Store, engines: Engines, reads: TaskReads, active: ActiveAgents) -> None:
        self._store = store
        self._engines = engines
        self._reads = reads
        self._active = active

    async def explain_run(self, call: Call, request: pb.ExplainRunRequest) -> pb.RunExplanation:
        run = as_run(await self._reads.after_wait(call, request.run_id, 0))
        explanation = pb.RunExplanation(run_id=run.task_id, state=views.STATES[run.state])
        if run.state in TERMINAL:
            explanation.summary = await self._how_it_ended(run)
        elif is_held(run):
            explanation.summary = f"The run starts once a person approves {run.approval_id}."
        else:
            engine = await self._engines.to_read(run)
            later = _waits_for_nodes(engine)
            live = [
                nodes_pb2.NodeTrace.FromString(entry.SerializeToString())
                for entry in engine.trace.live.values()
            ]
            explanation.waits.extend([await self._wait(run, entry) for entry in live] + later)
            explanation.summary = _how_it_stands(run, [entry.node_id for entry in live])
        return explanation

    async def _how_it_ended(self, run: TaskRow) -> str:
        if run.state == "completed":
            return "The run has completed."
        error = Error.FromString(run.error)
        how = "was stopped" if stop_condition(error) else f"is {run.state}"
        summary = f"The run {how}. {error.message.rstrip('.')}."
        if taken := await self._store.get(Continuation, run.tenant, run.task_id):
            return f"{summary} The run {taken.next_run_id} goes on from it."
        if error.reason == "NODE_FAILED" and not (run.parent_id or run.approval_id or run.erased):
            return f"{summary} Retrying or skipping the node goes on from there, in a new run."
        return summary

    async def _wait(self, run: TaskRow, entry: nodes_pb2.NodeTrace) -> pb.Wait:
        task = await self._store.get(TaskRow, run.tenant, entry.task_id)
        assert task
        reason, message = await self._reason(run, task, entry)
        return pb.Wait(
            node_id=entry.node_id,
            reason=reason,
            message=message,
            task_id=task.task_id,
            approval_id=entry.approval_id if reason == pb.WAIT_REASON_APPROVAL else "",
            since=clock.timestamp(task.updated_at),
            until=clock.timestamp(task.ready_at if reason == pb.WAIT_REASON_RETRY else task.deadline),
        )

    async def _reason(
        self, run: TaskRow, task: TaskRow, entry: nodes_pb2.NodeTrace
    ) -> tuple[pb.WaitReason.ValueType, str]:
        agent, attempt = (
            task.agent_type,
            f"attempt {task.failures + 1} of {max(task.max_attempts, task.failures + 1)}",
        )
        if task.state in PAUSED and entry.HasField("question"):
            question = " ".join(part.text for part in entry.question.parts if part.text)[:500]
            to = run.task_id if run.state in PAUSED else task.task_id
            return (
                pb.WAIT_REASON_ANSWER,
                f"{agent} asks: {question or '(see its task)'} Resume {to} to answer.",
            )
        if task.state in PAUSED and Error.FromString(task.error).reason == "OUTCOME_UNKNOWN":
            first_id = task.awaiting if task.awaiting.startswith("task_") else task.task_id
            why = f"The call may have taken effect. An approver must find out, and resolve {first_id}."
            return pb.WAIT_REASON_OUTCOME, why
        if task.state in PAUSED:
            return pb.WAIT_REASON_APPROVAL, f"An approver must decide {entry.approval_id}."
        if task.flow_version:
            return pb.WAIT_REASON_AGENT, f"The flow {agent} is running as {task.task_id}."
        if task.state != "submitted":
            return pb.WAIT_REASON_AGENT, f"{agent} is working on it, in {attempt}."
        if task.awaiting:
            return (
                pb.WAIT_REASON_AGENT,
                f"It gets the outcome of {task.awaiting}, which has the same business key.",
            )
        if task.ready_at > clock.now():
            seconds, why = clock.seconds_until(task.ready_at), Error.FromString(task.error).message
            return pb.WAIT_REASON_RETRY, f"It gets {attempt} in {seconds:.0f} s. The last one failed: {why}"
        if agent.startswith(TOOL):
            return pb.WAIT_REASON_QUEUE, f"It is queued behind other calls to {agent}."
        registered = await find_agent(self._store, task.tenant, agent)
        if await self._active([registered]):
            return pb.WAIT_REASON_QUEUE, f"It is queued until a worker of {agent} is free."
        if registered.endpoint:
            return pb.WAIT_REASON_NO_WORKER, f"The endpoint of {agent} fails its health probes."
        return pb.WAIT_REASON_NO_WORKER, f"{agent} has no worker connected. Start one."


def _waits_for_nodes(engine: Engine) -> list[pb.Wait]:
    def is_open(node_id: str) -> bool:
        return engine.trace.current(node_id).state in (*LIVE, nodes_pb2.NODE_STATE_PENDING)

    waits = []
    for node in engine.plan.nodes.values():
        if engine.trace.current(node.node_id).state == nodes_pb2.NODE_STATE_PENDING:
            sources = [edge.source.node_id for edge in node.incoming if is_open(edge.source.node_id)]
            what = (" or " if node.any_of else " and ").join(dict.fromkeys(sources)) or "a loop to be over"
            waits.append(
                pb.Wait(node_id=node.node_id, reason=pb.WAIT_REASON_NODES, message=f"It waits for {what}.")
            )
    return waits


def _how_it_stands(run: TaskRow, live: list[str]) -> str:
    names = ", ".join(live[:5]) + (f" and {len(live) - 5} more" if len(live) > 5 else "")
    if run.state in PAUSED:
        left = run.time_left / clock.SECOND
        state = f"The run waits for a person at {names}. Its clock stands at {left:.0f} s left"
    else:
        state = f"The run waits for {names}. It has {clock.seconds_until(run.deadline):.0f} s left"
    return f"{state}, and agents have reported {run.tokens} of its {run.token_budget} tokens."
