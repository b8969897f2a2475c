"""URLs that let their holder download one artifact of one task for a while, with no other credential."""

import base64
import re

import msgspec

from waypost.errors import CredentialExpired, Unauthenticated
from waypost.keys import PrivateKey, load_public_key
from waypost_broker import clock
from waypost_broker.gate.call import TASK, Caller, Proof
from waypost_broker.gate.terms import check_not_withdrawn, check_usable
from waypost_broker.store.rows import CredentialRow
from waypost_broker.store.store import Store

_BASE64 = r"(?:[\w-]{4})+(?:[\w-]{2,3})?"
_TICKET = re.compile(rf"(?P<key_id>[\w-]{{43}})~(?P<terms>{_BASE64})~(?P<signature>{_BASE64})", re.ASCII)


class _Terms(msgspec.Struct, array_like=True):
    tenant: str
    party: str
    reader: str
    credential_id: str
    task_id: str
    expires_at: int


class Tickets:
    """A ticket is a node's signature, so any node can check it. The gate still judges the download."""

    def __init__(self, store: Store, key: PrivateKey, seconds: float) -> None:
        self._store = store
        self._key = key
        self._seconds = seconds
        self.public_url = ""
        """Set once the port is bound."""

    def url(self, reader: Caller, party: str, task_id: str, artifact_id: str) -> str:
        """It reads in the name of `party`, who is the task's submitter or its agent."""
        expires_at = clock.after(self._seconds)
        terms = _Terms(reader.tenant, party, reader.name, reader.credential_id, task_id, expires_at)
        text = _encode(msgspec.json.encode(terms))
        ticket = f"{self._key.key_id}~{text}~{_encode(self._key.sign(_signed(artifact_id, text)))}"
        return f"{self.public_url}/v1/artifacts/{artifact_id}/content?ticket={ticket}"

    async def proof(self, ticket: str, artifact_id: str) -> Proof:
        claim = _TICKET.fullmatch(ticket)
        await self._store.follower.catch_up()
        key = await self._store.cached(CredentialRow, claim["key_id"]) if claim else None
        if not (
            claim
            and key
            and key.kind == "broker_key"
            and load_public_key(key.public_key).verify(
                _decode(claim["signature"]), _signed(artifact_id, claim["terms"])
            )
        ):
            raise Unauthenticated("The ticket is not one that the broker gave for this artifact.")
        check_usable(key)
        terms = msgspec.json.decode(_decode(claim["terms"]), type=_Terms)
        if terms.expires_at <= clock.now():
            raise CredentialExpired("The ticket has expired. Read the task again for a new one.")
        reader = Caller(terms.tenant, terms.reader, frozenset(), terms.credential_id)
        await check_not_withdrawn(self._store, reader)
        given = await self._store.cached(CredentialRow, terms.credential_id) if terms.credential_id else None
        # So that a revocation also cuts a download. A credential that has expired would cut it at once.
        tie = given.credential_id if given and not clock.has_passed(given.expires_at) else ""
        return Proof(Caller(terms.tenant, terms.party, TASK, tie, task_id=terms.task_id))


def _signed(artifact_id: str, terms: str) -> bytes:
    return f"waypost-artifact-ticket\n{artifact_id}\n{terms}".encode()


def _encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def _decode(text: str) -> bytes:
    return base64.urlsafe_b64decode(text + "==")
