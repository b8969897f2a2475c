"""The commands for the inbox of what needs a person."""

from typing import Annotated

import msgspec
from typer import Option

from waypost.errors import PermissionDenied
from waypost.v1 import approvals_pb2 as pb
from waypost_broker import protojson
from waypost_broker.cli.link import Link
from waypost_broker.cli.printing import Printer, print_document, print_fields
from waypost_broker.cli.remote import DEFAULT_LIMIT, IdempotencyKey, Limit, Reason, group, remote, set_word

commands = group("Decide on tasks that are held for a person, and acknowledge stopped runs.")

HOW_TO_ADD_AN_APPROVER = (
    "Add one with `waypost users add NAME --role approver`."
    " They get a --token from `waypost users sign-in NAME`."
)
_GIVEN_TO_THE_AGENT = ("message", "metadata", "input")


@remote(commands, "list")
async def list_approvals(
    link: Link,
    out: Printer,
    state: Annotated[str, Option(help="Only those in this state, such as void. Pending if unset.")] = "",
    every_state: Annotated[bool, Option("--all", help="Those in every state.")] = False,
    run_id: Annotated[str, Option(help="Only this run's.")] = "",
    limit: Limit = DEFAULT_LIMIT,
) -> None:
    """List approvals and notices, oldest first."""
    request = pb.ListApprovalsRequest(all=every_state, run_id=run_id)
    set_word(request, "state", state, "--state")
    page = await link.collect(request, "approvals", limit)
    out.listing(
        page, "approvals", ("approval_id", "kind", "state", "agent_type", "expires_at", "description")
    )


@remote(commands)
async def get(link: Link, out: Printer, approval_id: str) -> None:
    """Show an approval with all that its agent would be given."""
    approval = await link.call(pb.GetApprovalRequest(approval_id=approval_id))
    if out.as_json:
        out.record(approval)
        return
    fields = protojson.to_plain(approval)
    # A table would wrap these to the terminal, and so change how their text reads.
    given = {name: fields.pop(name) for name in _GIVEN_TO_THE_AGENT if name in fields}
    print_fields(fields)
    for name, value in given.items():
        print(f"\n{name}:")
        print_document(msgspec.json.encode(value))


@remote(commands)
async def approve(
    link: Link, out: Printer, approval_id: str, comment: Reason = "", idempotency_key: IdempotencyKey = ""
) -> None:
    """Release the task, or acknowledge a notice. Whoever asked for the work may not."""
    request = pb.ApproveRequest(approval_id=approval_id, comment=comment, idempotency_key=idempotency_key)
    await _decide(link, out, request)


@remote(commands)
async def reject(
    link: Link, out: Printer, approval_id: str, comment: Reason = "", idempotency_key: IdempotencyKey = ""
) -> None:
    """End the task as rejected, or acknowledge a notice."""
    request = pb.RejectRequest(approval_id=approval_id, comment=comment, idempotency_key=idempotency_key)
    await _decide(link, out, request)


async def _decide(link: Link, out: Printer, request: pb.ApproveRequest | pb.RejectRequest) -> None:
    try:
        approval = await link.call(request)
    except PermissionDenied as refusal:
        if "requested_by" in refusal.details and not out.as_json:
            refusal.message += f" {HOW_TO_ADD_AN_APPROVER}"
        raise
    state = protojson.to_plain(approval)["state"]
    out.line(approval, f"{approval.approval_id} for {approval.task_id} is {state} by {approval.decided_by}.")
