"""The tasks that a live simulation gives to real agents, one at a time and in its caller's name."""

from collections.abc import Awaitable, Callable
from contextlib import aclosing

from waypost.errors import Unavailable, WaypostError
from waypost.v1 import tasks_pb2 as pb
from waypost_broker import clock
from waypost_broker.dispatch.submission import TaskSubmission
from waypost_broker.flows.rehearsal import Outcome, Part
from waypost_broker.gate import grants
from waypost_broker.gate.call import Call, Repeated
from waypost_broker.refusals import error_message
from waypost_broker.store.rows import Receipt
from waypost_broker.tasks.ledger import Ledger
from waypost_broker.tasks.lineage import recall_child
from waypost_broker.tasks.machine import Step, cause
from waypost_broker.tasks.reads import TaskReads
from waypost_broker.tasks.views import RUNNING

_SECONDS = 120


class LiveCalls:
    def __init__(
        self, ledger: Ledger, submission: TaskSubmission, reads: TaskReads, receipt_seconds: float
    ) -> None:
        self._ledger = ledger
        self._submission = submission
        self._reads = reads
        self._receipt_seconds = receipt_seconds

    def for_simulation(
        self, call: Call, simulation_id: str, token_budget: int
    ) -> Callable[[Part], Awaitable[Outcome]]:
        deadline = clock.after(_SECONDS)

        async def call_agent(part: Part) -> Outcome:
            node, left = part.start.node, max(0.001, clock.seconds_until(deadline))
            request = pb.SubmitTaskRequest(
                agent_type=part.agent.agent_type,
                input=part.given.data,
                skill=node.skill,
                schema_id=part.given.schema_id,
                conversation_id=simulation_id,
                max_attempts=1,
                token_budget=token_budget,
                deadline_seconds=min(node.timeout_seconds or left, left),
            )
            if node.scopes != grants.EVERYTHING:
                held = await grants.own_scopes(call.store, call.caller)
                request.scope = " ".join(grants.common(held, node.scopes))
            try:
                task_id = await self._submit(
                    call, f"{simulation_id}\n{node.node_id}\n{part.start.round}", request
                )
            except Unavailable:
                raise
            except WaypostError as refusal:
                return Outcome(error=error_message(refusal))
            return await self._follow(call, task_id)

        return call_agent

    async def _submit(self, call: Call, key: str, request: pb.SubmitTaskRequest) -> str:
        own = Call(
            call.store,
            call.caller,
            call.arrival,
            keys=(key,),
            receipt_seconds=self._receipt_seconds,
            queued=True,
        )
        try:
            return (await self._submission.submit_task(own, request)).task_id
        except Repeated:
            receipt = await call.store.get(Receipt, key, call.caller.name, call.caller.tenant)
            assert receipt
            return pb.Task.FromString(receipt.response).task_id

    async def _follow(self, call: Call, task_id: str) -> Outcome:
        async def give_up(step: Step) -> None:
            recall_child(step, "A simulation does not wait for a person.")

        events, note = [], f"Its agent was called in {task_id}."
        async with aclosing(
            await self._reads.watch_task(call, pb.WatchTaskRequest(task_id=task_id))
        ) as stream:
            async for event in stream:
                if event.kind == pb.TASK_EVENT_KIND_CUSTOM:
                    events.append((event.custom.name, event.custom.data))
                elif event.state not in RUNNING:
                    break
        if event.state == pb.TASK_STATE_COMPLETED:
            return Outcome(event.output, None, events, note)
        if not event.HasField("error"):
            await self._ledger.advance_as_broker(call.caller.tenant, task_id, give_up)
            event.error.CopyFrom(
                cause("CANCELED", "The task needed a person, and a simulation waits for none.")
            )
        return Outcome(None, event.error, events, note)
