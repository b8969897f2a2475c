"""Stored artifacts and their content."""

from waypost_broker.store.rows.base import Row


class ArtifactRow(Row):
    """A stored artifact. A deleted one stays, so that those who could read it may still mention it."""

    table = "artifacts"

    tenant: str
    artifact_id: str
    revision: int
    owner: str
    sha256: str
    size: int
    created_at: int
    media_type: str
    filename: str
    readers: tuple[str, ...] = ()
    task_id: str = ""
    use: int = 0
    """See `artifacts.records`."""
    expires_at: int = 0
    deleted: int = 0

    def weight(self) -> int:
        return 1000 + 100 * len(self.readers)


class ArtifactLink(Row):
    """The task was handed the artifact, so its submitter and its agent may read it."""

    table = "artifact_links"
    key_length = 3
    overwrites = True

    tenant: str
    artifact_id: str
    task_id: str
    created_at: int


class BlobRow(Row):
    """One content of a tenant's. See `artifacts.blobs`."""

    table = "blobs"

    tenant: str
    sha256: str
    revision: int
    size: int
    generation: int
    state: str
    holders: int = 0
    due_at: int = 0
    """When it is removed, unless an artifact holds it by then."""


class ArtifactStoreRow(Row):
    """Names an empty file in the one store that the blobs are in."""

    table = "artifact_store"
    key_length = 1

    only_row: int
    mark: str
