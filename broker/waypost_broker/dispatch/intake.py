"""The way in for every new task, whether a caller submits it or a run reaches a node."""

from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from waypost.errors import InvalidRequest
from waypost.v1.approvals_pb2 import ApprovalPolicy
from waypost.v1.messages_pb2 import PART_FORM_DATA, PART_FORM_TEXT, Message
from waypost_broker import payloads
from waypost_broker.approvals.holds import Basis, Holds
from waypost_broker.gate.call import Caller
from waypost_broker.gate.freezes import Freezes
from waypost_broker.store.rows import AgentRow
from waypost_broker.tasks.joint import Input, Joint
from waypost_broker.tasks.machine import Step


class Work(NamedTuple):
    agent: AgentRow
    given: Input
    data: bytes
    """The input as the task's first event keeps it. Empty if it is read from a context."""
    message: Message | None
    approval: ApprovalPolicy | None
    basis: Basis | None = None
    """What an approval would rest on, if not the whole of the task's own context."""
    notify_urls: Sequence[str] = ()


class Intake:
    def __init__(
        self, holds: Holds, freezes: Freezes, open_run: Callable[[Step, Caller, Input], Awaitable[None]]
    ) -> None:
        self._holds = holds
        self._freezes = freezes
        self._open_run = open_run

    async def admit(self, joint: Joint, step: Step, caller: Caller, work: Work) -> None:
        self._freezes.check(caller.tenant, caller.name)
        if work.agent.is_flow:
            self._freezes.check(caller.tenant, work.agent.agent_type)
            if work.given.data == b"null" and work.message:
                if any(part.stored.form in (PART_FORM_TEXT, PART_FORM_DATA) for part in work.message.parts):
                    raise InvalidRequest(
                        "A flow cannot read a stored part. Put the artifact's id in its input."
                    )
                text = "".join(part.text for part in work.message.parts)
                work = work._replace(given=Input(payloads.encode({"text": text})))
            await self._open_run(step, caller, work.given)
            step.submit(work.given.data, work.message)
        else:
            step.submit(work.data, work.message)
        if work.approval or work.agent.require_approval:
            basis = work.basis or Basis(step.task.context_id, ((),))
            policy = work.approval or ApprovalPolicy()
            await self._holds.hold(
                joint, step, work.given.data, work.message, policy, basis, work.notify_urls
            )
        elif not work.agent.is_flow:
            joint.arrivals.append((step, work.given, [work.message] if work.message else []))
