"""The ledger of side effects: one row for each business key, changed in the commits of its call."""

from hashlib import sha256

from msgspec.structs import replace

from waypost.errors import ApprovalVoid, ToolUnavailable
from waypost.v1.approvals_pb2 import Approval
from waypost.v1.errors_pb2 import Error
from waypost.v1.tasks_pb2 import TaskEvent
from waypost_broker import payloads
from waypost_broker.approvals import entries
from waypost_broker.approvals.entries import NOT_APPROVED
from waypost_broker.approvals.holds import Holds
from waypost_broker.hub import read_page
from waypost_broker.store.rows import ApprovalRow, EffectRow, Event, TaskRow
from waypost_broker.store.store import Store
from waypost_broker.tasks import machine, waits
from waypost_broker.tasks.joint import Joint
from waypost_broker.tasks.ledger import Ledger, News
from waypost_broker.tasks.machine import TERMINAL, Step, cause

OPEN, ASKED, DONE, UNKNOWN, FREE = "open", "asked", "done", "unknown", "free"
"""ASKED is open, but the tool has begun and has put a question."""


async def effect_of(joint: Joint, task: TaskRow) -> EffectRow | None:
    """Under the task's key, as the steps so far would leave it. Another call may have the key by now."""
    place = f"{task.agent_type}\n{task.business_key}"
    if place not in joint.notes:
        joint.notes[place] = await joint.store.get(EffectRow, task.tenant, task.agent_type, task.business_key)
    found: EffectRow | None = joint.notes[place]
    return found


async def take(joint: Joint, step: Step, arguments_hash: bytes) -> None:
    task = step.task
    known = await effect_of(joint, task)
    effect = _writable(joint, known or EffectRow(task.tenant, task.agent_type, task.business_key, 0))
    effect.task_id, effect.arguments_hash = task.task_id, arguments_hash
    effect.entry_id, effect.result, effect.changes = "", b"", 0
    record(joint, step, effect, OPEN)


def _writable(joint: Joint, effect: EffectRow) -> EffectRow:
    """A commit moves the row on by one revision, however often the steps change it."""
    rows = joint.first.change.rows
    if not any(row is effect for row in rows):
        effect = replace(effect, revision=effect.revision + 1)
        joint.notes[f"{effect.tool}\n{effect.business_key}"] = effect
        rows.append(effect)
    return effect


def record(joint: Joint, step: Step, effect: EffectRow, state: str, note: str = "") -> EffectRow:
    effect = _writable(joint, effect)
    effect.state, effect.updated_at, effect.changes = state, step.now, effect.changes + 1
    key_hash = sha256(effect.business_key.encode()).hexdigest()
    detail = payloads.encode({"task_id": effect.task_id, "tool": effect.tool, "key_hash": key_hash}).decode()
    about = f"task-effect/{effect.task_id}/{effect.changes}"
    step.change.events.append(
        Event(effect.tenant, about, 1, state, step.actor, step.now, note.encode(), detail)
    )
    return effect


async def close_entry(store: Store, step: Step, effect: EffectRow, comment: str) -> None:
    entry = await store.get(ApprovalRow, effect.tenant, effect.entry_id)
    assert entry
    step.change.extend(entries.closed(entry, "resolved", step.actor, comment)[1])


async def last_event(store: Store, task: TaskRow) -> TaskEvent:
    [event] = await read_page(store, task.tenant, machine.subject(task.task_id), task.last_event - 1, 1)
    return TaskEvent.FromString(event.payload or b"")


async def arguments_of(store: Store, task: TaskRow) -> bytes:
    """Empty once they are erased."""
    [event] = await read_page(store, task.tenant, machine.subject(task.task_id), 0, 1)
    return TaskEvent.FromString(event.payload or b"").input


class Effects:
    def __init__(self, ledger: Ledger, holds: Holds) -> None:
        self._holds = holds
        # First, so that a run never sees a call as due for another attempt that it will not get.
        ledger.reactions.insert(0, self.review)

    async def follow(self, joint: Joint, step: Step, first: TaskRow) -> None:
        """Give a repeat whatever has become of the first call with its key."""
        effect = await effect_of(joint, first)
        effect = effect if effect and effect.task_id == first.task_id else None
        if effect and effect.state == UNKNOWN:
            await _wait_too(joint.store, step, first, effect.entry_id)
            step.task.error = unknown(effect).SerializeToString()
        elif first.state not in TERMINAL:
            await _wait_too(joint.store, step, first, await waits.entry_awaited(joint.store, first))
        elif effect and effect.result:
            _begin(step).complete(TaskEvent(output=effect.result), 0, "")
        elif first.state == "completed" or (effect and effect.state == DONE):
            _share_answer(_begin(step), first, (await last_event(joint.store, first)).output)
        elif (error := Error.FromString(first.error)).reason in NOT_APPROVED:
            _begin(step).end(first.state, error)
        else:
            # That end was the first call's own, so this one is to be made anew. A run does so on a void.
            reason = ApprovalVoid.reason if step.task.node_id else ToolUnavailable.reason
            step.end(
                "failed", cause(reason, f"The call that this one repeats had no effect. {error.message}")
            )
            step.task.untold = 0

    async def review(self, joint: Joint, step: Step, news: News = ()) -> None:
        """Whatever ends an attempt but the sender's own word leaves it open whether the tool has acted."""
        task, before = step.task, step.before
        effect = await effect_of(joint, task) if task.business_key else None
        if not effect or effect.task_id != task.task_id or effect.state not in (OPEN, ASKED):
            return
        was_cut_short = bool(before.node) and not step.holds(before.attempt) and not step.is_answered
        if was_cut_short or (effect.state == ASKED and task.state in TERMINAL):
            await self.put_in_doubt(joint, step, effect, Error.FromString(task.error).message)
        elif task.state in TERMINAL:
            record(joint, step, effect, FREE)

    async def put_in_doubt(self, joint: Joint, step: Step, effect: EffectRow, why: str) -> None:
        task = step.task
        request = Approval(
            description=f"This call may have taken effect. Find out, and resolve {task.task_id}. {why}",
            input=await arguments_of(joint.store, task),
        )
        entry = self._holds.outcome_entry(step, request)
        effect = record(joint, step, effect, UNKNOWN, why)
        effect.entry_id, effect.doubted_at = entry.approval_id, 0 if step.is_answered else step.now
        if task.state not in TERMINAL:
            task.error = unknown(effect).SerializeToString()
            step.wait_for(entry.approval_id, entry.approval_id)
        self._holds.open(step, entry, ())


async def _wait_too(store: Store, step: Step, first: TaskRow, entry_id: str) -> None:
    if entry_id and entry_id != await waits.entry_awaited(store, step.task):
        _requeue(step)
        step.wait_for(first.task_id, entry_id)


def _requeue(step: Step) -> None:
    if step.task.state != "submitted":
        first_id = step.task.awaiting
        step.wake()
        step.task.awaiting, step.task.error = first_id, b""


def _begin(step: Step) -> Step:
    _requeue(step)
    step.begin()
    return step


def _share_answer(step: Step, first: TaskRow, result: bytes) -> None:
    if first.state != "completed":
        step.end("failed", Error.FromString(first.error), output=result)
    elif result:
        step.complete(TaskEvent(output=result), 0, "")
    else:
        step.end("failed", cause("TOOL_FAILED", f"{first.task_id} took effect, but its result is erased."))


def unknown(effect: EffectRow) -> Error:
    error = cause(
        "OUTCOME_UNKNOWN", f"The call {effect.task_id} may have taken effect. A person must resolve it."
    )
    error.details = payloads.encode({"call_id": effect.task_id, "approval_id": effect.entry_id})
    return error
