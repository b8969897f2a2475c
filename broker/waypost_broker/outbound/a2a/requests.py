"""What the broker says to an A2A server for a delivery."""

import functools

from a2a.types import a2a_pb2 as a2a

from waypost.v1.messages_pb2 import ROLE_USER, Message, Part
from waypost.v1.session_pb2 import Delivery
from waypost_broker import checks, payloads
from waypost_broker.a2a import extension
from waypost_broker.a2a.content import ContentWriter
from waypost_broker.agents import media, skills
from waypost_broker.dispatch.content import lone_data
from waypost_broker.outbound.a2a.place import Place, stored_place
from waypost_broker.outbound.attempt import Attempt
from waypost_broker.store.patience import patiently
from waypost_broker.store.rows import AgentRow, TaskRow
from waypost_broker.store.store import Store


async def send_request(store: Store, attempt: Attempt, place: Place, packed: bool) -> a2a.SendMessageRequest:
    """For the attempt's turn: the task itself, or the latest answer."""
    delivery, writer = attempt.delivery, ContentWriter(packed=packed)
    request = a2a.SendMessageRequest(
        configuration=a2a.SendMessageConfiguration(
            accepted_output_modes=delivery.accepted_output_modes, history_length=0, return_immediately=True
        )
    )
    message = _opening(attempt) if attempt.turn == 1 else delivery.messages[-1]
    context_id = place.remote_context_id if place.remote_task_id else delivery.conversation_id
    writer.message(message, request.message, place.remote_task_id, context_id)
    writer.metadata(extension.about_delivery(delivery), request.metadata)
    for index, task_id in enumerate(message.reference_task_ids[: checks.MAX_NAMES]):
        request.message.reference_task_ids[index] = await _remote_id(store, attempt, task_id) or task_id
    return request


def extensions(delivery: Delivery, card: a2a.AgentCard) -> list[str]:
    """Ours, and those of the card's that the caller uses."""
    used = {*payloads.decode_exactly(delivery.metadata or b"{}")}
    for message in delivery.messages:
        used.update(message.extensions, payloads.decode_exactly(message.metadata or b"{}"))
    offered = (offer.uri for offer in card.capabilities.extensions)
    theirs = [uri for uri in offered if uri in used and uri.isascii() and uri.isprintable()]
    return list(dict.fromkeys([extension.URI, *theirs]))


def _opening(attempt: Attempt) -> Message:
    data = attempt.delivery.input
    message = Message(message_id=attempt.delivery.task_id, role=ROLE_USER)
    if attempt.opening:
        message.CopyFrom(attempt.opening)
    if not message.parts and _wants_text(attempt.target.agent):
        message.parts.append(Part(text=_as_text(data)))
    elif not message.parts or (attempt.has_data and lone_data(message.parts) != data):
        message.parts.append(Part(data=data, media_type="application/json"))
    return message


def _wants_text(agent: AgentRow) -> bool:
    modes = [*agent.input_modes, *(mode for skill in skills.offered(agent) for mode in skill.input_modes)]
    return media.covers(agent.input_modes, "text/plain") and not media.covers(modes, "application/json")


def _as_text(data: bytes) -> str:
    match payloads.decode_exactly(data):
        case str(text):
            return text
        case {"text": str(text), **rest} if not rest:
            return text
    return data.decode()


async def _remote_id(store: Store, attempt: Attempt, task_id: str) -> str:
    """The server's name for another task that the same caller gave it."""
    agent = attempt.target.agent
    if not task_id.isidentifier():
        return ""
    task = await patiently(functools.partial(store.get, TaskRow, agent.tenant, task_id))
    if not task or (task.agent_type, task.owner) != (agent.agent_type, attempt.delivery.submitted_by):
        return ""
    return (await stored_place(store, agent.tenant, task_id)).remote_task_id
