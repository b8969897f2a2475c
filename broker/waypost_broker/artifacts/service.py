"""The RPCs that describe, list, change and delete stored artifacts, and their expiry."""

import contextlib

from msgspec.structs import replace

from waypost.v1 import artifacts_pb2 as pb
from waypost_broker import checks, clock
from waypost_broker.artifacts import access, records
from waypost_broker.artifacts.blobs import Blobs
from waypost_broker.gate.call import BROKER, Call
from waypost_broker.store.change import Change, Conflict
from waypost_broker.store.rows import ArtifactRow
from waypost_broker.store.store import Store

_EXPIRIES_AT_ONCE = 200


def read_expiry(ttl_seconds: float) -> int:
    ttl = checks.within(ttl_seconds, "ttl_seconds", checks.MAX_TTL_SECONDS)
    return clock.after(ttl) if ttl else 0


class ArtifactService:
    def __init__(self, store: Store, blobs: Blobs) -> None:
        self._store = store
        self._blobs = blobs

    async def get_artifact(self, call: Call, request: pb.GetArtifactRequest) -> pb.StoredArtifact:
        return records.view(await access.readable(self._store, call.caller, request.artifact_id), call.caller)

    async def list_artifacts(self, call: Call, request: pb.ListArtifactsRequest) -> pb.ListArtifactsResponse:
        caller, size = call.caller, checks.page_size(request)
        if request.page_token and not records.is_id(request.page_token):
            raise checks.invalid("page_token", "is not one that this broker gave out")
        rows = await self._store.rows(
            ArtifactRow,
            "list_artifacts",
            tenant=caller.tenant,
            now=clock.now(),
            before=request.page_token or None,
            owner=request.owner or None,
            digest=request.sha256.lower() or None,
            task_id=request.task_id or None,
            viewer=caller.viewer,
            quoted_viewer=f'"{caller.name}"',
            for_task=caller.task_id or None,
            name=caller.name,
            limit=size + 1,
        )
        rows, token = checks.page(rows, size, lambda row: row.artifact_id, ArtifactRow.weight)
        views = (records.view(row, caller) for row in rows)
        return pb.ListArtifactsResponse(artifacts=views, next_page_token=token)

    async def update_artifact(self, call: Call, request: pb.UpdateArtifactRequest) -> pb.StoredArtifact:
        given = checks.given(request, ("readers", "ttl_seconds"))
        readers, expires_at = checks.principals(request.readers, "readers"), read_expiry(request.ttl_seconds)
        while True:
            artifact = await access.owned(self._store, call.caller, request.artifact_id)
            if "readers" in given:
                artifact = replace(artifact, readers=readers)
            if "ttl_seconds" in given:
                artifact = replace(artifact, expires_at=expires_at)
            response = records.view(artifact, call.caller)
            with contextlib.suppress(Conflict):
                await call.commit(records.recorded(artifact, "settings", call.caller.name), response)
                return response

    async def delete_artifact(
        self, call: Call, request: pb.DeleteArtifactRequest
    ) -> pb.DeleteArtifactResponse:
        while True:
            artifact = await access.owned(self._store, call.caller, request.artifact_id)
            with contextlib.suppress(Conflict):
                change = await self._end(artifact, "deleted", call.caller.name)
                await call.commit(change, pb.DeleteArtifactResponse())
                return pb.DeleteArtifactResponse()

    async def sweep(self) -> None:
        while expired := await self._store.rows(
            ArtifactRow, "expired_artifacts", now=clock.now(), limit=_EXPIRIES_AT_ONCE
        ):
            for artifact in expired:
                with contextlib.suppress(Conflict):
                    await self._store.commit(await self._end(artifact, "expired", BROKER))
        await self._blobs.remove_unheld()

    async def _end(self, artifact: ArtifactRow, kind: str, actor: str) -> Change:
        change = records.recorded(replace(artifact, deleted=1, expires_at=0, filename=""), kind, actor)
        change.rows.append(await self._blobs.release(artifact))
        return change
