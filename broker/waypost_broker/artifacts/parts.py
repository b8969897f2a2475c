"""Parts that refer to stored artifacts: those that a sender names, and those that the broker moves out."""

from collections.abc import Iterable

from waypost._stored_parts import content_of
from waypost.v1 import messages_pb2 as pb
from waypost_broker import checks
from waypost_broker.artifacts import access, records
from waypost_broker.artifacts.spool import Content
from waypost_broker.config import Limits
from waypost_broker.gate.call import Call

_WORTH_MOVING_BYTES = 4096


def move_out(call: Call, holder: pb.Message | pb.Artifact, limits: Limits, keep_text: bool = False) -> None:
    """Swap the largest parts for references. Their content is stored with the call's step, or not at all."""
    excess = holder.ByteSize() - limits.inline_bytes
    if excess <= 0:
        return
    for part in sorted(holder.parts, key=pb.Part.ByteSize, reverse=True):
        form, data = content_of(part)
        is_kept = keep_text and form == pb.PART_FORM_TEXT
        if excess > 0 and len(data) > min(limits.inline_bytes, _WORTH_MOVING_BYTES) and not is_kept:
            content, artifact_id = Content.of(data), records.new_id()
            part.stored.CopyFrom(
                pb.StoredPart(artifact_id=artifact_id, form=form, size=content.size, sha256=content.sha256)
            )
            call.moved = {**(call.moved or {}), artifact_id: data}
            excess -= content.size


async def describe(call: Call, parts: Iterable[pb.Part]) -> None:
    """Fill in a sender's references from what they refer to, which the sender must be able to read."""
    for count, part in enumerate(parts):
        stored = part.stored
        if part.HasField("stored") and stored.artifact_id not in (call.moved or ()):
            if count >= checks.MAX_NAMES:
                raise checks.too_many("parts")
            artifact = await access.readable(call.store, call.caller, stored.artifact_id)
            checks.within(stored.form, "stored.form", pb.PART_FORM_DATA)
            if stored.sha256.lower() not in ("", artifact.sha256):
                raise checks.invalid("stored.sha256", f"is not that of {artifact.artifact_id}")
            stored.size, stored.sha256 = artifact.size, artifact.sha256
            if not stored.form:
                part.filename = part.filename or artifact.filename
                part.media_type = part.media_type or artifact.media_type
