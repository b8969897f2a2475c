"""Puts stored content back in its parts, for those who know nothing of the artifact store."""

from google.protobuf.message import Message

from waypost._stored_parts import STORED, stored_parts
from waypost.errors import MalformedInput, TooLarge
from waypost.v1 import messages_pb2 as pb
from waypost_broker import payloads
from waypost_broker.artifacts import records
from waypost_broker.artifacts.blobs import Blobs
from waypost_broker.artifacts.tickets import Tickets
from waypost_broker.config import Limits
from waypost_broker.gate.call import Caller
from waypost_broker.store.rows import ArtifactLink, ArtifactRow, TaskRow
from waypost_broker.store.store import Store


class Inliner:
    def __init__(self, store: Store, blobs: Blobs, tickets: Tickets, limits: Limits) -> None:
        self._store = store
        self._blobs = blobs
        self._tickets = tickets
        self._limits = limits

    async def fill(self, message: Message, reader: Caller, task_id: str) -> None:
        """`message` is of a task that `reader` may see. What is too large to put back becomes a URL."""
        if STORED not in message.SerializeToString():
            return
        room = self._limits.task_bytes + self._limits.request_bytes
        for part in list(stored_parts(message)):
            artifact = await self._store.get(ArtifactRow, reader.tenant, part.stored.artifact_id)
            assert artifact
            if (
                records.is_alive(artifact)
                and artifact.size <= min(room, self._limits.document_bytes)
                and await self._store.get(ArtifactLink, reader.tenant, artifact.artifact_id, task_id)
            ):
                room -= artifact.size
                self._put_back(part, await self._read(artifact))
            else:
                part.media_type = part.media_type or artifact.media_type
                part.url = self._tickets.url(
                    reader, await self._party(reader, task_id), task_id, artifact.artifact_id
                )

    async def _party(self, reader: Caller, task_id: str) -> str:
        """A ticket has no roles, so an administrator's is in the submitter's name."""
        task = await self._store.cached(TaskRow, reader.tenant, task_id)
        assert task
        return reader.name if reader.name == task.agent_type else task.owner

    async def _read(self, artifact: ArtifactRow) -> bytes:
        return b"".join([piece async for piece in self._blobs.read(artifact, 0, artifact.size)])

    def _put_back(self, part: pb.Part, data: bytes) -> None:
        """An upload that is not what its sender says is passed on as a file."""
        try:
            match part.stored.form:
                case pb.PART_FORM_TEXT:
                    part.text = data.decode()
                case pb.PART_FORM_DATA:
                    part.data, _ = payloads.parse(data, "data", self._limits)
                case _:
                    part.raw = data
        except (UnicodeDecodeError, MalformedInput, TooLarge):
            part.raw = data
