"""The ledger of side effects: one row for each business key, changed in the commits of its call."""

from hashlib import sha256

from msgspec.structs import replace

from waypost.v1.approvals_pb2 import Approval
from waypost.v1.errors_pb2 import Error
from waypost.v1.tasks_pb2 import TaskEvent
from waypost_broker import payloads
from waypost_broker.approvals import entries
from waypost_broker.approvals.holds import Holds
from waypost_broker.hub import read_page
from waypost_broker.store.rows import ApprovalRow, EffectRow, Event, TaskRow
from waypost_broker.store.store import Store
from waypost_broker.tasks import machine, waits
from waypost_broker.tasks.joint import Joint
from waypost_broker.tasks.ledger import Ledger, News
from waypost_broker.tasks.machine import TERMINAL, Step, cause

OPEN, ASKED, DONE, UNKNOWN = "open", "asked", "done", "unknown"
"""ASKED is open, but the tool has begun and has put a question."""
FREE, REFUSED, SPENT = "free", "refused", "spent"
"""The key can be taken. A refusal is first shown to the caller that waited. SPENT is a made-up key, used."""


async def effect_of(joint: Joint, task: TaskRow) -> EffectRow | None:
    """Under the task's key, as the steps so far would leave it. Another call may have the key by now."""
    place = f"{task.agent_type}\n{task.business_key}"
    if place not in joint.notes:
        joint.notes[place] = await joint.store.get(EffectRow, task.tenant, task.agent_type, task.business_key)
    found: EffectRow | None = joint.notes[place]
    return found


def take(joint: Joint, step: Step, known: EffectRow | None, arguments_hash: bytes) -> None:
    task = step.task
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


class Effects:
    def __init__(self, ledger: Ledger, holds: Holds) -> None:
        self._holds = holds
        # First, so that a run never sees a call as due for another attempt that it will not get.
        ledger.reactions.insert(0, self._react)

    async def follow(self, joint: Joint, step: Step, first: TaskRow) -> None:
        """Give a repeat whatever has become of the first call with its key."""
        if first.state not in TERMINAL:
            entry_id = await waits.entry_awaited(joint.store, first)
            if entry_id and step.task.state == "submitted":
                step.wait_for(first.task_id, entry_id)
            return
        effect = await effect_of(joint, first)
        effect = effect if effect and effect.task_id == first.task_id else None
        result = (effect and effect.result) or (await last_event(joint.store, first)).output
        if step.task.state != "submitted":
            step.wake()
        step.task.awaiting = first.task_id
        step.begin()
        if effect and effect.state == UNKNOWN:
            step.end("failed", unknown(effect))
        elif first.state != "completed" and not (effect and effect.result):
            state = "rejected" if first.state == "rejected" else "failed"
            step.end(state, Error.FromString(first.error), output=result)
        elif result:
            step.complete(TaskEvent(output=result), 0, "")
        else:
            step.end(
                "failed", cause("TOOL_FAILED", f"{first.task_id} took effect, but its result is erased.")
            )

    async def _react(self, joint: Joint, step: Step, news: News) -> None:
        """Whatever ends an attempt but the sender's own word leaves it open whether the tool has acted."""
        task, before = step.task, step.before
        if (
            not (task.business_key and (effect := await effect_of(joint, task)))
            or effect.task_id != task.task_id
        ):
            return
        was_cut_short = bool(before.node) and not step.holds(before.attempt) and not step.is_answered
        if effect.state not in (OPEN, ASKED):
            return
        if was_cut_short or (effect.state == ASKED and task.state in TERMINAL):
            await self.put_in_doubt(joint, step, effect, Error.FromString(task.error).message)
        elif task.state in TERMINAL:
            record(joint, step, effect, REFUSED if task.approval_id or effect.entry_id else FREE)

    async def put_in_doubt(self, joint: Joint, step: Step, effect: EffectRow, why: str) -> None:
        task = step.task
        [submitted] = await read_page(joint.store, task.tenant, machine.subject(task.task_id), 0, 1)
        request = Approval(
            description=f"This call may have taken effect. Find out, and resolve {task.task_id}. {why}",
            input=TaskEvent.FromString(submitted.payload or b"").input,
        )
        entry = self._holds.outcome_entry(step, request)
        effect = record(joint, step, effect, UNKNOWN, why)
        effect.entry_id = entry.approval_id
        if task.state not in TERMINAL:
            task.error = unknown(effect).SerializeToString()
            step.wait_for(entry.approval_id, entry.approval_id)
        self._holds.open(step, entry, ())


def unknown(effect: EffectRow) -> Error:
    error = cause(
        "OUTCOME_UNKNOWN", f"The call {effect.task_id} may have taken effect. A person must resolve it."
    )
    error.details = payloads.encode({"call_id": effect.task_id, "approval_id": effect.entry_id})
    return error
