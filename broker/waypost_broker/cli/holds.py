"""The options that hold work for a person's approval."""

from typing import Annotated

from typer import Option

from waypost.v1.approvals_pb2 import ApprovalPolicy

Approval = Annotated[
    bool, Option("--approval", help="Hold it for a person. --approver and each --approval-* imply this.")
]
Description = Annotated[str, Option(help="What the approver is asked.")]
Approvers = Annotated[list[str] | None, Option(help="A user who may decide. Repeatable.")]
Timeout = Annotated[float, Option(help="How long the approvers have.")]


def policy(
    wanted: bool, description: str, approvers: list[str] | None, timeout_seconds: float, when: str = ""
) -> ApprovalPolicy | None:
    terms = ApprovalPolicy(
        description=description,
        approvers=[f"user:{name.removeprefix('user:')}" for name in approvers or ()],
        timeout_seconds=timeout_seconds,
        when=when,
    )
    return terms if wanted or terms.ListFields() else None
