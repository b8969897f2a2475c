"""Keeps each content once for a tenant, for as long as an artifact holds it.

A blob's row is stored before its bytes, so whatever a crash leaves is found and removed. Holding, releasing
and dooming all write that row, so one of them wins a race. Content that returns after it was doomed gets a
new name, which a slow removal of the old one cannot touch.
"""

import asyncio
import contextlib
import errno
import secrets
from collections.abc import AsyncGenerator, Iterator
from hashlib import sha256
from pathlib import Path
from urllib.parse import quote

from msgspec.structs import replace

from waypost.errors import ArtifactLost, StorageFull, Unavailable, WrongArtifactStore
from waypost_broker import clock
from waypost_broker.artifacts.backend import Backend
from waypost_broker.artifacts.disk import Disk
from waypost_broker.artifacts.spool import Content, Spool
from waypost_broker.config import Artifacts
from waypost_broker.extras import importing_extra
from waypost_broker.lazy import load
from waypost_broker.logs import log
from waypost_broker.store.change import Change, Conflict
from waypost_broker.store.rows import ArtifactRow, ArtifactStoreRow, BlobRow
from waypost_broker.store.store import Store

_AT_ONCE = 200


class Blobs:
    def __init__(self, store: Store, backend: Backend, spool: Spool, abandoned_seconds: float) -> None:
        self.spool = spool
        self._store = store
        self._backend = backend
        self._abandoned_seconds = abandoned_seconds
        self._is_right_store = False

    @classmethod
    async def open(cls, store: Store, settings: Artifacts, data_dir: Path) -> "Blobs":
        return cls(store, *await open_backend(settings, data_dir), settings.abandoned_seconds)

    async def hold(self, tenant: str, content: Content, holders: int = 1) -> BlobRow:
        """Make the content durable. Commit the row with its new holders, and on a Conflict ask again."""
        await self._check_store()
        with reaching_store():
            while True:
                blob = await self._claim(tenant, content)
                is_due = blob.state != "stored" or self._backend.puts_again
                if is_due or not await self._backend.has(_name(blob), blob.size):
                    await self._backend.put(_name(blob), content)
                now = await self._store.get(BlobRow, tenant, content.sha256)
                if now and now.generation == blob.generation and now.state in ("pending", "stored"):
                    return _next(now, state="stored", holders=now.holders + holders, due_at=0)
                await self._backend.delete(_name(blob), blob.size)

    async def _claim(self, tenant: str, content: Content) -> BlobRow:
        while True:
            blob = await self._store.get(BlobRow, tenant, content.sha256)
            if blob and blob.state == "stored":
                return blob
            blob = blob or BlobRow(tenant, content.sha256, 0, content.size, 0, "gone")
            if blob.state == "doomed":
                await self._backend.delete(_name(blob), blob.size)
            generation = blob.generation + (blob.state != "pending")
            due_at = clock.after(self._abandoned_seconds)
            blob = _next(blob, state="pending", generation=generation, due_at=due_at)
            with contextlib.suppress(Conflict):
                await self._store.commit(Change([blob]))
                return blob

    async def release(self, artifact: ArtifactRow) -> BlobRow:
        """The row to commit with the artifact's end."""
        blob = await self._store.get(BlobRow, artifact.tenant, artifact.sha256)
        assert blob
        return _next(blob, holders=blob.holders - 1, due_at=clock.now() if blob.holders == 1 else 0)

    async def read(self, artifact: ArtifactRow, start: int, end: int) -> AsyncGenerator[bytes, None]:
        await self._check_store()
        blob = await self._store.get(BlobRow, artifact.tenant, artifact.sha256)
        assert blob
        digest = sha256() if (start, end) == (0, artifact.size) else None
        with reaching_store(), contextlib.suppress(FileNotFoundError):
            async with contextlib.aclosing(self._backend.read(_name(blob), start, end)) as pieces:
                async for piece in pieces:
                    if digest:
                        await asyncio.to_thread(digest.update, piece)
                        # Without its last piece, no client takes damaged content for whole.
                        if start + len(piece) == end and digest.hexdigest() != artifact.sha256:
                            break
                    start += len(piece)
                    yield piece
        if start < end:
            log.warning("artifact_lost", artifact_id=artifact.artifact_id, name=_name(blob))
            raise ArtifactLost(
                f"The store has lost or damaged the content of {artifact.artifact_id}."
                " Unless it was just deleted, uploading the same content again restores it."
            )

    async def remove_unheld(self) -> None:
        with contextlib.suppress(WrongArtifactStore), reaching_store():
            while due := await self._store.rows(BlobRow, "due_blobs", now=clock.now(), limit=_AT_ONCE):
                await self._check_store()
                for blob in due:
                    with contextlib.suppress(Conflict):
                        await self._store.commit(Change([blob := _next(blob, state="doomed")]))
                        await self._backend.delete(_name(blob), blob.size)
                        await self._store.commit(Change([_next(blob, state="gone", due_at=0)]))

    async def review(self) -> None:
        """Clear the spool, and warn of a wrong store before a caller meets it."""
        with reaching_store():
            await asyncio.to_thread(self.spool.remove_abandoned, self._abandoned_seconds)
        if not self._is_right_store and await self._store.get(ArtifactStoreRow, 1):
            try:
                await self._check_store()
            except WrongArtifactStore as refusal:
                log.warning("wrong_artifact_store", warning=refusal.message)

    async def _check_store(self) -> None:
        """The first node that uses a store leaves a mark in it, and gives the database its name."""
        while not self._is_right_store:
            with reaching_store():
                if not (known := await self._store.get(ArtifactStoreRow, 1)):
                    known = ArtifactStoreRow(1, f"store-{secrets.token_hex(8)}")
                    await self._backend.put(known.mark, Content.of(b""))
                    try:
                        await self._store.commit(Change([known]))
                    except Conflict:
                        await self._backend.delete(known.mark, 0)
                        continue
                elif not await self._backend.has(known.mark, 0):
                    raise WrongArtifactStore(
                        f"This node's artifact store lacks the mark {known.mark}, so it is not the one that"
                        " the database's artifacts are in. Give every node the same artifacts.s3 or"
                        " artifacts.path."
                    )
            self._is_right_store = True


async def open_backend(settings: Artifacts, data_dir: Path) -> tuple[Backend, Spool]:
    root = Path(settings.path or data_dir / "artifacts").expanduser().absolute()
    spool = Spool(root / "incoming")
    if not settings.s3:
        return Disk(root, spool), spool
    with importing_extra("s3", "artifacts.s3"):
        module = await load("artifacts.s3")
    with reaching_store():
        return module.S3(settings.s3), spool


@contextlib.contextmanager
def reaching_store() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        log.warning("artifact_store_failed", cause=str(error))
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            message = "The disk for artifacts is full. An operator has to make room."
            raise StorageFull(message, retry_after_seconds=2) from None
        raise Unavailable("The artifact store is not available. The broker's log has the cause.") from None


def _next(blob: BlobRow, **changes: object) -> BlobRow:
    return replace(blob, revision=blob.revision + 1, **changes)


def _name(blob: BlobRow) -> str:
    return stored_name(blob.tenant, blob.sha256, blob.generation)


def stored_name(tenant: str, digest: str, generation: int) -> str:
    return f"tenant-{quote(tenant, safe='')}/{digest[:2]}/{digest}.{generation}"
