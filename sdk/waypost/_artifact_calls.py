"""The client's methods for stored artifacts, and the parts that go through them unseen."""

import asyncio
import contextlib
import hashlib
import io
import mimetypes
import os
import secrets
from collections.abc import AsyncGenerator, Sequence
from pathlib import Path
from typing import IO, Any

import grpc

from waypost import _content, _json, _transfers
from waypost._calls import Calls, Rpc, emptied, names
from waypost._content import StoredArtifact
from waypost._reading import read
from waypost._secrets import Finding, find_in_text
from waypost._stored_parts import MEDIA_TYPES, content_of, stored_parts
from waypost._transfers import PIECE_BYTES, Source, Transfer
from waypost.errors import ArtifactLost, NotFound, PermissionDenied, Unavailable
from waypost.signing import sign_call
from waypost.v1 import artifacts_pb2 as pb
from waypost.v1 import messages_pb2

_UPLOAD = Rpc(pb.DESCRIPTOR, "UploadArtifact", pb.StoredArtifact)
_DOWNLOAD = Rpc(pb.DESCRIPTOR, "DownloadArtifact", pb.DownloadArtifactResponse)
_GET = Rpc(pb.DESCRIPTOR, "GetArtifact", pb.StoredArtifact)
_LIST = Rpc(pb.DESCRIPTOR, "ListArtifacts", pb.ListArtifactsResponse)
_UPDATE = Rpc(pb.DESCRIPTOR, "UpdateArtifact", pb.StoredArtifact)
_DELETE = Rpc(pb.DESCRIPTOR, "DeleteArtifact", pb.DeleteArtifactResponse)

_ALWAYS_SENT_BYTES = 2**15
_ENVELOPE_BYTES = 2**15
"""Room for what a message or an artifact has beside its parts."""

Destination = str | os.PathLike[str] | IO[bytes]


class ArtifactCalls(Calls):
    _room_for_parts = 2**28
    """The most that is loaded for one reply, event or delivery."""

    async def upload_artifact(
        self,
        content: Source,
        *,
        media_type: str = "",
        filename: str = "",
        readers: Sequence[str] = (),
        ttl_seconds: float = 0,
        idempotency_key: str = "",
    ) -> StoredArtifact:
        """Store bytes, the file at a path, the rest of a binary file, or what an iterator of bytes gives.

        To hand it to an agent, put its id in a task's input, or the result itself in a message.
        """
        request = pb.UploadArtifactRequest(
            media_type=media_type,
            filename=filename,
            readers=names(readers),
            ttl_seconds=ttl_seconds,
            idempotency_key=idempotency_key,
        )
        return read(StoredArtifact, await self._upload(request, content))

    async def download_artifact(self, artifact_id: str, destination: Destination) -> StoredArtifact:
        """Write the content to a binary file or a path. A path gets it only once its hash is verified."""
        return read(StoredArtifact, await self._save(artifact_id, destination))

    async def read_artifact(self, artifact_id: str, *, offset: int = 0, length: int | None = None) -> bytes:
        """The content in memory, or `length` bytes of it. Only the whole can have its hash verified."""
        return b"".join(
            [piece async for piece in self.stream_artifact(artifact_id, offset=offset, length=length)]
        )

    async def stream_artifact(
        self, artifact_id: str, *, offset: int = 0, length: int | None = None
    ) -> AsyncGenerator[bytes, None]:
        """The content in pieces. If the whole has another hash, ArtifactLost follows the last piece."""
        if length == 0:
            return
        request = pb.DownloadArtifactRequest(artifact_id=artifact_id, offset=offset, length=length or 0)
        is_whole = not (offset or length)
        async with contextlib.aclosing(_verified(self._transfer().download(request), is_whole)) as pieces:
            async for piece in pieces:
                if piece.content:
                    yield piece.content

    async def get_artifact(self, artifact_id: str) -> StoredArtifact:
        """Describe a stored artifact."""
        return read(StoredArtifact, await self._call(_GET, pb.GetArtifactRequest(artifact_id=artifact_id)))

    def list_artifacts(
        self, *, owner: str = "", task_id: str = "", sha256: str = ""
    ) -> AsyncGenerator[StoredArtifact, None]:
        """The stored artifacts that the caller may read, newest first."""
        request = pb.ListArtifactsRequest(owner=owner, task_id=task_id, sha256=sha256)
        return self._list(_LIST, request, "artifacts", StoredArtifact)

    async def update_artifact(
        self,
        artifact_id: str,
        *,
        readers: Sequence[str] | None = None,
        ttl_seconds: float | None = None,
        idempotency_key: str = "",
    ) -> StoredArtifact:
        """Replace its readers or its lifetime. A `ttl_seconds` of 0 keeps it for good."""
        request = pb.UpdateArtifactRequest(
            artifact_id=artifact_id,
            readers=names(readers),
            ttl_seconds=ttl_seconds or 0,
            clear=emptied(readers=readers, ttl_seconds=ttl_seconds),
            idempotency_key=idempotency_key,
        )
        return read(StoredArtifact, await self._call(_UPDATE, request))

    async def delete_artifact(self, artifact_id: str, *, idempotency_key: str = "") -> None:
        """Delete it for every reader."""
        request = pb.DeleteArtifactRequest(artifact_id=artifact_id, idempotency_key=idempotency_key)
        await self._call(_DELETE, request)

    async def _upload(self, request: pb.UploadArtifactRequest, content: Source) -> pb.StoredArtifact:
        if isinstance(content, str | os.PathLike):
            name = os.fsencode(Path(content).name).decode(errors="replace")
            guessed, encoding = mimetypes.guess_type(f"/{name}")
            request.filename = request.filename or name
            request.media_type = request.media_type or ("" if encoding else guessed or "")
        async with _transfers.opened(content) as file:
            request.sha256, request.size = await asyncio.to_thread(_transfers.measure, file)
            if request.size <= PIECE_BYTES:
                request.content = file.read(request.size)
                return await self._call(_UPLOAD, request)
            request.more, request.idempotency_key = True, request.idempotency_key or secrets.token_urlsafe(18)
            return await self._transfer().upload(request, file)

    async def _save(self, artifact_id: str, destination: Destination) -> pb.StoredArtifact:
        if isinstance(destination, str | os.PathLike):
            path = Path(destination)
            if path.exists() and not path.is_file():
                # A pipe or a device must not be replaced.
                with path.open("wb") as file:
                    return await self._save(artifact_id, file)
            path = path.resolve()
            # So that an error names the folder, and not the draft in it.
            path.parent.stat()
            draft = path.with_name(f".{secrets.token_hex(8)}.download")
            try:
                with draft.open("xb") as file:
                    artifact = await self._save(artifact_id, file)
                draft.replace(path)
                return artifact
            finally:
                draft.unlink(missing_ok=True)
        artifact, request = pb.StoredArtifact(), pb.DownloadArtifactRequest(artifact_id=artifact_id)
        async with contextlib.aclosing(_verified(self._transfer().download(request))) as pieces:
            async for piece in pieces:
                artifact = artifact if artifact.artifact_id else piece.artifact
                await asyncio.to_thread(destination.write, piece.content)
        return artifact

    def _transfer(self) -> Transfer:
        return Transfer(self._session.target, self._credential, self._timeout)

    async def _credential(self, channel: grpc.aio.Channel, path: str, body: bytes) -> list[tuple[str, str]]:
        target = self._session.target
        if target.key:
            return sign_call(target.key, path, body)
        # A client certificate is the channel's.
        token = await target.login(channel) if target.login else target.token
        return [("authorization", f"Bearer {token}")] if token else []

    async def _parts(self, parts: Sequence[_content.Part], key: str = "") -> list[messages_pb2.Part]:
        written = await super()._parts(parts)
        for index, (part, wire) in enumerate(zip(parts, written, strict=True)):
            if part.path is not None:
                request = _for_part(key, index, media_type=part.media_type, filename=part.filename)
                wire.stored.artifact_id = (await self._upload(request, part.path)).artifact_id
        if (size := sum(wire.ByteSize() for wire in written)) > _ALWAYS_SENT_BYTES:
            limit = await self._document_bytes()
            await self._upload_largest(written, size - max(limit - _ENVELOPE_BYTES, limit * 7 // 8), key)
        return written

    async def _document_bytes(self) -> int:
        if not self._session.welcome.max_document_bytes:
            # Any call connects.
            with contextlib.suppress(NotFound):
                await self._call(_GET, pb.GetArtifactRequest())
        return self._session.welcome.max_document_bytes

    async def _upload_largest(self, parts: list[messages_pb2.Part], excess: int, key: str) -> None:
        """Data goes last if the rest would do, because a lone data part that is sent is the task's input."""
        spares_data = sum(part.ByteSize() for part in parts if not part.data) >= excess
        order = sorted(
            enumerate(parts), key=lambda pair: (spares_data and bool(pair[1].data), -pair[1].ByteSize())
        )
        for index, part in order:
            form, data = content_of(part)
            if excess > 0 and len(data) > _ALWAYS_SENT_BYTES // 8:
                # The broker scans only what is sent in the message.
                if kind := await asyncio.to_thread(find_in_text, part.text):
                    await self._screen([Finding(("parts", index, "text"), kind)], {})
                media_type = MEDIA_TYPES.get(form, "")
                artifact = await self._upload(_for_part(key, index, media_type=media_type), data)
                part.stored.CopyFrom(messages_pb2.StoredPart(artifact_id=artifact.artifact_id, form=form))
                excess -= len(data)

    async def _load_parts(self, message: Any) -> None:
        room = self._room_for_parts
        for part in list(stored_parts(message)):
            stored = part.stored
            if stored.form and stored.size <= room:
                room -= stored.size
                # What is gone, or is not what its sender says, stays a reference.
                with contextlib.suppress(NotFound, PermissionDenied, ValueError, RecursionError):
                    data = await self._load(stored)
                    if stored.form == messages_pb2.PART_FORM_TEXT:
                        part.text = data.decode()
                    elif stored.form == messages_pb2.PART_FORM_RAW:
                        part.raw = data
                    else:
                        _json.decode(data)
                        part.data = data

    async def _load(self, stored: messages_pb2.StoredPart) -> bytes:
        if stored.size > PIECE_BYTES:
            await self._save(stored.artifact_id, file := io.BytesIO())
            return file.getvalue()
        request = pb.DownloadArtifactRequest(artifact_id=stored.artifact_id)

        def advance(piece: pb.DownloadArtifactResponse) -> pb.DownloadArtifactResponse:
            request.offset += len(piece.content)
            return piece

        try:
            async with asyncio.timeout(self._timeout):
                pieces = _verified(self._watch(_DOWNLOAD, request, advance))
                return b"".join([piece.content async for piece in pieces])
        except TimeoutError:
            raise Unavailable(f"{stored.artifact_id} could not be read within {self._timeout:g} s") from None


def _for_part(key: str, index: int, **facts: Any) -> pb.UploadArtifactRequest:
    """A request that is repeated under its key must refer to the same uploads."""
    derived = key and hashlib.sha256(f"part {index} of {key}".encode()).hexdigest()
    return pb.UploadArtifactRequest(for_part=True, idempotency_key=derived, **facts)


async def _verified(
    pieces: AsyncGenerator[pb.DownloadArtifactResponse, None], is_whole: bool = True
) -> AsyncGenerator[pb.DownloadArtifactResponse, None]:
    digest, size, artifact = hashlib.sha256(), 0, pb.StoredArtifact()
    async with contextlib.aclosing(pieces):
        async for piece in pieces:
            if not artifact.artifact_id:
                artifact.CopyFrom(piece.artifact)
            digest.update(content := piece.content)
            size += len(content)
            yield piece
    if (is_whole or size >= artifact.size) and digest.hexdigest() != artifact.sha256:
        raise ArtifactLost(f"the content of {artifact.artifact_id} does not have its SHA-256")
