"""Keeps a task's progress and artifacts the same as its A2A server's, reporting only what is new."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from waypost.errors import SecretDetected
from waypost.v1.messages_pb2 import Artifact, ArtifactChunk, Message, Part
from waypost.v1.tasks_pb2 import TaskEvent
from waypost_broker import checks
from waypost_broker.hub import read_page
from waypost_broker.outbound.attempt import Attempt
from waypost_broker.store.patience import patiently
from waypost_broker.store.rows import TaskRow
from waypost_broker.store.store import Store
from waypost_broker.tasks import machine, views

# What protobuf adds to each part, at most.
_FRAMING_BYTES = 8


class Mirror:
    def __init__(self, attempt: Attempt) -> None:
        self.artifacts: dict[str, Artifact] = {}
        self._attempt = attempt
        self._open: set[str] = set()
        """The artifacts that this attempt may append to."""
        self._last_progress: tuple[str, list[str]] | None = None

    async def restore(self, store: Store) -> None:
        """Learn what earlier attempts left."""
        tenant, task_id = self._attempt.target.agent.tenant, self._attempt.delivery.task_id
        task = await patiently(lambda: store.get(TaskRow, tenant, task_id))
        assert task
        content, after = views.Content(task), 0
        progress = None
        page = functools.partial(read_page, store, tenant, machine.subject(task_id))
        while events := await patiently(functools.partial(page, after)):
            for event in events:
                content.add(event)
                if event.kind == "progress":
                    progress = TaskEvent.FromString(event.payload or b"").message
            after = events[-1].number
        if progress:
            await self._attempt.fill(progress)
            self._last_progress = _gist(progress)
        await self._attempt.fill(whole := content.task())
        self.artifacts = {artifact.artifact_id: artifact for artifact in whole.artifacts}

    async def progress(self, message: Message) -> None:
        if message.parts and _gist(message) != self._last_progress:
            self._last_progress = _gist(message)
            # The task can do without one report.
            with contextlib.suppress(SecretDetected):
                await self._attempt.report(progress=message)

    async def add(self, artifact: Artifact, append: bool, last: bool) -> None:
        held = self.artifacts.get(artifact.artifact_id) if append else None
        if not artifact.parts:
            return
        if held is None:
            self.artifacts[artifact.artifact_id] = artifact
            await self._report(artifact, artifact.parts, False, last)
            return
        held.parts.extend(artifact.parts)
        if artifact.artifact_id in self._open:
            await self._report(artifact, artifact.parts, True, last)
        else:
            await self._report(held, held.parts, False, last)

    async def match(self, artifact: Artifact, last: bool) -> None:
        """`artifact` is all that the server has of it."""
        held = self.artifacts.get(artifact.artifact_id)
        extends = bool(
            held and len(held.parts) <= len(artifact.parts) and all(map(_same, held.parts, artifact.parts))
        )
        if held and extends:
            del artifact.parts[: len(held.parts)]
        await self.add(artifact, extends, last)

    async def seal(self) -> None:
        """A failure drops unfinished artifacts, and many agents never say that one is finished."""
        for artifact_id in [name for name in self.artifacts if name in self._open]:
            await self.add(self.artifacts[artifact_id], False, True)

    async def _report(self, artifact: Artifact, parts: Sequence[Part], append: bool, last: bool) -> None:
        artifact_id = artifact.artifact_id
        # With no room to leave it open, a later piece will send it whole again.
        last = last or len(self._open - {artifact_id}) >= checks.MAX_NAMES - 1
        heading = Artifact(
            artifact_id=artifact_id,
            name=artifact.name,
            description=artifact.description,
            metadata=artifact.metadata,
            extensions=artifact.extensions,
        )
        runs = list(_runs(parts, self._attempt.target.config.limits.document_bytes - heading.ByteSize()))
        for number, run in enumerate(runs, 1):
            chunk = ArtifactChunk(
                artifact=heading, append=append or number > 1, last_chunk=last and number == len(runs)
            )
            chunk.artifact.parts.extend(run)
            await self._attempt.report(chunk=chunk)
        (self._open.discard if last else self._open.add)(artifact_id)


def _runs(parts: Sequence[Part], max_bytes: int) -> Iterator[list[Part]]:
    """As many parts at a time as one chunk takes."""
    run: list[Part] = []
    size = 0
    for part in parts:
        part_size = part.ByteSize() + _FRAMING_BYTES
        if run and (len(run) == checks.MAX_NAMES or size + part_size > max_bytes):
            yield run
            run, size = [], 0
        run.append(part)
        size += part_size
    yield run


def _gist(message: Message) -> tuple[str, list[str]]:
    return message.message_id, [part.text for part in message.parts]


def _same(ours: Part, theirs: Part) -> bool:
    """A server need not write an object's keys in the same order twice."""
    return ours == theirs or _meaning(ours) == _meaning(theirs)


def _meaning(part: Part) -> dict[str, Any]:
    return {
        field.name: msgspec.json.decode(value) if field.name in ("data", "metadata") else value
        for field, value in part.ListFields()
    }
