"""The RPCs that call tools and read the calls."""

from waypost.errors import NotFound
from waypost.v1 import tool_calls_pb2 as pb
from waypost.v1.errors_pb2 import Error
from waypost_broker import checks, clock, payloads
from waypost_broker import trace_context as tracing
from waypost_broker.config import Config
from waypost_broker.dispatch.content import lone_data
from waypost_broker.gate import grants
from waypost_broker.gate.call import Call
from waypost_broker.store.change import Conflict
from waypost_broker.store.rows import EffectRow, TaskRow
from waypost_broker.store.store import Store
from waypost_broker.tasks import lineage, views, waits
from waypost_broker.tasks.ledger import Ledger
from waypost_broker.tasks.machine import PAUSED, TERMINAL, TOOL, Step, new_id, waits_for_person
from waypost_broker.tasks.reads import TaskReads
from waypost_broker.tools import effects
from waypost_broker.tools.catalogue import Catalogue, Tool
from waypost_broker.tools.intake import ToolIntake, ToolWork, admit_arguments
from waypost_broker.tools.policy import MADE_UP
from waypost_broker.tools.sender import Options, Sender

_LONGEST_WAIT_SECONDS = 60


def as_call(task: TaskRow) -> TaskRow:
    if not task.agent_type.startswith(TOOL):
        raise NotFound(f"{task.task_id} is a task, and not a call to a tool.")
    return task


class ToolCalls:
    """A change stores only the call's id for a repeat to get. Its reply is the call as it then stands."""

    def __init__(
        self,
        store: Store,
        ledger: Ledger,
        catalogue: Catalogue,
        intake: ToolIntake,
        sender: Sender,
        reads: TaskReads,
        config: Config,
    ) -> None:
        self._store = store
        self._ledger = ledger
        self._catalogue = catalogue
        self._intake = intake
        self._sender = sender
        self._reads = reads
        self._config = config

    async def call_tool(self, call: Call, request: pb.CallToolRequest) -> pb.ToolCall:
        caller = call.caller
        checks.within(request.wait_seconds, "wait_seconds", _LONGEST_WAIT_SECONDS)
        # Before the look-up, so that a refusal does not tell which tools there are.
        await grants.require(self._store, caller, TOOL + request.name)
        tool = await self._catalogue.tool(caller.tenant, request.name)
        data, value = payloads.parse(request.arguments or b"{}", "arguments", self._config.limits)
        admit_arguments(call, tool, data, value)
        payloads.scan_text(call, request.business_key, "business_key")
        draft, work = self._draft(call, tool, request), ToolWork(tool, data, request.business_key)
        while True:
            standing = await lineage.standing_of(self._store, caller, request.parent_task_id)
            step = Step(draft, caller.name)
            try:
                with self._ledger.joint(step) as joint:
                    await lineage.place(joint, standing, None)
                    if first := await self._intake.admit(joint, step, caller, work):
                        return pb.ToolCall(call_id=first.task_id, repeat_of=first.task_id)
                    if step.task.approval_id:
                        # An approval is too dear to lose to a server that is restarting.
                        step.task.max_attempts = self._config.tasks.max_attempts
                    return await self._ledger.store(joint, call, lambda: pb.ToolCall(call_id=draft.task_id))
            except Conflict:
                continue

    async def finish_call_tool(
        self, call: Call, request: pb.CallToolRequest, made: pb.ToolCall
    ) -> pb.ToolCall:
        seconds = request.wait_seconds if request.HasField("wait_seconds") else _LONGEST_WAIT_SECONDS
        shown = await self._view(call, await self._reads.after_wait(call, made.call_id, seconds))
        shown.repeat_of = shown.repeat_of or made.repeat_of
        return shown

    async def get_tool_call(self, call: Call, request: pb.GetToolCallRequest) -> pb.ToolCall:
        task = await self._reads.after_wait(call, request.call_id, request.wait_seconds, outlasts_people=True)
        return await self._view(call, as_call(task))

    def _draft(self, call: Call, tool: Tool, request: pb.CallToolRequest) -> TaskRow:
        meta = payloads.metadata(call, request.mcp_meta, self._config.limits)
        options = Options(payloads.decode_exactly(meta or b"{}"), request.record_progress)
        now = clock.now()
        task_id = new_id("task", now)
        return TaskRow(
            call.caller.tenant,
            task_id,
            0,
            tool.receiver,
            call.caller.name,
            now,
            now + int(tool.lifetime_seconds * clock.SECOND),
            1,
            trace_id=call.trace_id,
            trace=tracing.stored(call.arrival.place),
            metadata=payloads.encode(options) if options != Options() else b"",
            conversation_id=task_id,
        )

    async def _view(self, call: Call, task: TaskRow) -> pb.ToolCall:
        shown = pb.ToolCall(
            call_id=task.task_id,
            name=task.agent_type.removeprefix(TOOL),
            state=views.STATES[task.state],
            error=Error.FromString(task.error) if task.error else None,
            approval_id=await waits.entry_awaited(self._store, task) or task.approval_id,
            business_key="" if task.business_key.startswith(MADE_UP) else task.business_key,
            repeat_of=task.awaiting if task.awaiting.startswith("task_") else "",
            last_event=task.last_event,
            erased=bool(task.erased),
        )
        if task.state in TERMINAL:
            shown.result = (
                self._sender.results.get(task.task_id) or (await effects.last_event(self._store, task)).output
            )
            if task.erased:
                shown.ClearField("result")
            if task.business_key and task.state != "completed":
                await self._reconcile(task, shown)
            # A handler runs again from the top, and must get the same outcome each time.
            if task.untold and call.caller.name == task.owner and not task.parent_id:
                await self._ledger.advance_as_broker(task.tenant, task.task_id, _mark_told)
        elif task.state in PAUSED and not waits_for_person(task):
            shown.question = lone_data((await effects.last_event(self._store, task)).message.parts)
        return shown

    async def _reconcile(self, task: TaskRow, shown: pb.ToolCall) -> None:
        """The ledger can know more than a task that has ended."""
        effect = await self._store.get(EffectRow, task.tenant, task.agent_type, task.business_key)
        if not (effect and effect.task_id == task.task_id):
            return
        if effect.state == effects.UNKNOWN:
            shown.error.CopyFrom(effects.unknown(effect))
            shown.approval_id = effect.entry_id
        elif effect.result:
            shown.state, shown.result = views.STATES["completed"], effect.result
            shown.ClearField("error")


async def _mark_told(step: Step) -> None:
    step.task.untold = 0
