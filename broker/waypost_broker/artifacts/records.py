"""A stored artifact's id, its events, and how callers see it."""

import re
import secrets

from msgspec.structs import replace

from waypost.v1.artifacts_pb2 import StoredArtifact
from waypost_broker import clock, payloads
from waypost_broker.gate.call import Caller
from waypost_broker.store.change import Change
from waypost_broker.store.rows import ArtifactRow, Event

UPLOAD, AWAITED_PART, PART = 0, 1, 2
"""Values of an artifact's `use`."""

_ID = re.compile(rb"artf_[0-9a-f]{36}")
_ESCAPED_ASCII = re.compile(rb"\\u00([3-7][0-9a-fA-F])")


def new_id() -> str:
    return f"artf_{clock.now():013x}{secrets.randbits(92):023x}"


def is_id(text: str) -> bool:
    return bool(_ID.fullmatch(text.encode()))


def ids_in(data: bytes) -> list[str]:
    """Also those that only a JSON parser would show."""
    if b"\\" in data and b"\\u00" in data:
        data = _ESCAPED_ASCII.sub(lambda escape: bytes([int(escape[1], 16)]), data)
    return [found.decode() for found in dict.fromkeys(_ID.findall(data))] if b"artf_" in data else []


def is_alive(artifact: ArtifactRow) -> bool:
    return not (artifact.deleted or clock.has_passed(artifact.expires_at))


def recorded(artifact: ArtifactRow, kind: str, actor: str) -> Change:
    """The row's next revision, and its event."""
    row = replace(artifact, revision=artifact.revision + 1)
    facts = {name: getattr(row, name) for name in ("readers", "task_id", "expires_at")}
    detail = {"sha256": row.sha256, "size": row.size} | {name: fact for name, fact in facts.items() if fact}
    subject, text = f"artifact/{row.artifact_id}", payloads.encode(detail).decode()
    return Change([row], [Event(row.tenant, subject, row.revision, kind, actor, clock.now(), detail=text)])


def view(artifact: ArtifactRow, caller: Caller) -> StoredArtifact:
    return StoredArtifact(
        artifact_id=artifact.artifact_id,
        sha256=artifact.sha256,
        size=artifact.size,
        media_type=artifact.media_type,
        filename=artifact.filename,
        owner=artifact.owner,
        readers=artifact.readers if caller.viewer in (None, artifact.owner) else (),
        task_id=artifact.task_id,
        is_part=artifact.use == PART,
        created_at=clock.timestamp(artifact.created_at),
        expires_at=clock.timestamp(artifact.expires_at),
    )
