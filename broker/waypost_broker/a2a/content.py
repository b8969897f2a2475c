"""Messages, artifacts and parts, from A2A's types to ours and back."""

from a2a.types import a2a_pb2 as a2a
from google.protobuf.struct_pb2 import Struct

from waypost.v1 import messages_pb2 as pb
from waypost_broker.a2a import values

_ROLES = {pb.ROLE_USER: a2a.ROLE_USER, pb.ROLE_AGENT: a2a.ROLE_AGENT}


def read_message(message: a2a.Message) -> pb.Message:
    return pb.Message(
        message_id=message.message_id,
        parts=map(_read_part, message.parts),
        metadata=values.read_struct(message.metadata),
        extensions=message.extensions,
        reference_task_ids=message.reference_task_ids,
    )


def read_artifact(artifact: a2a.Artifact) -> pb.Artifact:
    return pb.Artifact(
        artifact_id=artifact.artifact_id,
        name=artifact.name,
        description=artifact.description,
        parts=map(_read_part, artifact.parts),
        metadata=values.read_struct(artifact.metadata),
        extensions=artifact.extensions,
    )


def _read_part(part: a2a.Part) -> pb.Part:
    ours = pb.Part(
        metadata=values.read_struct(part.metadata), filename=part.filename, media_type=part.media_type
    )
    if (kind := part.WhichOneof("content")) == "data":
        ours.data = values.read_value(part.data)
    elif kind:
        setattr(ours, kind, getattr(part, kind))
    return ours


class ContentWriter:
    """Fills in A2A's messages in place, which saves copying them into their parents."""

    def __init__(self, *, packed: bool) -> None:
        """`packed` is for messages that `json_form` will encode."""
        self._packed = packed

    def message(self, message: pb.Message, into: a2a.Message, task_id: str, context_id: str) -> None:
        into.message_id, into.task_id, into.context_id = message.message_id, task_id, context_id
        into.role = _ROLES[message.role]
        into.reference_task_ids.extend(message.reference_task_ids)
        self._common(message, into)

    def artifact(self, artifact: pb.Artifact, into: a2a.Artifact) -> None:
        into.artifact_id, into.name = artifact.artifact_id, artifact.name
        into.description = artifact.description
        self._common(artifact, into)

    def metadata(self, document: bytes, into: Struct) -> None:
        if document:
            (values.pack if self._packed else values.write_struct)(document, into)

    def _common(self, holder: pb.Message | pb.Artifact, into: a2a.Message | a2a.Artifact) -> None:
        into.extensions.extend(holder.extensions)
        self.metadata(holder.metadata, into.metadata)
        for part in holder.parts:
            theirs = into.parts.add(filename=part.filename, media_type=part.media_type)
            self.metadata(part.metadata, theirs.metadata)
            if (kind := part.WhichOneof("content") or "text") != "data":
                setattr(theirs, kind, getattr(part, kind))
            elif self._packed:
                values.pack(part.data, theirs.data.struct_value)
            else:
                values.write_value(part.data, theirs.data)
