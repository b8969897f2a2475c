"""What a task's events say of it, and where its row says otherwise."""

from collections.abc import Iterable, Sequence

import msgspec

from waypost_broker.store.rows import Event, TaskRow
from waypost_broker.store.store import Store
from waypost_broker.tasks.machine import TRANSITIONS

EVENTS_AT_ONCE = 20_000

_FIXED = ("skill", "end_user", "scopes", "parent_id", "node_id", "flow_version")


class Detail(msgspec.Struct, gc=False):
    skill: str = ""
    end_user: str = ""
    scopes: tuple[str, ...] = ()
    parent_id: str = ""
    node_id: str = ""
    flow_version: int = 0
    child_id: str = ""
    approval_id: str = ""
    awaited_id: str = ""
    """Set if the task only waits for that entry of the inbox, and is not the one that it would release."""
    input_hash: str = ""
    output_hash: str = ""
    context_version: int = 0
    reason: str = ""
    attempt: int = 0
    tokens: int = 0


read_detail = msgspec.json.Decoder(Detail).decode


def erasure_subject(task_id: str) -> str:
    return f"task-erasure/{task_id}"


class History:
    def __init__(self, events: Iterable[Event]) -> None:
        """Takes a task's events in order, and the record of its erasure if it has one."""
        self.events: list[Event] = []
        self.states: list[tuple[Event, str]] = []
        """Each with its error's reason."""
        self.children: dict[str, None] = {}
        """The tasks of a run's nodes."""
        self.first = self.last = Detail()
        self.approval_id = self.input_hash = self.output_hash = ""
        self.erased = False
        for event in events:
            if event.subject.startswith("task/"):
                self._add(event)
            else:
                self.erased = True

    def _add(self, event: Event) -> None:
        try:
            self.last = detail = read_detail(event.detail)
        except msgspec.DecodeError:
            # The check of the chain reports it.
            detail = Detail()
        if not self.events:
            self.first = detail
        self.events.append(event)
        if event.kind in TRANSITIONS:
            self.states.append((event, detail.reason))
        if detail.child_id:
            self.children[detail.child_id] = None
        if detail.approval_id and not detail.awaited_id:
            self.approval_id = detail.approval_id
        self.input_hash = detail.input_hash or self.input_hash
        self.output_hash = detail.output_hash or self.output_hash

    def differences(self, row: TaskRow) -> list[str]:
        """The names of the row's columns that the events contradict."""
        if not self.states or len(self.events) != row.last_event:
            return ["last_event"]
        first, last = self.events[0], self.events[-1]
        logged = {name: getattr(self.first, name) for name in _FIXED} | {
            "owner": first.owner,
            "agent_type": first.agent_type,
            "context_id": first.context_id,
            "state": self.states[-1][0].kind,
            "last_event": last.number,
            "updated_at": last.at,
            "attempt": self.last.attempt,
            "tokens": self.last.tokens,
            "approval_id": self.approval_id,
            # A row has its hashes only if an intent asked for them.
            "input_hash": row.input_hash and self.input_hash,
            "output_hash": row.output_hash and self.output_hash,
            "erased": (row.erased or 1) if self.erased else 0,
        }
        return [name for name, value in logged.items() if getattr(row, name) != value]


async def outlines(store: Store, tenant: str, first: str, last: str) -> dict[str, list[Event]]:
    """The events of a range of up to 200 tasks, without payloads, by task."""
    events: dict[str, list[Event]] = {}
    for event in await store.rows(Event, "task_outlines", tenant=tenant, first=first, last=last):
        events.setdefault(event.subject.partition("/")[2], []).append(event)
    return events


async def examine(store: Store, row: TaskRow, events: Sequence[Event]) -> tuple[History, list[str]]:
    """The task's history, and what is wrong with its row."""
    history = History(events)
    if not history.differences(row):
        return history, []
    # It may have moved on, or been deleted, between the reads. A row read now is no older than those events.
    tenant, task_id = row.tenant, row.task_id
    if not (fresh := await store.get(TaskRow, tenant, task_id)):
        return history, []
    row = fresh
    through, erased = max(row.last_event, len(history.events)), row.erased or history.erased
    history = History(
        event
        for event in (await outlines(store, tenant, task_id, task_id)).get(task_id, ())
        if (event.number <= through if event.subject.startswith("task/") else erased)
    )
    columns = history.differences(row)
    # What a child reports is added to its ancestors' rows, and reaches their logs with their next events.
    if "tokens" in columns and row.tokens > history.last.tokens:
        scope = {"tenant": tenant, "parent_id": task_id, "after": "", "limit": 1}
        if history.children or await store.fetch("task_children", **scope):
            columns.remove("tokens")
    return history, [f"its row disagrees with its events on {', '.join(columns)}"] if columns else []


def affordable(rows: list[TaskRow]) -> list[TaskRow]:
    """The first few whose events can be read at once."""
    total = 0
    for count, row in enumerate(rows):
        total += row.last_event
        if count and total > EVENTS_AT_ONCE:
            return rows[:count]
    return rows
