"""Deletes what is old and no longer needed, so that the database stops growing.

First each writer's floor rises over its old checkpoints. Then go the rows whose records are all below a
floor, and last the records there that no row needs. Every step can be cut short, or run on two nodes at once.
"""

from hashlib import sha256

from msgspec.structs import replace

from waypost_broker import clock, metrics, payloads
from waypost_broker.audit import floors, history, progress
from waypost_broker.audit.notary import Notary
from waypost_broker.audit.retention import by_name, keyed
from waypost_broker.audit.trees import TooMany, spent_trees
from waypost_broker.audit.verification import Verification
from waypost_broker.config import Config
from waypost_broker.gate.call import BROKER
from waypost_broker.logs import log
from waypost_broker.store import sets
from waypost_broker.store.change import Change, Conflict
from waypost_broker.store.rows import (
    EffectRow,
    Event,
    LogCheckpointRow,
    LogFloorRow,
    LogRemnantRow,
    TaskRow,
)
from waypost_broker.store.store import Store
from waypost_broker.tools import effects

_ROOTS_AT_ONCE = 256
_ROWS_AT_ONCE = 1000
_BESIDE_TASKS = ("approvals", "checkpoints", "webhooks", "links", "continuations")


class Deletion:
    def __init__(self, store: Store, notary: Notary, config: Config, keep_seconds: float) -> None:
        self._store = store
        self._notary = notary
        self._keep_seconds = keep_seconds
        self._key_seconds = config.audit.business_key_seconds
        self._waits_for_kafka = bool(config.kafka and config.kafka.exports)

    async def delete_due(self) -> None:
        heads = await self._store.heads()
        limits = await progress.exported(self._store) if self._waits_for_kafka else heads
        for writer in heads:
            await self._raise_floor(writer, limits.get(writer, 0))
        ended_before = clock.after(-self._keep_seconds)
        await self._delete_tasks(ended_before)
        await self._delete_ended("contexts", ended_before)
        await self._delete_ended("artifacts", ended_before)
        await self._delete("delete_expired_tokens", ended_before=ended_before)
        for writer in heads:
            await self._delete_records(writer)

    async def _raise_floor(self, writer: int, limit: int) -> None:
        """Each stretch is verified first, so that a deletion never hides that it was tampered with."""
        store, key = self._store, self._notary.key
        floor, keys = await floors.floor_of(store, writer), await self._notary.known_keys()
        while checkpoint := await store.get(LogCheckpointRow, writer, floor.position):
            if checkpoint.through > limit or not floors.is_due(checkpoint, self._keep_seconds):
                return
            hashes, problems = await Verification(store, keys=keys).check_next(floor, checkpoint)
            if problems:
                # Unless another node has deleted it meanwhile.
                if await floors.floor_of(store, writer) == floor:
                    log.warning("log_not_deleted", cause=problems[0])
                return
            floor = LogFloorRow(
                writer, floor.revision + 1, checkpoint.through, checkpoint.head, key.key_id, b""
            )
            floor.signature = key.sign(floors.floor_statement(floor))
            remnant = LogRemnantRow(writer, checkpoint.after, checkpoint.through, b"".join(hashes))
            try:
                await store.commit(Change([floor, remnant]))
            except Conflict:
                return

    async def _delete_tasks(self, ended_before: int) -> None:
        span = {"after_time": 0, "after": "", "ended_before": ended_before, "limit": _ROOTS_AT_ONCE}
        while roots := history.affordable(await self._store.rows(TaskRow, "roots_to_delete", **span)):
            await self._delete_trees(roots)
            span |= {"after_time": roots[-1].updated_at, "after": roots[-1].task_id}

    async def _delete_trees(self, roots: list[TaskRow]) -> None:
        """A task goes with all of its descendants or not at all, so that every case stays whole."""
        try:
            trees = await spent_trees(self._store, roots, self._key_seconds)
        except TooMany:
            await self._delete_trees(roots[: len(roots) // 2])
            await self._delete_trees(roots[len(roots) // 2 :])
            return
        store, change = self._store, Change()
        for effect in (effect for tree in trees for effect in tree.keys):
            change.rows.append(replace(effect, revision=effect.revision + 1, state=effects.FREE, result=b""))
            change.events.append(_forgetting(effect))
        try:
            if change.rows:
                await store.commit(change)
        except Conflict:
            # Most likely another node is at these trees. If not, the next pass takes them.
            return
        # The tasks go last and in one statement, so the next pass finds whatever a crash leaves.
        tasks = by_name(task for tree in trees for task in tree.tasks)
        await sets.execute(store, "delete_effects_of_tasks", keyed(tasks))
        for kind in _BESIDE_TASKS:
            await sets.execute(store, f"delete_{kind}_of_tasks", tasks)
        metrics.ROWS_DELETED.labels("tasks").inc(await sets.execute(store, "delete_tasks", tasks))
        # The one thing that a caller can still add to such a task.
        await sets.execute(store, "delete_webhooks_of_tasks", tasks)

    async def _delete_ended(self, table: str, ended_before: int) -> None:
        """A page at a time, so that no statement grows with the rows that must still be kept."""
        span = {"after_time": -1, "after": "", "ended_before": ended_before, "limit": _ROWS_AT_ONCE}
        while page := await self._store.fetch(f"{table}_to_delete", **span):
            await sets.execute(self._store, f"delete_{table}", [(tenant, name) for tenant, name, _ in page])
            _, span["after"], span["after_time"] = page[-1]

    async def _delete_records(self, writer: int) -> None:
        """What had to be kept is looked at again each time, because its row may have gone since."""
        store, after = self._store, -1
        while found := await store.rows(LogRemnantRow, "next_log_remnant", writer=writer, after=after):
            after = found[0].after
            span = {"writer": writer, "after": after, "through": found[0].through}
            metrics.ROWS_DELETED.labels("events").inc(await store.execute("delete_spent_records", **span))
            await store.execute("delete_empty_remnant", **span)
        floor = await floors.floor_of(store, writer)
        await self._delete("delete_spent_checkpoints", writer=writer, floor=floor.position)

    async def _delete(self, query: str, **parameters: int) -> None:
        while await self._store.execute(query, limit=_ROWS_AT_ONCE, **parameters) == _ROWS_AT_ONCE:
            pass


def _forgetting(effect: EffectRow) -> Event:
    key_hash = sha256(effect.business_key.encode()).hexdigest()
    detail = payloads.encode({"task_id": effect.task_id, "tool": effect.tool, "key_hash": key_hash}).decode()
    subject = f"forgotten-key/{effect.task_id}"
    return Event(effect.tenant, subject, 1, "forgotten", BROKER, clock.now(), detail=detail)
