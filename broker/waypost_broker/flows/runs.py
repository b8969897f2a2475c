"""The RPCs that start, read, follow and cancel runs. Each is its task's RPC, with the run's view."""

from collections.abc import AsyncGenerator

from waypost.errors import NotFound
from waypost.v1 import runs_pb2 as pb
from waypost.v1 import tasks_pb2
from waypost.v1.errors_pb2 import Error
from waypost_broker import checks, clock
from waypost_broker.dispatch.reports import TaskReports
from waypost_broker.dispatch.submission import TaskSubmission
from waypost_broker.flows.endings import stop_condition
from waypost_broker.flows.engines import Engines
from waypost_broker.flows.versions import Versions
from waypost_broker.gate.call import Call
from waypost_broker.store.rows import Continuation, TaskRow
from waypost_broker.store.store import Store
from waypost_broker.tasks import views
from waypost_broker.tasks.machine import TERMINAL
from waypost_broker.tasks.reads import TaskReads


def as_run(task: TaskRow) -> TaskRow:
    if not task.flow_version:
        advice = f" Its run is {task.parent_id}." if task.node_id else ""
        raise NotFound(f"{task.task_id} is a task, and not a run.{advice}")
    return task


def outline(run: TaskRow) -> pb.Run:
    error = Error.FromString(run.error) if run.error else None
    return pb.Run(
        run_id=run.task_id,
        flow_id=run.agent_type,
        flow_version=run.flow_version,
        state=views.STATES[run.state],
        error=error,
        stopped_by=stop_condition(error),
        context_id=run.context_id,
        submitted_by=run.owner,
        reported_tokens=run.tokens,
        token_budget=run.token_budget,
        last_event=run.last_event,
        erased=bool(run.erased),
        created_at=clock.timestamp(run.created_at),
        updated_at=clock.timestamp(run.updated_at),
        deadline=clock.timestamp(run.deadline if run.state == "working" else 0),
    )


class RunService:
    """A change stores only the run's id for a repeat to get. Its reply is the run as it then stands."""

    def __init__(
        self,
        store: Store,
        versions: Versions,
        engines: Engines,
        submission: TaskSubmission,
        reads: TaskReads,
        reports: TaskReports,
    ) -> None:
        self._store = store
        self._versions = versions
        self._engines = engines
        self._submission = submission
        self._reads = reads
        self._reports = reports

    async def start_run(self, call: Call, request: pb.StartRunRequest) -> pb.Run:
        await self._versions.flow(call.caller.tenant, request.flow_id, fresh=False)
        checks.within(request.wait_seconds, "wait_seconds", 60)
        submission = tasks_pb2.SubmitTaskRequest(
            agent_type=request.flow_id,
            input=request.input or (b"" if request.context_id else b"{}"),
            context_id=request.context_id,
            deadline_seconds=request.deadline_seconds,
            token_budget=request.token_budget,
            metadata=request.metadata,
            webhook=request.webhook if request.HasField("webhook") else None,
            parent_task_id=request.parent_task_id,
            scope=request.scope if request.HasField("scope") else None,
        )
        return await self._submission.submit(call, submission, lambda run: pb.Run(run_id=run.task_id))

    async def finish_start_run(self, call: Call, request: pb.StartRunRequest, started: pb.Run) -> pb.Run:
        return await self.view(call, started.run_id, request.wait_seconds)

    async def get_run(self, call: Call, request: pb.GetRunRequest) -> pb.Run:
        return await self.view(call, request.run_id, request.wait_seconds)

    async def view(self, call: Call, run_id: str, wait_seconds: float = 0) -> pb.Run:
        run = as_run(await self._reads.after_wait(call, run_id, wait_seconds))
        shown = outline(run)
        if run.state == "failed" and (next_run := await self._store.get(Continuation, run.tenant, run_id)):
            shown.continued_by = next_run.next_run_id
        if run.erased:
            return shown
        engine = await self._engines.to_read(run)
        shown.input = engine.scope.input
        shown.result = (run.state == "completed" and engine.result) or b""
        shown.node_trace.extend(engine.trace.shown(run.state in TERMINAL))
        return shown

    async def list_runs(self, call: Call, request: pb.ListRunsRequest) -> pb.ListRunsResponse:
        size = checks.page_size(request)
        rows = await self._store.rows(
            TaskRow,
            "list_runs",
            tenant=call.caller.tenant,
            before=request.page_token or None,
            flow_id=request.flow_id or None,
            state=views.state_named(request.state),
            viewer=call.caller.viewer,
            limit=size + 1,
        )
        rows, token = checks.page(rows, size, lambda row: row.task_id, TaskRow.weight)
        rows = [row for row in rows if views.may_see(call.caller, row)]
        return pb.ListRunsResponse(runs=map(outline, rows), next_page_token=token)

    async def watch_run(
        self, call: Call, request: pb.WatchRunRequest
    ) -> AsyncGenerator[tasks_pb2.TaskEvent, None]:
        as_run(await self._reads.after_wait(call, request.run_id, 0))
        return await self._reads.watch_task(
            call, tasks_pb2.WatchTaskRequest(task_id=request.run_id, after=request.after)
        )

    async def cancel_run(self, call: Call, request: pb.CancelRunRequest) -> pb.Run:
        return await self._reports.cancel(
            call, request.run_id, request.reason, lambda run: pb.Run(run_id=as_run(run).task_id)
        )

    async def finish_cancel_run(self, call: Call, request: pb.CancelRunRequest, canceled: pb.Run) -> pb.Run:
        return await self.view(call, canceled.run_id)
