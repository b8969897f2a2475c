"""Puts entries in the inbox, and closes those whose tasks end undecided."""

from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import NamedTuple

from msgspec.structs import replace

from waypost._paths import format_path
from waypost.v1 import approvals_pb2 as pb
from waypost.v1.errors_pb2 import Error
from waypost.v1.messages_pb2 import Message
from waypost_broker import payloads
from waypost_broker.approvals import basis, entries
from waypost_broker.config import Config
from waypost_broker.contexts import rules
from waypost_broker.store.rows import ApprovalRow
from waypost_broker.tasks.joint import Joint
from waypost_broker.tasks.ledger import Ledger, News
from waypost_broker.tasks.machine import TERMINAL, Step, hash_of_input, new_id, waiting_for

GATE = "system:approval"
"""The agent type of a node that only asks for an approval. Its output is what was approved."""


class Basis(NamedTuple):
    context_id: str
    paths: basis.Paths


class Holds:
    def __init__(
        self, ledger: Ledger, config: Config, add_notices: Callable[[Step, ApprovalRow, Sequence[str]], None]
    ) -> None:
        self._config = config
        self._add_notices = add_notices
        ledger.reactions.append(self._close_undecided)

    async def hold(
        self,
        joint: Joint,
        step: Step,
        data: bytes,
        message: Message | None,
        policy: pb.ApprovalPolicy,
        based_on: Basis,
        notify_urls: Sequence[str],
    ) -> None:
        task, (context_id, paths) = step.task, based_on
        request = pb.Approval(
            agent_type=task.agent_type,
            skill=task.skill,
            node_id=task.node_id,
            description=policy.description,
            input=data,
            input_hash=hash_of_input(data, message),
            message=message,
            metadata=task.metadata,
            context_fields=[format_path(path) if path else "$" for path in paths if context_id],
            requested_by=dict.fromkeys((*task.requesters, task.owner)),
            approvers=policy.approvers,
        )
        entry = _entry(step, "action", task.parent_id if task.node_id else "", request)
        if context_id and paths:
            found, current = await joint.context(context_id)
            context = rules.alive(found, context_id)
            step.change.rows.append(replace(context, revision=context.revision + 1, guarded=1))
            entry.context_id, entry.context_version = context_id, context.version
            entry.context_paths, entry.basis = payloads.encode(paths).decode(), basis.digest(current, paths)
        seconds = policy.timeout_seconds or self._config.approvals.timeout_seconds
        step.hold(entry.approval_id, waiting_for(entry.approval_id, entry.approval_id), seconds)
        entry.expires_at = task.deadline
        self.open(step, entry, notify_urls)

    def give_notice(self, run: Step, notify_urls: Sequence[str]) -> None:
        """Of a run that the step has stopped."""
        task = run.task
        request = pb.Approval(
            agent_type=task.agent_type,
            description=f"The run was stopped. {Error.FromString(task.error).message}",
            requested_by=dict.fromkeys((*task.requesters, task.owner)),
        )
        self.open(run, _entry(run, "notice", task.task_id, request), notify_urls)

    def outcome_entry(self, step: Step, request: pb.Approval) -> ApprovalRow:
        """About a call to a tool that may have taken effect. It is yet to be opened."""
        task = step.task
        request.agent_type, request.node_id = task.agent_type, task.node_id
        request.input_hash = sha256(request.input).hexdigest()
        request.requested_by.extend(dict.fromkeys((*task.requesters, task.owner)))
        return _entry(step, "outcome", task.parent_id if task.node_id else "", request)

    def open(self, step: Step, entry: ApprovalRow, notify_urls: Sequence[str]) -> None:
        step.change.extend(entries.opened(entry, step.actor))
        self._add_notices(step, entry, notify_urls)

    async def _close_undecided(self, joint: Joint, step: Step, news: News) -> None:
        task = step.task
        if not task.approval_id or task.approved or task.state == "rejected":
            return
        if not any(kind in TERMINAL for kind, _ in news):
            return
        new = [row for row in step.change.rows if isinstance(row, ApprovalRow) and row.kind == "action"]
        entry = new[0] if new else await joint.store.get(ApprovalRow, task.tenant, task.approval_id)
        assert entry
        error = Error.FromString(task.error)
        state = "expired" if error.reason == "APPROVAL_EXPIRED" else "void"
        ended, change = entries.closed(entry, state, step.actor, error.message)
        if new:
            step.change.rows.remove(entry)
            ended.revision = entry.revision
        step.change.extend(change)


def _entry(step: Step, kind: str, run_id: str, request: pb.Approval) -> ApprovalRow:
    task, asked = step.task, request.SerializeToString()
    return ApprovalRow(
        task.tenant, new_id("apr", step.now), 1, kind, "pending", task.task_id, run_id, step.now, asked
    )
