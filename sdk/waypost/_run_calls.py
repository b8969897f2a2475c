"""The client's methods for runs."""

from collections.abc import AsyncGenerator, Sequence
from typing import Any, TypedDict, Unpack

from waypost import _json
from waypost._calls import Rpc, scope_text
from waypost._reading import enum_number, read
from waypost._records.runs import Run, RunExplanation
from waypost._records.tasks import TaskEvent, TaskState
from waypost._records.webhooks import Webhook
from waypost._task_calls import TaskCalls
from waypost._webhook_calls import write_webhook
from waypost.v1 import runs_pb2 as pb
from waypost.v1 import tasks_pb2

_START = Rpc(pb.DESCRIPTOR, "StartRun", pb.Run)
_GET = Rpc(pb.DESCRIPTOR, "GetRun", pb.Run)
_LIST = Rpc(pb.DESCRIPTOR, "ListRuns", pb.ListRunsResponse)
_CANCEL = Rpc(pb.DESCRIPTOR, "CancelRun", pb.Run)
_EXPLAIN = Rpc(pb.DESCRIPTOR, "ExplainRun", pb.RunExplanation)
_RETRY_NODE = Rpc(pb.DESCRIPTOR, "RetryNode", pb.Run)
_SKIP_NODE = Rpc(pb.DESCRIPTOR, "SkipNode", pb.Run)
_CANCEL_NODE = Rpc(pb.DESCRIPTOR, "CancelNode", pb.Run)


class _RunOptions(TypedDict, total=False):
    context_id: str
    deadline_seconds: float
    token_budget: int
    metadata: dict[str, Any] | None
    webhook: Webhook | str | None
    parent_task_id: str | None
    scopes: Sequence[str] | None
    intent: str
    idempotency_key: str


class RunCalls(TaskCalls):
    async def start_run(
        self,
        flow_id: str,
        input: Any = None,
        *,
        context_id: str = "",
        wait_seconds: float = 0,
        deadline_seconds: float = 0,
        token_budget: int = 0,
        metadata: dict[str, Any] | None = None,
        webhook: Webhook | str | None = None,
        parent_task_id: str | None = None,
        scopes: Sequence[str] | None = None,
        intent: str = "",
        idempotency_key: str = "",
    ) -> Run:
        """Start a run. It returns at once, or within `wait_seconds` (at most 60) once it ends or pauses."""
        request = pb.StartRunRequest(
            flow_id=flow_id,
            input=b"" if input is None else await self._document(input, input_agent_type=flow_id),
            context_id=context_id,
            wait_seconds=wait_seconds,
            deadline_seconds=deadline_seconds,
            token_budget=token_budget,
            metadata=_json.encode_optional(metadata),
            webhook=write_webhook(webhook),
            parent_task_id=self._parent(parent_task_id),
            scope=scope_text(scopes),
            intent=intent,
            idempotency_key=idempotency_key,
        )
        return read(Run, await self._call(_START, request, wait_seconds))

    async def run_flow(
        self,
        /,
        flow_id: str,
        input: Any = None,
        *,
        timeout: float | None = None,
        **options: Unpack[_RunOptions],
    ) -> Run:
        """`start_run` with these options and then `wait_run`, in one request if the run is quick."""
        run_id = ""

        async def ask(seconds: float) -> Run:
            nonlocal run_id
            if run_id:
                return await self._poll_run(run_id, seconds)
            run = await self.start_run(flow_id, input, wait_seconds=max(seconds, 0.001), **options)
            run_id = run.run_id
            return run

        return await self._wait(ask, timeout, _name)

    async def get_run(self, run_id: str) -> Run:
        """Read a run with its trace."""
        return await self._poll_run(run_id, 0)

    async def wait_run(self, run_id: str, *, timeout: float | None = None) -> Run:
        """Wait until the run has ended, in whatever state, or needs a person. Else TimeoutError."""
        return await self._wait(lambda seconds: self._poll_run(run_id, seconds), timeout, _name)

    def list_runs(self, *, flow_id: str = "", state: TaskState | None = None) -> AsyncGenerator[Run, None]:
        """Runs without their content, newest first."""
        request = pb.ListRunsRequest(
            flow_id=flow_id, state=enum_number(tasks_pb2.TaskState.DESCRIPTOR, state)
        )
        return self._list(_LIST, request, "runs", Run)

    def watch_run(self, run_id: str, *, after: int = 0) -> AsyncGenerator[TaskEvent, None]:
        """As `watch_task`. Events of the kind "node" say what becomes of each node."""
        return self.watch_task(run_id, after=after)

    async def cancel_run(self, run_id: str, reason: str = "", *, idempotency_key: str = "") -> Run:
        """Cancel a run and all the work under it."""
        request = pb.CancelRunRequest(run_id=run_id, reason=reason, idempotency_key=idempotency_key)
        return read(Run, await self._call(_CANCEL, request))

    async def explain_run(self, run_id: str) -> RunExplanation:
        """What the run is waiting for, or how it ended."""
        return read(RunExplanation, await self._call(_EXPLAIN, pb.ExplainRunRequest(run_id=run_id)))

    async def retry_node(
        self, run_id: str, node_id: str, reason: str = "", *, idempotency_key: str = ""
    ) -> Run:
        """Start a node again. For a failed run, this returns a new run that goes on from there."""
        request = pb.RetryNodeRequest(
            run_id=run_id, node_id=node_id, reason=reason, idempotency_key=idempotency_key
        )
        return read(Run, await self._call(_RETRY_NODE, request))

    async def skip_node(
        self, run_id: str, node_id: str, reason: str = "", *, output: Any = None, idempotency_key: str = ""
    ) -> Run:
        """Go on as if the node had completed with `output`. For a failed run, this returns a new one."""
        request = pb.SkipNodeRequest(
            run_id=run_id,
            node_id=node_id,
            reason=reason,
            output=b"" if output is None else await self._document(output),
            idempotency_key=idempotency_key,
        )
        return read(Run, await self._call(_SKIP_NODE, request))

    async def cancel_node(
        self, run_id: str, node_id: str, reason: str = "", *, idempotency_key: str = ""
    ) -> Run:
        """Cancel a node's task, which counts as the node's error."""
        request = pb.CancelNodeRequest(
            run_id=run_id, node_id=node_id, reason=reason, idempotency_key=idempotency_key
        )
        return read(Run, await self._call(_CANCEL_NODE, request))

    async def _poll_run(self, run_id: str, seconds: float) -> Run:
        request = pb.GetRunRequest(run_id=run_id, wait_seconds=seconds)
        return read(Run, await self._call(_GET, request, seconds))


def _name(run: Run) -> str:
    return f"run {run.run_id}"
