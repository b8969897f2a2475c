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
from waypost_broker.store.change import Conflict
from waypost_broker.store.rows import EffectRow, TaskRow
from waypost_broker.store.store import Store
from waypost_broker.tasks import waits
from waypost_broker.tasks.joint import Input, Joint
from waypost_broker.tasks.machine import TERMINAL, Step
from waypost_broker.tools import effects
from waypost_broker.tools.catalogue import Tool
from waypost_broker.tools.effects import Effects
from waypost_broker.tools.links import asker_of, secret_for
from waypost_broker.tools.policy import MADE_UP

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
        if known and not task.node_id and (own := await _own_call(joint.store, task, digest)):
            return own
        if known and (first := await self._holder(joint, task, known)):
            if known.arguments_hash != digest:
                raise _key_reused(known)
            if len({secret_for(tool.server, tool.receiver, asker_of(each)) for each in (task, first)}) > 1:
                raise PermissionDenied("The business key was used under another upstream credential.")
            if work.approval and not first.approval_id:
                raise PermissionDenied(
                    f"The node needs an approval, and {first.task_id} used its key without one."
                )
            task.awaiting, task.ready_at = first.task_id, _NEVER
            if first.state not in TERMINAL or (await _effect(joint, task)).state == effects.UNKNOWN:
                waits.enlist(joint, first)
            await self._effects.follow(joint, step, first)
            return None
        if approval:
            await self._holds.hold(joint, step, work.arguments, None, approval, work.basis, work.notify_urls)
        else:
            joint.arrivals.append((step, Input(work.arguments), []))
        if task.business_key:
            await effects.take(joint, step, digest)
        return None

    async def _holder(self, joint: Joint, task: TaskRow, known: EffectRow) -> TaskRow | None:
        """The call that keeps the task from taking its key."""
        if step := joint.steps.get(known.task_id):
            # An operator's retry has cancelled it in this very commit.
            await self._effects.review(joint, step)
        state = (await _effect(joint, task)).state
        if state == effects.FREE or (state == effects.DONE and task.business_key.startswith(MADE_UP)):
            return None
        if step:
            return step.task
        first = await joint.store.get(TaskRow, task.tenant, known.task_id)
        # The two rows change together, and a call that is newer than its effect would be misread.
        if await joint.store.get(EffectRow, task.tenant, task.agent_type, task.business_key) != known:
            raise Conflict(known)
        return first


async def _effect(joint: Joint, task: TaskRow) -> EffectRow:
    effect = await effects.effect_of(joint, task)
    assert effect
    return effect


async def _own_call(store: Store, task: TaskRow, digest: bytes) -> TaskRow | None:
    """The same caller's same call, if it is open or the caller has yet to be told how it ended."""
    asker = {
        name: getattr(task, name) for name in ("tenant", "agent_type", "business_key", "owner", "parent_id")
    }
    for own in await store.rows(TaskRow, "latest_own_call", **asker):
        arguments = await effects.arguments_of(store, own) if own.untold or own.state not in TERMINAL else b""
        if arguments and basis.digest(arguments, [()]) == digest:
            return own
    return None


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
