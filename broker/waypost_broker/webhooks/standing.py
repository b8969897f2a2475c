"""Whether a webhook's creator may still be sent the task's events."""

from collections.abc import AsyncIterator

from waypost_broker import clock
from waypost_broker.cache import BoundedCache
from waypost_broker.store.rows import CredentialRow, WebhookRow
from waypost_broker.store.store import Store

_PAGE = 200
_REMEMBERED_CREATORS = 10_000
# A call that was admitted just before a revocation can store its webhook just after.
_OVERLAP = 5 * clock.SECOND


class Standing:
    """A webhook does not name its credential, so any that its creator held at the time will do."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._last_good: BoundedCache[tuple[str, str], str] = BoundedCache(_REMEMBERED_CREATORS)

    async def is_revoked(self, webhook: WebhookRow) -> bool:
        creator = (webhook.tenant, webhook.created_by)
        if credential_id := self._last_good.get(creator):
            known = await self._store.cached(CredentialRow, credential_id)
            if known and _upholds(known, webhook):
                return False
        # Under --dev, a creator may never have had a credential.
        lost_one = False
        async for credential in self._credentials(*creator):
            if _upholds(credential, webhook):
                self._last_good.put(creator, credential.credential_id)
                return False
            lost_one |= credential.revoked_at > webhook.created_at - _OVERLAP
        return lost_one

    async def _credentials(self, tenant: str, principal: str) -> AsyncIterator[CredentialRow]:
        after = ""
        while page := await self._store.rows(
            CredentialRow, "list_credentials", tenant=tenant, principal=principal, after=after, limit=_PAGE
        ):
            for credential in page:
                # It bears its agent's name, but cannot act as that agent.
                if credential.kind != "enrolment_token":
                    yield credential
            after = page[-1].credential_id


def _upholds(credential: CredentialRow, webhook: WebhookRow) -> bool:
    """A later expiry stops nothing: a task may well outlast a token."""
    had_expired = 0 < credential.expires_at <= webhook.created_at
    return credential.created_at <= webhook.created_at and not (credential.revoked_at or had_expired)
