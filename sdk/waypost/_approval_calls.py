"""The client's methods for the approvals inbox."""

from collections.abc import AsyncGenerator
from typing import Literal

from waypost._calls import Calls, Rpc, names
from waypost._reading import enum_number, read
from waypost._records.approvals import Approval, ApprovalPolicy, ApprovalState
from waypost.v1 import approvals_pb2 as pb

_LIST = Rpc(pb.DESCRIPTOR, "ListApprovals", pb.ListApprovalsResponse)
_GET = Rpc(pb.DESCRIPTOR, "GetApproval", pb.Approval)
_APPROVE = Rpc(pb.DESCRIPTOR, "Approve", pb.Approval)
_REJECT = Rpc(pb.DESCRIPTOR, "Reject", pb.Approval)
_DELIVER = Rpc(pb.DESCRIPTOR, "DeliverDecision", pb.Approval)


def write_policy(policy: ApprovalPolicy | None) -> pb.ApprovalPolicy | None:
    if policy is None:
        return None
    return pb.ApprovalPolicy(
        description=policy.description,
        approvers=names(policy.approvers),
        timeout_seconds=policy.timeout_seconds,
        when=policy.when,
    )


class ApprovalCalls(Calls):
    def list_approvals(
        self, *, state: ApprovalState | Literal["all"] = "pending", run_id: str = ""
    ) -> AsyncGenerator[Approval, None]:
        """The inbox, oldest first."""
        number = enum_number(pb.ApprovalState.DESCRIPTOR, None if state == "all" else state)
        request = pb.ListApprovalsRequest(state=number, all=state == "all", run_id=run_id)
        return self._list(_LIST, request, "approvals", Approval)

    async def get_approval(self, approval_id: str) -> Approval:
        """Read exactly what is to be approved."""
        return read(Approval, await self._call(_GET, pb.GetApprovalRequest(approval_id=approval_id)))

    async def approve(self, approval_id: str, comment: str = "", *, idempotency_key: str = "") -> Approval:
        """Release the task, or acknowledge a notice. InvalidTransition unless it is pending."""
        request = pb.ApproveRequest(approval_id=approval_id, comment=comment, idempotency_key=idempotency_key)
        return read(Approval, await self._call(_APPROVE, request))

    async def reject(self, approval_id: str, comment: str = "", *, idempotency_key: str = "") -> Approval:
        """End the task as rejected, or acknowledge a notice."""
        request = pb.RejectRequest(approval_id=approval_id, comment=comment, idempotency_key=idempotency_key)
        return read(Approval, await self._call(_REJECT, request))

    async def deliver_decision(
        self,
        approval_id: str,
        decision: Literal["approved", "rejected"],
        *,
        approver: str,
        input_hash: str,
        comment: str = "",
        idempotency_key: str = "",
    ) -> Approval:
        """For a company's own approval system, which needs the grant approver:NAME."""
        request = pb.DeliverDecisionRequest(
            approval_id=approval_id,
            decision=enum_number(pb.ApprovalState.DESCRIPTOR, decision),
            approver=approver,
            input_hash=input_hash,
            comment=comment,
            idempotency_key=idempotency_key,
        )
        return read(Approval, await self._call(_DELIVER, request))
