"""The events of short tasks that this node has just stored, so that their results need no read."""

from collections.abc import Sequence

from waypost_broker.cache import BoundedCache
from waypost_broker.hub import read_page
from waypost_broker.store.rows import Event, TaskRow
from waypost_broker.store.store import Store
from waypost_broker.tasks import machine

_CACHE_BYTES = 2**23
_EVENT_BYTES = 700
_MOST_EVENTS = 16


class RecentEvents:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._events: BoundedCache[str, tuple[Event, ...]] = BoundedCache(_CACHE_BYTES)

    def note(self, step: machine.Step) -> None:
        """Keeps a task's events only from its first, with no gap. A run is read from its engine."""
        task = step.task
        if task.last_event > _MOST_EVENTS or task.node_id or task.flow_version:
            return
        known = self._events.get(task.task_id) or ()
        if step.content and len(known) == step.before.last_event:
            subject = machine.subject(task.task_id)
            known += tuple([event for event in step.change.events if event.subject == subject])
            self._events.put(task.task_id, known, task.stored_bytes + _EVENT_BYTES * len(known))

    async def page(self, task: TaskRow, after: int, limit: int) -> Sequence[Event]:
        """An event changes only by erasure, which its task's row shows first."""
        known = self._events.get(task.task_id) or ()
        if len(known) >= after + limit and not task.erased:
            return known[after : after + limit]
        return await read_page(self._store, task.tenant, machine.subject(task.task_id), after, limit)
