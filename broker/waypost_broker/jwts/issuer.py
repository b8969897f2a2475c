"""Signs the broker's two kinds of JWT. Their `typ` keeps them apart, and none is ever stored."""

import math
import secrets
import time
from typing import TYPE_CHECKING, Any, NamedTuple

from waypost.keys import PrivateKey
from waypost.v1.credentials_pb2 import AccessToken
from waypost.v1.session_pb2 import Delivery
from waypost_broker import clock, metrics
from waypost_broker.config import Identity
from waypost_broker.jwts.loading import load_jose
from waypost_broker.store.rows import CredentialRow, TaskRow
from waypost_broker.tasks.machine import TOOL

if TYPE_CHECKING:
    from waypost_broker.jwts.jose import Signer

TASK_TOKEN, ACCESS_TOKEN = "waypost-task+jwt", "at+jwt"


class Holder(NamedTuple):
    """What a task's token takes from the one who gets it."""

    tenant: str
    scopes: tuple[str, ...]
    credential_id: str = ""
    """The token ends with it."""


def needs_token(delivery: Delivery) -> bool:
    return bool(delivery.end_user or delivery.scopes) and not delivery.agent_type.startswith(TOOL)


class Issuer:
    """Await `load` before signing."""

    def __init__(self, key: PrivateKey, settings: Identity) -> None:
        self._key = key
        self.settings = settings
        self._signer: Signer | None = None
        self.url = ""
        """The broker's public one, set once the port is bound."""

    async def load(self) -> None:
        self._signer = self._signer or (await load_jose()).signer(self._key)

    def task_token(self, task: Delivery | TaskRow, holder: Holder) -> AccessToken:
        claims = {
            "sub": task.end_user or task.agent_type,
            "aud": [self.url, task.agent_type],
            "act": {"sub": task.agent_type},
            "tenant": holder.tenant,
            "end_user": task.end_user,
            "task_id": task.task_id,
            "attempt": task.attempt,
            "context_id": task.context_id,
            "credential_id": holder.credential_id,
        }
        metrics.TOKENS_SIGNED.labels("task").inc()
        return self._sign(TASK_TOKEN, claims, holder.scopes, self.settings.task_token_seconds)

    def access_token(self, client: CredentialRow, scopes: tuple[str, ...], resource: str) -> AccessToken:
        claims = {
            "sub": client.principal,
            "aud": self.url + resource,
            "client_id": client.credential_id,
            "tenant": client.tenant,
        }
        seconds: float = self.settings.access_token_seconds
        if client.expires_at:
            seconds = min(seconds, clock.seconds_until(client.expires_at))
        metrics.TOKENS_SIGNED.labels("access").inc()
        return self._sign(ACCESS_TOKEN, claims, scopes, seconds)

    def _sign(
        self, kind: str, claims: dict[str, Any], scopes: tuple[str, ...], seconds: float
    ) -> AccessToken:
        assert self._signer
        now = time.time()
        expiry = math.ceil(now + seconds)
        claims.update(
            iss=self.url, iat=int(now), exp=expiry, jti=secrets.token_urlsafe(12), scope=" ".join(scopes)
        )
        return AccessToken(
            token=self._signer.sign(kind, claims),
            expires_at=clock.timestamp(expiry * clock.SECOND),
            scopes=scopes,
        )
