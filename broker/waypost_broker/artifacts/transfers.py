"""The RPCs that move a stored artifact's content in and out."""

import asyncio
import contextlib
import re
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from hashlib import blake2b

from msgspec.structs import replace

from waypost.errors import (
    DigestMismatch,
    InvalidRequest,
    InvalidSignature,
    RangeNotSatisfiable,
    RateLimited,
    TooLarge,
    WaypostError,
)
from waypost.v1 import artifacts_pb2 as pb
from waypost_broker import checks, clock, metrics, payloads
from waypost_broker.artifacts import access, records
from waypost_broker.artifacts.backend import PIECE_BYTES
from waypost_broker.artifacts.blobs import Blobs, reaching_store
from waypost_broker.artifacts.service import read_expiry
from waypost_broker.artifacts.spool import Content
from waypost_broker.config import Artifacts
from waypost_broker.gate.call import Call, Caller, Repeated
from waypost_broker.gate.tethers import Tethers
from waypost_broker.store.change import Change, Conflict
from waypost_broker.store.rows import ArtifactRow
from waypost_broker.store.store import Store
from waypost_broker.tenants.space import Space

ANY_BYTES = "application/octet-stream"

_SHA256 = re.compile(r"([0-9a-f]{64})?")
_MEDIA_TYPE = re.compile(r"[\w!#$&^.+-]+/[\w!#$&^.+-]+( *;[ -~]*)?", re.ASCII)
_AWAITED_PART_SECONDS = 86400


def too_large(maximum: int) -> TooLarge:
    return TooLarge(f"The artifact is over {maximum} bytes.", limit="artifacts.max_bytes", maximum=maximum)


class Transfers:
    def __init__(
        self, store: Store, blobs: Blobs, space: Space, tethers: Tethers, settings: Artifacts
    ) -> None:
        self._store = store
        self._blobs = blobs
        self._space = space
        self._tethers = tethers
        self._settings = settings
        self._under_way: Counter[tuple[str, str]] = Counter()

    async def upload_artifact(self, call: Call, request: pb.UploadArtifactRequest) -> pb.StoredArtifact:
        draft = _draft(call, request)
        call.fingerprint = _fingerprint(request, draft.sha256)
        # An upload's time is not the gate's.
        call.queued = True
        if max(request.size, len(request.content)) > self._settings.max_bytes:
            raise too_large(self._settings.max_bytes)
        if not request.more:
            return await self._keep(call, request, draft, Content.of(request.content))
        if call.rest_of_content is None:
            raise checks.invalid(
                "more", "needs a stream of its own. A session carries an upload in one piece"
            )
        # Without its hash, a repeat of a stored upload is known only once all of it has come.
        if draft.sha256 or not call.keys:
            await self._space.check(draft.tenant, request.size)
        if call.nonce:
            await self._spend_nonce(call, request)
        with self._transfer(call.caller) as check, reaching_store():
            pieces = self._arriving(request.content, call.rest_of_content, check)
            async with self._blobs.spool.receive(pieces) as content:
                check()
                return await self._keep(call, request, draft, content)

    async def _spend_nonce(self, call: Call, request: pb.UploadArtifactRequest) -> None:
        """At once, because an upload can outlast the time for which a nonce is kept."""
        assert call.nonce
        if not request.sha256:
            raise InvalidSignature(
                "A signed upload must give the content's SHA-256, for the signature to cover."
            )
        try:
            await self._store.commit(Change([call.nonce]))
        except Conflict:
            raise Repeated(call.nonce) from None
        call.nonce = None

    async def _arriving(
        self, piece: bytes | None, rest: AsyncIterator[bytes], check: Callable[[], None]
    ) -> AsyncIterator[bytes]:
        size, seconds = 0, self._settings.idle_seconds
        while piece is not None:
            check()
            if (size := size + len(piece)) > self._settings.max_bytes:
                raise too_large(self._settings.max_bytes)
            yield piece
            try:
                async with asyncio.timeout(seconds):
                    while (piece := await anext(rest, None)) == b"":
                        pass
            except TimeoutError:
                raise InvalidRequest(f"The upload sent nothing for {seconds:g} seconds.") from None

    async def _keep(
        self, call: Call, request: pb.UploadArtifactRequest, draft: ArtifactRow, content: Content
    ) -> pb.StoredArtifact:
        call.fingerprint = _fingerprint(request, content.sha256)
        if draft.sha256 not in ("", content.sha256):
            raise DigestMismatch(f"The content's SHA-256 is {content.sha256}, not {draft.sha256}.")
        seconds = _AWAITED_PART_SECONDS if request.for_part else request.ttl_seconds
        artifact = replace(
            draft,
            sha256=content.sha256,
            size=content.size,
            created_at=clock.now(),
            expires_at=read_expiry(seconds),
        )
        response = records.view(artifact, call.caller)
        settle = await self._space.take(artifact.tenant, content.size)
        try:
            await self._commit(call, artifact, content, response)
        except BaseException as error:
            settle(error)
            raise
        settle(None)
        metrics.ARTIFACT_BYTES.labels("in").inc(content.size)
        return response

    async def _commit(
        self, call: Call, artifact: ArtifactRow, content: Content, response: pb.StoredArtifact
    ) -> None:
        while True:
            change = records.recorded(artifact, "stored", call.caller.name)
            change.rows.append(await self._blobs.hold(artifact.tenant, content))
            with contextlib.suppress(Conflict):
                await call.commit(change, response)
                return

    async def download_artifact(
        self, call: Call, request: pb.DownloadArtifactRequest
    ) -> AsyncGenerator[pb.DownloadArtifactResponse, None]:
        artifact = await access.readable(self._store, call.caller, request.artifact_id)
        if not 0 <= request.offset <= artifact.size:
            raise RangeNotSatisfiable(f"The artifact has {artifact.size} bytes.", size=artifact.size)
        length = checks.within(request.length, "length", 2**63) or artifact.size
        return self._leaving(
            call.caller, artifact, request.offset, min(artifact.size, request.offset + length)
        )

    async def _leaving(
        self, caller: Caller, artifact: ArtifactRow, start: int, end: int
    ) -> AsyncGenerator[pb.DownloadArtifactResponse, None]:
        heading: pb.StoredArtifact | None = records.view(artifact, caller)
        with self._transfer(caller, is_counted=end - start > PIECE_BYTES) as check:
            async with contextlib.aclosing(self._blobs.read(artifact, start, end)) as pieces:
                async for piece in pieces:
                    check()
                    metrics.ARTIFACT_BYTES.labels("out").inc(len(piece))
                    yield pb.DownloadArtifactResponse(content=piece, artifact=heading)
                    heading = None
        if heading:
            yield pb.DownloadArtifactResponse(artifact=heading)

    @contextlib.contextmanager
    def _transfer(self, caller: Caller, is_counted: bool = True) -> Iterator[Callable[[], None]]:
        """Yields a check, which raises once the caller's credential has ended or the broker is stopping."""
        who, maximum = (caller.tenant, caller.name), self._settings.transfers_per_caller
        if is_counted and self._under_way[who] >= maximum:
            raise RateLimited(
                f"A caller may have {maximum} transfers under way.",
                limit="artifacts.transfers_per_caller",
                maximum=maximum,
                retry_after_seconds=1,
            )
        cuts: list[WaypostError] = []

        def check() -> None:
            if cuts:
                raise cuts[0]

        self._under_way[who] += is_counted
        try:
            with self._tethers.hold(caller, cuts.append):
                yield check
        finally:
            self._under_way[who] -= is_counted
            if not self._under_way[who]:
                del self._under_way[who]


def _fingerprint(request: pb.UploadArtifactRequest, sha256: str) -> bytes:
    """A repeat is told by all of its content, however that was cut into pieces."""
    terms = (
        request.media_type,
        request.filename,
        list(request.readers),
        request.ttl_seconds,
        request.for_part,
    )
    return blake2b(payloads.encode(("UploadArtifact", sha256, terms)), digest_size=16).digest()


def _draft(call: Call, request: pb.UploadArtifactRequest) -> ArtifactRow:
    """All that can be refused before the content is read."""
    media_type = checks.text(request.media_type, "media_type", 255) or ANY_BYTES
    if not _MEDIA_TYPE.fullmatch(media_type):
        raise checks.invalid("media_type", f"must read TYPE/SUBTYPE, not {checks.quoted(media_type)}")
    if not _SHA256.fullmatch(request.sha256.lower()):
        raise checks.invalid("sha256", "must be 64 hex digits")
    payloads.scan_text(call, checks.text(request.filename, "filename", 255), "filename")
    if read_expiry(request.ttl_seconds) and request.for_part:
        raise checks.invalid("ttl_seconds", "does not go with `for_part`")
    return ArtifactRow(
        call.caller.tenant,
        records.new_id(),
        0,
        call.caller.name,
        request.sha256.lower(),
        0,
        0,
        media_type,
        request.filename,
        checks.principals(request.readers, "readers"),
        call.caller.task_id,
        records.AWAITED_PART if request.for_part else records.UPLOAD,
    )
