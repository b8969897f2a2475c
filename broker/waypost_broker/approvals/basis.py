"""What an approval rests on: the task's exact input, and the context fields that it was made from."""

from collections.abc import Sequence
from decimal import Decimal
from hashlib import sha256
from typing import Any

import msgspec

from waypost.errors import ApprovalVoid
from waypost.v1.approvals_pb2 import Approval
from waypost_broker import payloads
from waypost_broker.contexts import rules
from waypost_broker.contexts.reads import read_context
from waypost_broker.store.rows import ApprovalRow, ContextRow
from waypost_broker.store.store import Store
from waypost_broker.tasks.machine import Step

Paths = Sequence[Sequence[str | int]]

_decode = msgspec.json.Decoder(float_hook=Decimal).decode


def digest(data: bytes, paths: Paths) -> bytes:
    document, found = _decode(data), sha256()
    for path in paths:
        found.update(payloads.canonical(_at(document, path)))
    return found.digest()


async def standing_context(store: Store, entry: ApprovalRow) -> ContextRow | None:
    """The approval's context as it is now, unless the fields that the approval rests on have changed."""
    context, data = await read_context(store, entry.tenant, entry.context_id)
    if not context or rules.is_gone(context):
        return None
    if context.version == entry.context_version:
        return context
    return context if digest(data, msgspec.json.decode(entry.context_paths)) == entry.basis else None


def changed(entry: ApprovalRow) -> ApprovalVoid:
    return ApprovalVoid(
        f"The context {entry.context_id} has changed since {entry.approval_id} was asked for.",
        approval_id=entry.approval_id,
    )


async def check_release(store: Store, step: Step, data: bytes) -> None:
    """Before each delivery of an approved task."""
    task = step.task
    entry = await store.get(ApprovalRow, task.tenant, task.approval_id)
    assert entry and entry.state == "approved"
    if digest(data, [()]) != digest(Approval.FromString(entry.request).input, [()]):
        raise ApprovalVoid(
            f"The input is no longer what {entry.approval_id} approved.", approval_id=entry.approval_id
        )
    # Once work has begun, the agent itself may have changed the context.
    if entry.context_id and not task.attempt:
        if not (context := await standing_context(store, entry)):
            raise changed(entry)
        step.change.confirms.append(context)


def _at(value: Any, path: Sequence[str | int]) -> list[Any]:
    """The value in a list, which is empty if there is none."""
    for step in path:
        if not isinstance(value, list if isinstance(step, int) else dict):
            return []
        try:
            value = value[step]  # type: ignore[index]
        except LookupError:
            return []
    return [value]
