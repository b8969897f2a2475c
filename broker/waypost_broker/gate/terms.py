"""What a JWT rests on beside its signature, any of which can end it early."""

from waypost.errors import CredentialExpired, CredentialRevoked, Unauthenticated
from waypost_broker import clock
from waypost_broker.gate.call import Caller
from waypost_broker.store.rows import CredentialRow, TaskRow, UserRow
from waypost_broker.store.store import Store

_NAMES = {
    "key": "key",
    "broker_key": "broker's key that signed the token",
    "oauth_client": "OAuth client",
    "certificate": "certificate",
}


def check_usable(credential: CredentialRow) -> None:
    what = _NAMES.get(credential.kind, "token")
    if credential.revoked_at:
        used = "was used or revoked" if credential.kind == "enrolment_token" else "was revoked"
        raise CredentialRevoked(f"The {what} {used}.", credential_id=credential.credential_id)
    if credential.expires_at or credential.not_before:
        now = clock.now()
        if now < credential.not_before:
            raise CredentialExpired(
                "The certificate is not valid yet.", credential_id=credential.credential_id
            )
        if 0 < credential.expires_at <= now:
            raise CredentialExpired(f"The {what} has expired.", credential_id=credential.credential_id)


def check_unexpired(caller: Caller) -> None:
    if caller.term and caller.term.expires_at <= clock.now():
        raise CredentialExpired("The token has expired.")


async def check_term(store: Store, caller: Caller) -> None:
    check_unexpired(caller)
    for credential_id in _credential_ids(caller):
        if not (credential := await store.cached(CredentialRow, credential_id)):
            raise Unauthenticated("The broker does not know the credential that the token was made for.")
        check_usable(credential)
    if caller.task_id:
        # Never from the cache: another node may have ended the attempt.
        task = await store.get(TaskRow, caller.tenant, caller.task_id)
        if not (task and task.node and task.attempt == caller.attempt):
            raise CredentialRevoked(
                f"The token was for attempt {caller.attempt} of {caller.task_id}, which is over.",
                task_id=caller.task_id,
            )
    else:
        await _check_account(store, caller)


async def check_not_withdrawn(store: Store, giver: Caller) -> None:
    """For a ticket or a webhook, which may well outlast the token that made it, but not a revocation."""
    if not giver.credential_id:
        # A provider's token has no row, so its account is all that can be withdrawn.
        await _check_account(store, giver)
    elif (credential := await store.cached(CredentialRow, giver.credential_id)) and credential.revoked_at:
        check_usable(credential)


async def _check_account(store: Store, caller: Caller) -> None:
    if caller.is_person:
        user = await store.cached(UserRow, caller.tenant, caller.name.removeprefix("user:"))
        if user and user.disabled:
            raise CredentialRevoked("The token's account is disabled.")


def subjects(caller: Caller) -> list[str]:
    """Those of the events after which `check_term` may answer otherwise."""
    found = [f"credential/{credential_id}" for credential_id in _credential_ids(caller)]
    if caller.task_id:
        found.append(f"task/{caller.task_id}")
    elif caller.is_person:
        found.append(f"user/{caller.name.removeprefix('user:')}")
    return found


def _credential_ids(caller: Caller) -> list[str]:
    return [name for name in (caller.term and caller.term.broker_key_id, caller.credential_id) if name]
