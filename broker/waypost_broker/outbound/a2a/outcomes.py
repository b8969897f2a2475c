"""An A2A server's last word on a task, as a report."""

from collections.abc import Iterable, Sequence

from waypost.v1.messages_pb2 import Artifact, Message, Part
from waypost.v1.tasks_pb2 import RESULT_FORM_ARTIFACTS, RESULT_FORM_MESSAGE, Completion
from waypost_broker import payloads
from waypost_broker.config import Limits
from waypost_broker.dispatch.content import lone_data


def from_message(message: Message, limits: Limits) -> Completion:
    return Completion(output=_output([message], limits), message=message, result_form=RESULT_FORM_MESSAGE)


def from_task(artifacts: Iterable[Artifact], closing: Message, limits: Limits) -> Completion:
    """An agent that makes no artifact gives its result in the closing message."""
    return Completion(
        output=_output(list(artifacts) or [closing], limits),
        message=closing if closing.parts else None,
        result_form=RESULT_FORM_ARTIFACTS,
    )


def cause(message: Message) -> str:
    return _text(message.parts) or lone_data(message.parts).decode()


def _output(holders: Sequence[Artifact | Message], limits: Limits) -> bytes:
    if data := lone_data(part for holder in holders for part in holder.parts):
        return data
    text = "\n".join(filter(None, (_text(holder.parts) for holder in holders)))
    output = payloads.encode(text or None)
    # The artifacts still hold a text that is too long for one document.
    return output if len(output) <= limits.document_bytes else b"null"


def _text(parts: Iterable[Part]) -> str:
    return "".join(part.text for part in parts)
