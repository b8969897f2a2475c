"""Makes one post to a webhook, and says what became of it."""

import ssl
from socket import gaierror
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import quote

from waypost.errors import MasterKeyUnavailable
from waypost.keys import PrivateKey
from waypost_broker.config import Approvals, Webhooks
from waypost_broker.gate.call import DEFAULT_TENANT
from waypost_broker.gate.tenancy import on_behalf_of
from waypost_broker.lazy import load
from waypost_broker.net.addresses import PrivateAddress
from waypost_broker.secrets.keyring import Keyring
from waypost_broker.store.rows import WebhookRow
from waypost_broker.webhooks.changes import NOTICE
from waypost_broker.webhooks.credentials import Credentials, opened
from waypost_broker.webhooks.destinations import ALLOWLIST_KEY, Destinations
from waypost_broker.webhooks.formats import content_type

if TYPE_CHECKING:
    from waypost_broker.net.http import HttpClient


class Failure(NamedTuple):
    cause: str
    """In the broker's own words: a library's or a receiver's could repeat the URL or a credential."""
    permanent: bool = False


class Sender:
    def __init__(self, key: PrivateKey, keyring: Keyring, settings: Webhooks, notices: Approvals) -> None:
        self._key = key
        self._keyring = keyring
        self._notices = notices
        self._seconds = settings.timeout_seconds
        self._destinations = Destinations.of(settings)
        self._client: HttpClient | None = None

    async def close(self) -> None:
        if self._client:
            await self._client.close()

    async def post(self, webhook: WebhookRow, body: bytes) -> Failure | None:
        if not self._destinations.may_try(webhook.url):
            cause = f"webhooks.allow_public is false, and {ALLOWLIST_KEY} does not list the host."
            return Failure(cause, permanent=True)
        try:
            credentials = self._credentials(webhook)
        except MasterKeyUnavailable as error:
            return Failure(error.message)
        client = await self._load_client()
        from waypost_broker.net.http import NoReply

        try:
            status = await client.status(
                "POST",
                webhook.url,
                _headers(webhook, credentials),
                body,
                allow_private=self._destinations.lists_name(webhook.url),
                seconds=self._seconds,
            )
        except NoReply as no_reply:
            return self._explain(no_reply.error)
        if 200 <= status < 300:
            return None
        advice = " Redirects are not followed." if 300 <= status < 400 else ""
        return Failure(f"The receiver answered {status}.{advice}")

    def _credentials(self, webhook: WebhookRow) -> Credentials:
        if (webhook.format, webhook.tenant, webhook.url) == (
            NOTICE,
            DEFAULT_TENANT,
            self._notices.notify_url,
        ):
            return Credentials(authorization=self._notices.notify_token)
        return opened(self._keyring, webhook)

    async def _load_client(self) -> "HttpClient":
        if self._client is None:
            module = await load("net.http")
            self._client = self._client or module.HttpClient(self._key, self._destinations.may_connect)
        return self._client

    def _explain(self, error: Exception) -> Failure:
        match error:
            case PrivateAddress():
                cause = f"The host resolves to an address that {ALLOWLIST_KEY} would have to list."
                return Failure(cause, permanent=True)
            case TimeoutError():
                return Failure(f"The receiver did not answer within {self._seconds:g} s.")
            case gaierror():
                return Failure("The host's name could not be resolved.")
            case ssl.SSLError():
                return Failure("The TLS handshake failed, or the receiver's certificate is not trusted.")
            case ConnectionRefusedError():
                return Failure("The receiver refused the connection.")
        return Failure("The connection failed, or the reply was not HTTP.")


def _headers(webhook: WebhookRow, credentials: Credentials) -> dict[str, str]:
    webhook_id = quote(webhook.webhook_id)
    headers = {
        "Content-Type": content_type(webhook),
        "X-Task-ID": webhook.task_id,
        "X-Task-Event": str(webhook.next_event),
        "X-Webhook-ID": webhook_id,
        "Idempotency-Key": f"{webhook.task_id}/{webhook_id}/{webhook.next_event}/{webhook.next_post}",
        **on_behalf_of(webhook.tenant),
    }
    if credentials.token:
        headers["X-A2A-Notification-Token"] = credentials.token
    if credentials.authorization:
        headers["Authorization"] = f"{webhook.auth_scheme} {credentials.authorization}"
    return headers
