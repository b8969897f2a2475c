"""The terms on which an approval may be asked for."""

from waypost.v1.approvals_pb2 import ApprovalPolicy
from waypost_broker import checks

_MAX_SECONDS = 30 * 86400


def admit_policy(policy: ApprovalPolicy, in_flow: bool = False) -> ApprovalPolicy:
    checks.text(policy.description, "approval.description", 4000)
    checks.within(policy.timeout_seconds, "approval.timeout_seconds", _MAX_SECONDS)
    for name in checks.few(policy.approvers, "approval.approvers"):
        if not name.startswith("user:"):
            raise checks.invalid("approval.approvers", f"takes user:NAME, not {checks.quoted(name)}")
        checks.principal(name, "approval.approvers")
    if policy.when and not in_flow:
        raise checks.invalid("approval.when", "is only for the nodes of a flow")
    return policy
