"""The RPCs of the inbox."""

from waypost.errors import InvalidTransition, NotFound, PermissionDenied
from waypost.v1 import approvals_pb2 as pb
from waypost.v1.tasks_pb2 import TaskEvent
from waypost_broker import checks, payloads
from waypost_broker.approvals import basis, entries
from waypost_broker.approvals.holds import GATE
from waypost_broker.approvals.review import Review
from waypost_broker.gate.call import Call
from waypost_broker.store.change import Conflict
from waypost_broker.store.rows import ApprovalRow, TaskRow
from waypost_broker.store.store import Store
from waypost_broker.tasks.ledger import Ledger
from waypost_broker.tasks.machine import Step, cause, is_held

_STATE_NAMES = {number: name for name, number in entries.STATES.items()}

_Decision = pb.ApproveRequest | pb.RejectRequest


class ApprovalService:
    def __init__(self, store: Store, ledger: Ledger, review: Review) -> None:
        self._store = store
        self._ledger = ledger
        self._review = review

    async def list_approvals(self, call: Call, request: pb.ListApprovalsRequest) -> pb.ListApprovalsResponse:
        size, state = checks.page_size(request), checks.within(request.state, "state", len(_STATE_NAMES))
        if state and request.all:
            raise checks.invalid("all", "does not go with `state`")
        if not request.page_token:
            await self._review.moved(call.caller.tenant)
        rows = await self._store.rows(
            ApprovalRow,
            "list_approvals",
            tenant=call.caller.tenant,
            after=request.page_token,
            state=None if request.all else _STATE_NAMES.get(state, "pending"),
            run_id=request.run_id or None,
            limit=size + 1,
        )
        rows, token = checks.page(rows, size, lambda row: row.approval_id, ApprovalRow.weight)
        return pb.ListApprovalsResponse(approvals=map(entries.view, rows), next_page_token=token)

    async def get_approval(self, call: Call, request: pb.GetApprovalRequest) -> pb.Approval:
        return entries.view(await self._reviewed(call, request.approval_id))

    async def approve(self, call: Call, request: pb.ApproveRequest) -> pb.Approval:
        return await self._decide(call, request, "approved")

    async def reject(self, call: Call, request: pb.RejectRequest) -> pb.Approval:
        return await self._decide(call, request, "rejected")

    async def _decide(self, call: Call, request: _Decision, verdict: str) -> pb.Approval:
        payloads.scan_text(call, checks.text(request.comment, "comment", 2000), "comment")
        while True:
            entry = await self._reviewed(call, request.approval_id)
            if entry.kind == "action":
                _check_may_decide(call.caller.name, await self._with_operators(entry))
            if entry.state != "pending":
                message = f"The approval is {entry.state}, and cannot be decided. {entry.comment}"
                raise InvalidTransition(message.strip(), state=entry.state)
            decide = self._settle if entry.kind == "action" else self._acknowledge
            if decided := await decide(call, entry, verdict, request.comment):
                return decided

    async def _with_operators(self, entry: ApprovalRow) -> pb.Approval:
        """Someone may have steered its run since it was asked for."""
        approval = entries.view(entry)
        if entry.run_id and (run := await self._store.get(TaskRow, entry.tenant, entry.run_id)):
            approval.requested_by.extend(run.requesters)
        return approval

    async def _acknowledge(self, call: Call, entry: ApprovalRow, _: str, comment: str) -> pb.Approval | None:
        entry, change = entries.closed(entry, "acknowledged", call.caller.name, comment)
        try:
            await call.commit(change, entries.view(entry))
        except Conflict:
            return None
        return entries.view(entry)

    async def _settle(self, call: Call, seen: ApprovalRow, verdict: str, comment: str) -> pb.Approval | None:
        """None if the approval needs another review first."""

        async def decide(step: Step) -> pb.Approval | None:
            entry = await self._find(call, seen.approval_id)
            if entry.state != "pending" or not is_held(step.task) or step.task.deadline <= step.now:
                return None
            if entry.context_id:
                if not (context := await basis.standing_context(self._store, entry)):
                    return None
                step.change.confirms.append(context)
                if step.task.flow_version and step.task.context_id == context.context_id:
                    step.task.context_version = context.version
            entry, change = entries.closed(entry, verdict, step.actor, comment)
            step.change.extend(change)
            approval = entries.view(entry)
            if verdict == "rejected":
                step.refuse_approval(
                    cause("APPROVAL_REJECTED", f"{step.actor} rejected it. {comment}".strip())
                )
                return approval
            step.approve()
            if step.task.agent_type == GATE:
                step.begin()
                step.complete(TaskEvent(output=approval.input), 0, "")
            return approval

        return await self._ledger.advance_for_approver(call, seen.task_id, decide)

    async def _reviewed(self, call: Call, approval_id: str) -> ApprovalRow:
        entry = await self._find(call, approval_id)
        if entry.state != "pending" or entry.kind != "action":
            return entry
        await self._review.task(entry.tenant, entry.task_id)
        return await self._find(call, approval_id)

    async def _find(self, call: Call, approval_id: str) -> ApprovalRow:
        if entry := await self._store.get(ApprovalRow, call.caller.tenant, approval_id):
            return entry
        raise NotFound(f"There is no approval {checks.quoted(approval_id)}.")


def _check_may_decide(name: str, approval: pb.Approval) -> None:
    if name.lower() in map(str.lower, approval.requested_by):
        raise PermissionDenied(f"{name} asked for this work, so another person must decide it.")
    if approval.approvers and name.lower() not in map(str.lower, approval.approvers):
        raise PermissionDenied(f"Only {', '.join(approval.approvers)} may decide this.")
