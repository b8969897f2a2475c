"""What callers and agents say to each other: messages, artifacts and their parts."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, TypeAlias

from waypost import _json
from waypost.errors import InvalidRequest, NotFound
from waypost.v1 import messages_pb2

_FORMS = {
    None: messages_pb2.PART_FORM_UNSPECIFIED,
    "text": messages_pb2.PART_FORM_TEXT,
    "raw": messages_pb2.PART_FORM_RAW,
    "data": messages_pb2.PART_FORM_DATA,
}


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredArtifact:
    """Content in the artifact store. A task's `Artifact` is a list of parts, which may refer to these."""

    artifact_id: str
    sha256: str
    size: int
    media_type: str
    filename: str
    owner: str
    readers: tuple[str, ...]
    task_id: str
    is_part: bool
    created_at: datetime
    expires_at: datetime | None


@dataclass(frozen=True, slots=True)
class StoredPart:
    """A reference to a stored artifact. With a `form`, it stands for content that was not loaded."""

    artifact_id: str
    form: Literal["text", "raw", "data"] | None = None
    size: int = 0
    sha256: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Part:
    """One piece of content: text, a file's bytes, a file's URL, JSON data or a stored artifact."""

    text: str | None = None
    raw: bytes | None = None
    url: str | None = None
    data: Any = None
    stored: StoredPart | None = None
    path: os.PathLike[str] | None = None
    """A local file to upload. The receiver gets it as `stored`."""
    metadata: dict[str, Any] | None = None
    filename: str = ""
    media_type: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class _Parts:
    parts: Sequence[Part]
    metadata: dict[str, Any] | None = None
    extensions: Sequence[str] = ()

    @property
    def text(self) -> str:
        """The text parts, joined."""
        self._check_loaded("text")
        return "".join(part.text for part in self.parts if part.text is not None)

    @property
    def data(self) -> Any:
        """The first data part's value, or None."""
        self._check_loaded("data")
        return next((part.data for part in self.parts if part.data is not None), None)

    def _check_loaded(self, form: str) -> None:
        for part in self.parts:
            if part.stored and part.stored.form == form:
                raise NotFound(
                    f"the {form} in {part.stored.artifact_id} was not loaded: it is deleted, malformed, or"
                    " too large to hold unasked. Try read_artifact or download_artifact"
                )


@dataclass(frozen=True, slots=True, kw_only=True)
class Message(_Parts):
    """One turn of a task's conversation. The broker fills in the role, and the id if there is none."""

    message_id: str = ""
    role: Literal["user", "agent"] | None = None
    reference_task_ids: Sequence[str] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Artifact(_Parts):
    """Something that a task made."""

    artifact_id: str
    name: str = ""
    description: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class ArtifactChunk:
    """An artifact, or the next piece of one."""

    artifact: Artifact
    append: bool
    last_chunk: bool


_Piece: TypeAlias = str | bytes | dict[str, Any] | os.PathLike[str] | StoredArtifact | Part
Content: TypeAlias = _Piece | Sequence[_Piece]
"""A str is text, a dict data, and bytes, a Path or a stored artifact a file. A list gives several parts."""


def to_parts(content: Content) -> list[Part]:
    pieces = content if isinstance(content, list | tuple) else [content]
    return [_to_part(piece) for piece in pieces]


def to_message(content: Content | Message) -> Message:
    return content if isinstance(content, Message) else Message(parts=to_parts(content))


def write_message(message: Message, parts: list[messages_pb2.Part]) -> messages_pb2.Message:
    return messages_pb2.Message(
        message_id=message.message_id,
        parts=parts,
        metadata=_json.encode_optional(message.metadata),
        extensions=message.extensions,
        reference_task_ids=message.reference_task_ids,
    )


def write_artifact(artifact: Artifact, parts: list[messages_pb2.Part]) -> messages_pb2.Artifact:
    return messages_pb2.Artifact(
        artifact_id=artifact.artifact_id,
        name=artifact.name,
        description=artifact.description,
        parts=parts,
        metadata=_json.encode_optional(artifact.metadata),
        extensions=artifact.extensions,
    )


def write_part(part: Part) -> messages_pb2.Part:
    contents = (part.text, part.raw, part.url, part.data, part.stored, part.path)
    if len([content for content in contents if content is not None]) > 1:
        raise InvalidRequest("a part holds only one of text, raw, url, data, stored and path")
    written = messages_pb2.Part(
        metadata=_json.encode_optional(part.metadata), filename=part.filename, media_type=part.media_type
    )
    if part.text is not None:
        written.text = part.text
    elif part.raw is not None:
        written.raw = part.raw
    elif part.url is not None:
        written.url = part.url
    elif part.stored is not None:
        written.stored.artifact_id = part.stored.artifact_id
        written.stored.form = _FORMS[part.stored.form]
    elif part.path is None:
        written.data = _json.encode(part.data)
    return written


def _to_part(piece: object) -> Part:
    match piece:
        case Part():
            return piece
        case str():
            return Part(text=piece)
        case bytes():
            return Part(raw=piece)
        case os.PathLike():
            return Part(path=piece)
        case StoredArtifact():
            return Part(stored=StoredPart(piece.artifact_id))
    return Part(data=piece)
