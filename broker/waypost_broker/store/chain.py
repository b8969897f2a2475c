"""The hash chain that links each event to the one that its writer stored before."""

from hashlib import sha256

import msgspec

from waypost_broker.store.rows import Event

_encode = msgspec.json.Encoder().encode


def link(previous: bytes, event: Event) -> bytes:
    """The event's hash. It covers the payload's hash only, so the payload can be erased.

    `waypost.audit` computes the same for a bundle, and so do other people's verifiers.
    """
    fields = (
        event.writer,
        event.position,
        event.tenant,
        event.subject,
        event.number,
        event.kind,
        event.actor,
        event.at,
        event.detail,
        event.context_id,
        event.agent_type,
        event.owner,
        event.payload_hash,
        event.salt,
    )
    return sha256(previous + _encode(fields)).digest()
