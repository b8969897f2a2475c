"""The entries of the inbox: how they are recorded, and how they are shown."""

from msgspec.structs import replace

from waypost.v1 import approvals_pb2 as pb
from waypost_broker import clock, payloads
from waypost_broker.store.change import Change
from waypost_broker.store.rows import ApprovalRow, Event

NOT_APPROVED = ("APPROVAL_REJECTED", "APPROVAL_EXPIRED")
"""The reasons of a task that ended for want of an approver's yes."""
DECIDING_ROLES = frozenset(("approver", "admin"))
STATES = {
    name.removeprefix("APPROVAL_STATE_").lower(): pb.ApprovalState.ValueType(number)
    for name, number in pb.ApprovalState.items()
    if number
}


def subject(approval_id: str) -> str:
    return f"approval/{approval_id}"


def opened(entry: ApprovalRow, actor: str) -> Change:
    return Change([entry], [_event(entry, 1, actor, entry.created_at, entry.request)])


def closed(entry: ApprovalRow, state: str, actor: str, comment: str) -> tuple[ApprovalRow, Change]:
    now = clock.now()
    entry = replace(
        entry, revision=entry.revision + 1, state=state, decided_by=actor, decided_at=now, comment=comment
    )
    return entry, Change([entry], [_event(entry, 2, actor, now, comment.encode())])


def view(entry: ApprovalRow) -> pb.Approval:
    approval = pb.Approval(
        approval_id=entry.approval_id,
        kind=pb.ApprovalKind.Value(f"APPROVAL_KIND_{entry.kind.upper()}"),
        state=STATES[entry.state],
        task_id=entry.task_id,
        run_id=entry.run_id,
        context_id=entry.context_id,
        created_at=clock.timestamp(entry.created_at),
        expires_at=clock.timestamp(entry.expires_at),
        decided_by=entry.decided_by,
        decided_at=clock.timestamp(entry.decided_at),
        comment=entry.comment,
        delivered_by=entry.delivered_by,
    )
    approval.MergeFromString(entry.request)
    return approval


def without_content(entry: ApprovalRow) -> pb.Approval:
    """For a webhook, whose receiver is no approver."""
    approval = view(entry)
    for field in ("input", "input_hash", "message", "metadata"):
        approval.ClearField(field)
    return approval


def _event(entry: ApprovalRow, number: int, actor: str, at: int, payload: bytes) -> Event:
    facts = {
        "kind": entry.kind,
        "task_id": entry.task_id,
        "input_hash": pb.Approval.FromString(entry.request).input_hash,
        "delivered_by": entry.delivered_by,
    }
    detail = payloads.encode({name: value for name, value in facts.items() if value}).decode()
    return Event(entry.tenant, subject(entry.approval_id), number, entry.state, actor, at, payload, detail)
