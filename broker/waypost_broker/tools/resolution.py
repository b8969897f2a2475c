"""The RPCs with which people read the ledger, and say what became of a call."""

from waypost.errors import InvalidTransition, TooEarly
from waypost.v1 import tool_calls_pb2 as pb
from waypost.v1.approvals_pb2 import Approval
from waypost_broker import checks, clock, payloads
from waypost_broker.approvals.service import check_may_decide
from waypost_broker.config import Limits
from waypost_broker.gate.call import Call
from waypost_broker.store.rows import ApprovalRow, EffectRow
from waypost_broker.store.store import Store
from waypost_broker.tasks.joint import Joint
from waypost_broker.tasks.ledger import Ledger
from waypost_broker.tasks.machine import TERMINAL, TOOL
from waypost_broker.tools import effects, results, verdicts
from waypost_broker.tools.calls import as_call
from waypost_broker.tools.catalogue import Catalogue, Tool

_STATES = {
    **dict.fromkeys((effects.OPEN, effects.ASKED), pb.EFFECT_STATE_OPEN),
    effects.DONE: pb.EFFECT_STATE_DONE,
    effects.FREE: pb.EFFECT_STATE_NOT_DONE,
    effects.UNKNOWN: pb.EFFECT_STATE_UNKNOWN,
}


class Resolution:
    def __init__(self, store: Store, ledger: Ledger, catalogue: Catalogue, limits: Limits) -> None:
        self._store = store
        self._ledger = ledger
        self._catalogue = catalogue
        self._limits = limits

    async def list_effects(self, call: Call, request: pb.ListEffectsRequest) -> pb.ListEffectsResponse:
        size, wanted = (
            checks.page_size(request),
            checks.within(request.state, "state", pb.EFFECT_STATE_NOT_DONE),
        )
        states = [state for state, number in _STATES.items() if number == wanted]
        after_tool, _, after_key = request.page_token.partition(" ")
        rows = await self._store.rows(
            EffectRow,
            "list_effects",
            tenant=call.caller.tenant,
            after_tool=after_tool,
            after_key=after_key,
            tool=TOOL + request.name if request.name else None,
            business_key=request.business_key or None,
            state=min(states, default=None),
            other_state=max(states, default=None),
            limit=size + 1,
        )
        rows, token = checks.page(rows, size, lambda row: f"{row.tool} {row.business_key}", EffectRow.weight)
        return pb.ListEffectsResponse(effects=map(_view, rows), next_page_token=token)

    async def resolve_tool_call(self, call: Call, request: pb.ResolveToolCallRequest) -> pb.Effect:
        if request.resolution not in (pb.RESOLUTION_DONE, pb.RESOLUTION_NOT_DONE, pb.RESOLUTION_RETRY):
            raise checks.invalid("resolution", "must be done, not-done or retry")
        if request.output and request.resolution != pb.RESOLUTION_DONE:
            raise checks.invalid("output", "goes only with the resolution done")
        payloads.scan_text(call, checks.text(request.comment, "comment", 2000), "comment")
        data, value = payloads.parse(request.output or b"{}", "output", self._limits)
        payloads.scan(call, data, value)
        if not isinstance(value, dict):
            raise checks.invalid("output", "must be an object")
        result = results.holding(payloads.decode_exactly(data))

        async def decide(joint: Joint) -> pb.Effect:
            task = as_call(joint.first.task)
            approved = await self._store.get(ApprovalRow, task.tenant, task.approval_id)
            approvers = Approval.FromString(approved.request).approvers if approved else ()
            terms = Approval(requested_by=(*task.requesters, task.owner), approvers=approvers)
            check_may_decide(call.caller.name, terms)
            effect = await effects.effect_of(joint, task) if task.business_key else None
            if not effect or effect.task_id != task.task_id:
                raise InvalidTransition("The call holds no business key, so there is nothing to resolve.")
            tool = await self._catalogue.find(task.tenant, task.agent_type.removeprefix(TOOL))
            if request.resolution != pb.RESOLUTION_DONE and effect.state == effects.UNKNOWN and tool:
                _check_is_quiet(effect, tool)
            if request.resolution == pb.RESOLUTION_RETRY and tool:
                task.time_left = int(tool.lifetime_seconds * clock.SECOND)
            await _carry_out(joint, effect, request, result)
            return _view(await effects.effect_of(joint, task) or effect)

        return await self._ledger.advance_jointly_for_approver(call, request.call_id, decide)


def _check_is_quiet(effect: EffectRow, tool: Tool) -> None:
    """Looking in the tool's system proves nothing while the request may still be on its way, or at work."""
    if seconds := clock.seconds_until(effect.doubted_at + int(tool.seconds * clock.SECOND)):
        message = f"The tool may still be at work on the call. Look again in {seconds:.0f} s."
        raise TooEarly(message, waits_for="timeout", retry_after_seconds=seconds)


async def _carry_out(
    joint: Joint, effect: EffectRow, request: pb.ResolveToolCallRequest, result: bytes
) -> None:
    step, comment = joint.first, request.comment
    if effect.state != effects.UNKNOWN:
        had_error = effect.state == effects.DONE and step.task.state == "failed" and not effect.result
        if not (had_error and request.resolution == pb.RESOLUTION_NOT_DONE):
            raise InvalidTransition(
                "The call's outcome is not unknown. Only a tool's error can be found not-done."
            )
        effects.record(joint, step, effect, effects.FREE, comment)
    elif request.resolution != pb.RESOLUTION_RETRY:
        await verdicts.settle(
            joint, effect, result if request.resolution == pb.RESOLUTION_DONE else b"", comment
        )
    elif step.task.state in TERMINAL:
        raise InvalidTransition(
            f"The call is {step.task.state}, and cannot be sent again. Resolve it as not-done."
        )
    else:
        await effects.close_entry(joint.store, step, effect, comment)
        effects.record(joint, step, effect, effects.OPEN, comment)
        step.wake()


def _view(effect: EffectRow) -> pb.Effect:
    return pb.Effect(
        name=effect.tool.removeprefix(TOOL),
        business_key=effect.business_key,
        state=_STATES[effect.state],
        call_id=effect.task_id,
        approval_id=effect.entry_id,
        updated_at=clock.timestamp(effect.updated_at),
    )
