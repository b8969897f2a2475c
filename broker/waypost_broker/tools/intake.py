"""The way in for every call to a tool, whether a caller makes it or a run reaches a tool node."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from waypost.errors import IdempotencyKeyReused, PermissionDenied
from waypost.v1.approvals_pb2 import ApprovalPolicy
from waypost_broker import checks, payloads
from waypost_broker.approvals import basis
from waypost_broker.approvals.holds import Basis, Holds
from waypost_broker.gate import grants
from waypost_broker.gate.call import Call, Caller
from waypost_broker.gate.freezes import Freezes
from waypost_broker.store.rows import EffectRow, TaskRow
from waypost_broker.store.store import Store
from waypost_broker.tasks import waits
from waypost_broker.tasks.handoff import Input
from waypost_broker.tasks.joint import Joint
from waypost_broker.tasks.machine import TERMINAL, Step
from waypost_broker.tools import effects
from waypost_broker.tools.catalogue import Tool
from waypost_broker.tools.effects import Effects
from waypost_broker.tools.policy import MADE_UP

_TAKEN = (effects.OPEN, effects.ASKED, effects.DONE, effects.UNKNOWN)
_NEVER = 2**62


class ToolWork(NamedTuple):
    tool: Tool
    arguments: bytes
    business_key: str = ""
    approval: ApprovalPolicy | None = None
    """A flow's own, beside the tool's."""
    basis: Basis = Basis("", ())
    notify_urls: Sequence[str] = ()


def admit_arguments(call: Call, tool: Tool, data: bytes, value: Any) -> None:
    if not isinstance(value, dict):
        raise checks.invalid("arguments", "must be an object")
    if not tool.policy.written.allow_secrets:
        payloads.scan(call, data, value)
    tool.takes.validate(value, "object of arguments")


async def check_access(
    store: Store, freezes: Freezes, caller: Caller, tool: Tool, scopes: Sequence[str]
) -> None:
    await grants.require(store, caller, tool.receiver)
    freezes.check(caller.tenant, caller.name)
    freezes.check(caller.tenant, tool.receiver)
    if missing := tool.missing_scopes(scopes):
        raise PermissionDenied(
            f"{tool.name} needs work that has the scope {', '.join(missing)}.", scopes=missing
        )


class ToolIntake:
    def __init__(self, holds: Holds, ledger: Effects, freezes: Freezes) -> None:
        self._holds = holds
        self._effects = ledger
        self._freezes = freezes

    async def admit(self, joint: Joint, step: Step, caller: Caller, work: ToolWork) -> TaskRow | None:
        """Returns the caller's own earlier call if this only repeats it. The step is then of no use."""
        task, tool = step.task, work.tool
        await check_access(joint.store, self._freezes, caller, tool, task.scopes)
        approval = _stricter(tool.policy.approval(work.arguments), work.approval)
        digest = basis.digest(work.arguments, [()])
        task.business_key = tool.policy.business_key(work.arguments, work.business_key)
        if approval and not task.business_key:
            task.business_key = _made_up_key(task, digest)
        step.submit(work.arguments, None)
        known = await effects.effect_of(joint, task) if task.business_key else None
        if known and known.state in (*_TAKEN, effects.REFUSED):
            first = await _current(joint, known.task_id)
            is_same = known.arguments_hash == digest
            if is_same and not task.node_id and _asker(first) == _asker(task):
                return first
            if known.state in _TAKEN:
                if not is_same:
                    raise _key_reused(known)
                await self._repeat(joint, step, first)
                return None
        if approval:
            await self._holds.hold(joint, step, work.arguments, None, approval, work.basis, work.notify_urls)
        else:
            joint.arrivals.append((step, Input(work.arguments), []))
        if task.business_key:
            effects.take(joint, step, known, digest)
        return None

    async def _repeat(self, joint: Joint, step: Step, first: TaskRow) -> None:
        task = step.task
        task.awaiting, task.ready_at = first.task_id, _NEVER
        if first.state not in TERMINAL:
            first = await waits.enlist(joint, first.task_id)
        await self._effects.follow(joint, step, first)


async def _current(joint: Joint, task_id: str) -> TaskRow:
    step = joint.steps.get(task_id)
    task = step.task if step else await joint.store.get(TaskRow, joint.first.task.tenant, task_id)
    assert task
    return task


def _asker(task: TaskRow) -> tuple[str, str, str]:
    return task.owner, task.parent_id, task.end_user


def _made_up_key(task: TaskRow, digest: bytes) -> str:
    """With it, the same call made again finds the one that is held, and is sent once for one approval."""
    if task.node_id:
        return MADE_UP + task.task_id
    return f"{MADE_UP}{task.parent_id or task.owner}/{digest.hex()[:32]}"


def _stricter(own: ApprovalPolicy | None, asked: ApprovalPolicy | None) -> ApprovalPolicy | None:
    """A flow's author cannot widen who may approve a tool."""
    if not (own and asked):
        return own or asked
    return ApprovalPolicy(
        description=asked.description or own.description,
        approvers=own.approvers or asked.approvers,
        timeout_seconds=own.timeout_seconds or asked.timeout_seconds,
    )


def _key_reused(effect: EffectRow) -> IdempotencyKeyReused:
    return IdempotencyKeyReused(
        f"The business key {checks.quoted(effect.business_key)} was used with other arguments.",
        call_id=effect.task_id,
    )
