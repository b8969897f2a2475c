"""Brings a stored run back to mind, from a cache or from its events."""

from collections.abc import AsyncGenerator

from waypost.v1.tasks_pb2 import TaskEvent
from waypost_broker.cache import BoundedCache
from waypost_broker.config import Limits
from waypost_broker.flows.engine import Engine
from waypost_broker.flows.versions import Versions
from waypost_broker.hub import read_page
from waypost_broker.store.rows import TaskRow
from waypost_broker.store.store import Store
from waypost_broker.tasks import machine, views
from waypost_broker.tasks.joint import Joint
from waypost_broker.tasks.machine import Step


def run_fields(run: TaskRow) -> dict[str, str]:
    """What expressions read as $.run."""
    return {
        "run_id": run.task_id,
        "flow_id": run.agent_type,
        "context_id": run.context_id,
        "submitted_by": run.owner,
    }


class Engines:
    def __init__(self, store: Store, versions: Versions, limits: Limits) -> None:
        self._store = store
        self._versions = versions
        self._limits = limits
        self._idle: BoundedCache[str, tuple[int, Engine]] = BoundedCache(limits.cache_bytes)
        """Each with the number of the last event that it knows of."""

    async def to_read(self, run: TaskRow) -> Engine:
        """Good only until the caller's next await."""
        return self._cached(run) or await self._load(run, run)

    async def to_drive(self, joint: Joint, run: Step) -> Engine:
        """It leaves the cache, and comes back only if the joint is stored."""
        run_id = run.task.task_id
        if run_id not in joint.notes:
            engine = self._cached(run.before) or await self._load(run.task, run.before)
            self._idle.drop(run_id)
            for _, content in run.content:
                _learn(engine, content or TaskEvent())

            def put_back(error: BaseException | None) -> None:
                if not error:
                    engine.scope.forget()
                    weight = 2000 + len(engine.scope.input) + 2 * engine.trace.size
                    self._idle.put(run_id, (run.task.last_event, engine), weight)

            joint.notes[run_id] = engine
            joint.on_outcome.append(put_back)
        found: Engine = joint.notes[run_id]
        return found

    async def events(self, run: TaskRow) -> AsyncGenerator[TaskEvent, None]:
        after = 0
        while after < run.last_event:
            limit = min(500, run.last_event - after)
            page = await read_page(self._store, run.tenant, machine.subject(run.task_id), after, limit)
            after = page[-1].number
            for event in page:
                if run.erased or event.payload is None:
                    raise views.erased(run.task_id)
                yield TaskEvent.FromString(event.payload or b"")

    def _cached(self, run: TaskRow) -> Engine | None:
        through, engine = self._idle.get(run.task_id) or (0, None)
        return engine if through == run.last_event else None

    async def _load(self, run: TaskRow, stored: TaskRow) -> Engine:
        plan = await self._versions.plan(run.tenant, run.agent_type, run.flow_version)
        engine = Engine(plan, run_fields(run), b"null", self._limits)
        if stored.last_event:
            async for content in self.events(stored):
                _learn(engine, content)
        return engine


def _learn(engine: Engine, content: TaskEvent) -> None:
    if content.HasField("node"):
        engine.trace.apply(content.node)
    elif content.input:
        engine.scope.input = content.input
    elif content.output:
        engine.result = content.output
