"""The RPCs of the inbox."""

from msgspec.structs import replace

from waypost.errors import InvalidTransition, NotFound, PermissionDenied
from waypost.v1 import approvals_pb2 as pb
from waypost.v1.tasks_pb2 import TaskEvent
from waypost_broker import checks, payloads
from waypost_broker.approvals import basis, entries
from waypost_broker.approvals.holds import GATE
from waypost_broker.approvals.review import Review
from waypost_broker.gate import grants
from waypost_broker.gate.call import Call
from waypost_broker.store.change import Conflict
from waypost_broker.store.rows import ApprovalRow, TaskRow, UserRow
from waypost_broker.store.store import Store
from waypost_broker.tasks.ledger import Ledger
from waypost_broker.tasks.machine import Step, cause, is_held

_STATE_NAMES = {number: name for name, number in entries.STATES.items()}

_Decision = pb.ApproveRequest | pb.RejectRequest | pb.DeliverDecisionRequest


class ApprovalService:
    def __init__(self, store: Store, ledger: Ledger, review: Review) -> None:
        self._store = store
        self._ledger = ledger
        self._review = review

    async def list_approvals(self, call: Call, request: pb.ListApprovalsRequest) -> pb.ListApprovalsResponse:
        size, state = checks.page_size(request), checks.within(request.state, "state", len(_STATE_NAMES))
        await self._check_may_read(call)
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
        await self._check_may_read(call)
        return entries.view(await self._reviewed(call, request.approval_id))

    async def approve(self, call: Call, request: pb.ApproveRequest) -> pb.Approval:
        return await self._decide(call, request, "approved", call.caller.name)

    async def reject(self, call: Call, request: pb.RejectRequest) -> pb.Approval:
        return await self._decide(call, request, "rejected", call.caller.name)

    async def deliver_decision(self, call: Call, request: pb.DeliverDecisionRequest) -> pb.Approval:
        name = checks.required(checks.account_name(request.approver), "approver")
        approver = checks.principal(f"user:{name}", "approver")
        await grants.require(self._store, call.caller, f"approver:{name}")
        if (verdict := _STATE_NAMES.get(request.decision, "")) not in ("approved", "rejected"):
            raise checks.invalid("decision", "must be approved or rejected")
        user = await self._store.get(UserRow, call.caller.tenant, name)
        if user and (user.disabled or entries.DECIDING_ROLES.isdisjoint(user.roles)):
            raise PermissionDenied(f"{approver} has an account here, and it may not approve.")
        entry = await self._find(call, request.approval_id)
        approval = await self._with_operators(entry)
        if entry.kind != "action" or request.input_hash.lower() != approval.input_hash:
            raise checks.invalid("input_hash", "is not that of the action that this approval holds")
        _check_is_no_requester(call.caller.name, approval)
        return await self._decide(call, request, verdict, approver)

    async def _check_may_read(self, call: Call) -> None:
        if call.caller.roles.isdisjoint(("admin", "approver", "auditor")):
            held = await grants.held_by(self._store, call.caller)
            if not any(grant.startswith("approver:") for grant in held):
                raise PermissionDenied("Reading the inbox needs the role approver, or a grant approver:NAME.")

    async def _decide(self, call: Call, request: _Decision, verdict: str, approver: str) -> pb.Approval:
        payloads.scan_text(call, checks.text(request.comment, "comment", 2000), "comment")
        while True:
            entry = await self._reviewed(call, request.approval_id)
            if entry.kind == "action":
                check_may_decide(approver, await self._with_operators(entry))
            if (entry.state, entry.decided_by, entry.delivered_by) == (verdict, approver, call.caller.name):
                return entries.view(entry)
            if entry.state != "pending":
                message = f"The approval is {entry.state}, and cannot be decided. {entry.comment}"
                raise InvalidTransition(message.strip(), state=entry.state)
            if entry.kind == "outcome":
                message = f"This entry asks what became of a call. Resolve the tool call {entry.task_id}."
                raise InvalidTransition(message, state=entry.state)
            if decided := await (
                self._settle(call, entry, verdict, request.comment, approver)
                if entry.kind == "action"
                else self._acknowledge(call, entry, request.comment)
            ):
                return decided

    async def _with_operators(self, entry: ApprovalRow) -> pb.Approval:
        """Someone may have steered its run since it was asked for."""
        approval = entries.view(entry)
        if entry.run_id and (run := await self._store.get(TaskRow, entry.tenant, entry.run_id)):
            approval.requested_by.extend(run.requesters)
        return approval

    async def _acknowledge(self, call: Call, entry: ApprovalRow, comment: str) -> pb.Approval | None:
        entry, change = entries.closed(entry, "acknowledged", call.caller.name, comment)
        try:
            await call.commit(change, entries.view(entry))
        except Conflict:
            return None
        return entries.view(entry)

    async def _settle(
        self, call: Call, seen: ApprovalRow, verdict: str, comment: str, approver: str
    ) -> pb.Approval | None:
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
            if approver != step.actor:
                entry, step.actor = replace(entry, delivered_by=step.actor), approver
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


def _check_is_no_requester(name: str, approval: pb.Approval) -> None:
    if name.lower() in map(str.lower, approval.requested_by):
        raise PermissionDenied(
            f"{name} asked for this work, so another person must decide it.",
            requested_by=list(approval.requested_by),
        )


def check_may_decide(name: str, approval: pb.Approval) -> None:
    _check_is_no_requester(name, approval)
    if approval.approvers and name.lower() not in map(str.lower, approval.approvers):
        raise PermissionDenied(f"Only {', '.join(approval.approvers)} may decide this.")
