"""Where the rows of approvals and of the ledger say otherwise than their records.

One statement reads a record with its row, so work that goes on meanwhile is never taken for a change.
"""

from collections.abc import AsyncIterator
from hashlib import sha256

from waypost_broker.store.store import Store
from waypost_broker.tools.effects import DONE
from waypost_broker.tools.policy import MADE_UP

Problem = tuple[str, str]
"""A tenant, and what is wrong there."""

_APPROVAL_COLUMNS = ("kind", "task_id", "request", "state", "decided_by", "decided_at", "delivered_by")


async def of_approvals(store: Store, span: dict[str, int]) -> AsyncIterator[Problem]:
    for tenant, subject, has_row, *agreements in await store.fetch("approvals_beside_records", **span):
        columns = [name for name, agrees in zip(_APPROVAL_COLUMNS, agreements, strict=True) if not agrees]
        if not has_row:
            yield tenant, f"{subject}: its row is missing"
        elif columns:
            yield tenant, f"{subject}: its row disagrees with its events on {', '.join(columns)}"


async def of_effects(store: Store, span: dict[str, int]) -> AsyncIterator[Problem]:
    for tenant, task_id, kind, detail, key, holder, state in await store.fetch("last_effect_records", **span):
        # Once its call is done, a key that the broker made up may pass to another.
        has_passed = kind == DONE and holder != task_id and key and key.startswith(MADE_UP)
        if key is None or sha256(key.encode()).hexdigest() not in detail:
            yield tenant, f"task/{task_id}: its row in the ledger is missing"
        elif (holder, state) != (task_id, kind) and not has_passed:
            yield tenant, f"task/{task_id}: its row in the ledger disagrees with its last record, {kind}"
