"""Lets a task's submitter and agent read the artifacts that it refers to, in the commit that says so."""

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from waypost._stored_parts import MEDIA_TYPES, stored_parts
from waypost.errors import TooLarge
from waypost.v1 import messages_pb2 as pb
from waypost.v1.nodes_pb2 import NODE_STATE_SKIPPED
from waypost.v1.tasks_pb2 import TaskEvent
from waypost_broker import clock, metrics
from waypost_broker.artifacts import access, records
from waypost_broker.artifacts.blobs import Blobs
from waypost_broker.artifacts.spool import Content
from waypost_broker.artifacts.transfers import ANY_BYTES
from waypost_broker.config import Artifacts
from waypost_broker.contexts import rules
from waypost_broker.gate.call import AGENT, Call, Caller
from waypost_broker.store.change import Change
from waypost_broker.store.rows import ArtifactLink, ArtifactRow, ContextRow, Event, TaskRow
from waypost_broker.store.store import Store
from waypost_broker.tasks import machine
from waypost_broker.tasks.joint import Joint
from waypost_broker.tasks.ledger import Ledger
from waypost_broker.tasks.machine import TOOL, Step
from waypost_broker.tenants.space import Space

_MAX_REFERENCES = 1000


class Handover:
    def __init__(self, store: Store, ledger: Ledger, blobs: Blobs, space: Space, settings: Artifacts) -> None:
        self._store = store
        self._blobs = blobs
        self._space = space
        self._settings = settings
        ledger.additions.append(self._add_links)

    async def _add_links(self, joint: Joint, call: Call | None) -> None:
        in_context = records.ids_in(joint.given.data) if joint.given and joint.given.context else []
        for step in joint.steps.values():
            if in_context or any(
                event.payload and records.ids_in(event.payload) for event in step.change.events
            ):
                break
        else:
            return
        links = _Links(self._store, joint)
        if call:
            # Work that was let in must be able to end, so only a new task's parts can be refused.
            if call.moved and not joint.first.before.revision:
                size = sum(map(len, call.moved.values()))
                joint.on_outcome.append(await self._space.take(call.caller.tenant, size))
            await self._take_from_caller(links, call, joint.first, in_context)
            if joint.given and joint.given.context:
                await self._take_from_context(
                    links, call.caller, joint.first, joint.given.context, in_context
                )
        for step in joint.steps.values():
            if step.task.node_id or step.task.flow_version:
                await self._pass_along_run(links, joint, step, call)

    async def _take_from_caller(self, links: "_Links", call: Call, step: Step, in_context: list[str]) -> None:
        """A caller may write no id that it cannot read, or an agent's echo of it would hand it over."""
        said, moved = list(_said(step)), call.moved or {}
        parts = [part for event in said for part in stored_parts(event) if part.stored.artifact_id in moved]
        texts = [event.SerializeToString() for event in said]
        texts += [moved[part.stored.artifact_id] for part in parts]
        ids = {found: None for text in texts for found in records.ids_in(text)}
        if len(ids) > _MAX_REFERENCES:
            message = f"The request refers to over {_MAX_REFERENCES} artifacts."
            raise TooLarge(message, limit="artifact_references", maximum=_MAX_REFERENCES)
        new = [found for found in ids if found not in moved and not await links.has(step.task, found)]
        # A run's first event repeats its context, which is not its caller's word.
        given = set(in_context if step.task.flow_version else await self._ids_in_input(step) if new else ())
        for artifact_id in new:
            if artifact_id not in given:
                artifact = await self._store.get(ArtifactRow, step.task.tenant, artifact_id)
                if not (artifact and await access.may_read(self._store, call.caller, artifact)):
                    raise access.not_found(artifact_id)
                links.add(step, artifact_id)
                self._adopt(step, call.caller, artifact)
        await self._store_moved(links, step, call.caller.name, parts, moved)

    async def _ids_in_input(self, step: Step) -> list[str]:
        """A context or a flow's mapping can show an agent ids that nobody has handed over."""
        task = step.task
        if not task.attempt or not (task.context_id or task.node_id):
            return []
        if task.context_id:
            event = await self._event(task.tenant, rules.subject(task.context_id), task.context_version)
        else:
            event = await self._event(task.tenant, machine.subject(task.task_id), 1)
        return records.ids_in(event.payload or b"") if event else []

    async def _store_moved(
        self, links: "_Links", step: Step, owner: str, parts: list[pb.Part], moved: dict[str, bytes]
    ) -> None:
        holders = Counter(part.stored.sha256 for part in parts)
        for part in parts:
            stored = part.stored
            step.change.extend(self._new_part(step.task, owner, part))
            links.add(step, stored.artifact_id)
            # They count as they did in the message, which bounds what it takes to put them back.
            step.task.stored_bytes += stored.size
            if count := holders.pop(stored.sha256, 0):
                content = Content(stored.sha256, stored.size, moved[stored.artifact_id])
                step.change.rows.append(await self._blobs.hold(step.task.tenant, content, count))
                metrics.ARTIFACT_BYTES.labels("moved").inc(stored.size)

    def _new_part(self, task: TaskRow, owner: str, part: pb.Part) -> Change:
        stored = part.stored
        media_type = part.media_type if part.media_type.isprintable() else ""
        artifact = ArtifactRow(
            task.tenant,
            stored.artifact_id,
            0,
            owner,
            stored.sha256,
            stored.size,
            clock.now(),
            media_type[:255] or MEDIA_TYPES.get(stored.form, ANY_BYTES),
            part.filename[:255].replace("\0", ""),
        )
        return records.recorded(self._as_part(artifact, task), "stored", owner)

    def _adopt(self, step: Step, caller: Caller, artifact: ArtifactRow) -> None:
        if artifact.use == records.AWAITED_PART and caller.name == artifact.owner and not artifact.deleted:
            step.change.extend(records.recorded(self._as_part(artifact, step.task), "settings", caller.name))

    def _as_part(self, artifact: ArtifactRow, task: TaskRow) -> ArtifactRow:
        seconds = self._settings.part_ttl_seconds
        expires_at = clock.after(seconds) if seconds else 0
        return replace(artifact, task_id=task.task_id, use=records.PART, expires_at=expires_at)

    async def _take_from_context(
        self, links: "_Links", caller: Caller, step: Step, context: ContextRow, ids: list[str]
    ) -> None:
        """A context has many authors, so the one who wrote the id must be able to read it too."""
        for artifact_id in ids[:_MAX_REFERENCES]:
            artifact = await self._store.get(ArtifactRow, context.tenant, artifact_id)
            if artifact and await access.may_read(self._store, caller, artifact):
                author = Caller(context.tenant, await self._author(context, artifact_id), AGENT)
                if author.name == caller.name or await access.may_read(self._store, author, artifact):
                    links.add(step, artifact_id)

    async def _author(self, context: ContextRow, artifact_id: str) -> str:
        """Of a version that has the id, where the one before has not."""
        subject, without, holding = rules.subject(context.context_id), 0, context.version
        while holding - without > 1:
            event = await self._event(context.tenant, subject, middle := (without + holding) // 2)
            if event and artifact_id in records.ids_in(event.payload or b""):
                holding = middle
            else:
                without = middle
        event = await self._event(context.tenant, subject, holding)
        return event.actor if event else ""

    async def _event(self, tenant: str, subject: str, number: int) -> Event | None:
        events = await self._store.rows(
            Event, "task_events", tenant=tenant, subject=subject, first=number, last=number
        )
        return events[0] if events else None

    async def _pass_along_run(self, links: "_Links", joint: Joint, step: Step, call: Call | None) -> None:
        """A run has what its nodes give it. A node has the run's, and what names the flow as a reader."""
        task = step.task
        # A joint may have thousands of nodes, and a plain one is fed only by its run.
        near = joint.steps.values() if task.flow_version else [joint.steps.get(task.parent_id, step)]
        sources = [other.task for other in near if _feeds(other.task, step)]
        for _, event in step.content:
            for artifact_id in records.ids_in(event.SerializeToString())[:_MAX_REFERENCES] if event else ():
                if await links.has(task, artifact_id):
                    continue
                if any([await links.has(source, artifact_id) for source in sources]):
                    links.add(step, artifact_id)
                elif artifact := await self._store.get(ArtifactRow, task.tenant, artifact_id):
                    assert event
                    is_operators = event.node.state == NODE_STATE_SKIPPED and step is joint.first
                    if (task.node_id and not step.before.revision and task.owner in artifact.readers) or (
                        call
                        and is_operators
                        and event.node.operator == call.caller.name
                        and await access.may_read(self._store, call.caller, artifact)
                    ):
                        links.add(step, artifact_id)


class _Links:
    """Those that are stored, and those of one joint."""

    def __init__(self, store: Store, joint: Joint) -> None:
        self._store = store
        self._new_tasks = {task_id for task_id, step in joint.steps.items() if not step.before.revision}
        self._known: dict[tuple[str, str], bool] = {}

    async def has(self, task: TaskRow, artifact_id: str) -> bool:
        key = (artifact_id, task.task_id)
        if key not in self._known and task.task_id not in self._new_tasks:
            self._known[key] = bool(await self._store.get(ArtifactLink, task.tenant, *key))
        return self._known.get(key, False)

    def add(self, step: Step, artifact_id: str) -> None:
        if not self._known.get(key := (artifact_id, step.task.task_id)):
            self._known[key] = True
            step.change.rows.append(_link(step.task, artifact_id))


def _link(task: TaskRow, artifact_id: str) -> ArtifactLink:
    return ArtifactLink(task.tenant, artifact_id, task.task_id, clock.now())


def _said(step: Step) -> Iterator[TaskEvent]:
    """The step's content that is its caller's own. A failure's cause must be recorded whatever it says."""
    # The broker itself writes the rest of a run, and of a call to a tool.
    has_agent = not (step.task.flow_version or step.task.agent_type.startswith(TOOL))
    for kind, event in step.content:
        if event and not event.HasField("error") and (kind == "submitted" or has_agent):
            yield event


def _feeds(source: TaskRow, step: Step) -> bool:
    task = step.task
    if source is task:
        return False
    continues = not (step.before.revision or task.parent_id) and source.agent_type == task.agent_type
    return bool(
        continues
        or (task.node_id and task.parent_id == source.task_id)
        or (source.node_id and source.parent_id == task.task_id)
    )
