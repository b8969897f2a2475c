"""The changes that add and end keys and tokens."""

import secrets
from datetime import datetime

from msgspec.structs import replace

from waypost.errors import AlreadyExists, InvalidKey, PermissionDenied, TooLarge
from waypost.keys import PublicKey, load_public_key
from waypost_broker import checks, clock, payloads
from waypost_broker.gate.call import Caller
from waypost_broker.gate.grants import EVERYTHING
from waypost_broker.gate.identity import token_id
from waypost_broker.store.change import Change
from waypost_broker.store.rows import CredentialRow, Event
from waypost_broker.store.store import Store

_MAX_LIVE_KEYS = 20


def recorded(credential: CredentialRow, kind: str, actor: str) -> Change:
    detail = {"kind": credential.kind, "principal": credential.principal, "expires_at": credential.expires_at}
    event = Event(
        credential.tenant,
        f"credential/{credential.credential_id}",
        credential.revision,
        kind,
        actor,
        clock.now(),
        credential.public_key.encode(),
        payloads.encode(detail).decode(),
    )
    return Change([credential], [event])


def revocation(credential: CredentialRow, actor: str) -> tuple[CredentialRow, Change]:
    revoked = replace(credential, revision=credential.revision + 1, revoked_at=clock.now())
    return revoked, recorded(revoked, "revoked", actor)


def new_token() -> str:
    return f"wpt_{secrets.token_urlsafe(32)}"


def token_row(token: str, tenant: str, kind: str, principal: str, expires_at: int = 0) -> CredentialRow:
    return CredentialRow(token_id(token), 1, tenant, kind, principal, clock.now(), expires_at=expires_at)


def key_row(key: PublicKey, tenant: str, kind: str, principal: str, expires_at: int = 0) -> CredentialRow:
    ends = [moment for moment in (expires_at, _moment(key.not_after)) if moment]
    return CredentialRow(
        key.key_id,
        1,
        tenant,
        kind,
        principal,
        clock.now(),
        key.pem,
        _moment(key.not_before),
        min(ends, default=0),
    )


async def live_keys(store: Store, tenant: str, principal: str) -> list[CredentialRow]:
    return await store.rows(CredentialRow, "live_keys", tenant=tenant, principal=principal, now=clock.now())


async def key_addition(
    store: Store, caller: Caller, agent_type: str, pem: str, ttl_seconds: float = 0
) -> tuple[CredentialRow, Change]:
    """The change is empty if the agent already has the key, unless a certificate or a lifetime renews it."""
    key = load_public_key(checks.text(checks.required(pem, "public_key"), "public_key", 32768))
    added = key_row(key, caller.tenant, "key", agent_type, clock.after(ttl_seconds) if ttl_seconds else 0)
    if key.not_after and _moment(key.not_after) <= clock.now():
        raise InvalidKey(f"The certificate expired on {key.not_after:%Y-%m-%d}.")
    if known := await store.get(CredentialRow, key.key_id):
        if (known.tenant, known.kind, known.principal) != (caller.tenant, "key", agent_type):
            raise AlreadyExists("The key belongs to another agent. Each agent needs its own.")
        if known.revoked_at:
            raise InvalidKey("The key was revoked, and cannot be added again. Make a new one.")
        if not caller.is_admin or added.expires_at in (0, known.expires_at):
            if clock.has_passed(known.expires_at):
                raise InvalidKey("The key has expired. Make a new one.")
            return known, Change()
        renewed = replace(added, revision=known.revision + 1, created_at=known.created_at)
        return renewed, recorded(renewed, "renewed", caller.name)
    if caller.scopes != EVERYTHING and not caller.is_admin:
        raise PermissionDenied("A token that is limited to some scopes cannot add a key, which would not be.")
    if len(await live_keys(store, caller.tenant, agent_type)) >= _MAX_LIVE_KEYS:
        message = f"An agent may have {_MAX_LIVE_KEYS} keys. Revoke one first."
        raise TooLarge(message, limit="agent_keys", maximum=_MAX_LIVE_KEYS)
    return added, recorded(added, "added", caller.name)


def _moment(when: datetime | None) -> int:
    return max(1, int(when.timestamp()) * clock.SECOND) if when else 0
