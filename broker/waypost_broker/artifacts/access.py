"""Who may read a stored artifact, and who may change it. The query `list_artifacts` repeats the first."""

from waypost.errors import NotFound, PermissionDenied
from waypost_broker import checks
from waypost_broker.artifacts import records
from waypost_broker.gate.call import Caller
from waypost_broker.store.rows import ArtifactRow
from waypost_broker.store.store import Store


async def may_read(store: Store, caller: Caller, artifact: ArtifactRow) -> bool:
    if caller.task_id:
        if (artifact.task_id, artifact.owner) == (caller.task_id, caller.name):
            return True
    elif caller.viewer in (None, artifact.owner) or is_named(caller.name, artifact):
        return True
    scope = {"tenant": artifact.tenant, "artifact_id": artifact.artifact_id}
    if await store.fetch("artifact_handed", viewer=caller.viewer, for_task=caller.task_id or None, **scope):
        return True
    return "approver" in caller.roles and bool(await store.fetch("artifact_up_for_approval", **scope))


def is_named(name: str, artifact: ArtifactRow) -> bool:
    return name in artifact.readers or "*" in artifact.readers


def not_found(artifact_id: str) -> NotFound:
    return NotFound(f"There is no artifact {checks.quoted(artifact_id)} that the caller may read.")


async def readable(store: Store, caller: Caller, artifact_id: str) -> ArtifactRow:
    found = await store.get(ArtifactRow, caller.tenant, artifact_id) if records.is_id(artifact_id) else None
    if not (found and records.is_alive(found) and await may_read(store, caller, found)):
        raise not_found(artifact_id)
    return found


async def owned(store: Store, caller: Caller, artifact_id: str) -> ArtifactRow:
    artifact = await readable(store, caller, artifact_id)
    if not caller.is_admin:
        if caller.name != artifact.owner or caller.task_id not in ("", artifact.task_id):
            raise PermissionDenied("Only the artifact's uploader may change or delete it.")
        if artifact.use == records.PART:
            raise PermissionDenied(
                f"The artifact is in the record of {artifact.task_id}, so only an administrator may do this."
            )
    return artifact
