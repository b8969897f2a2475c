"""The client's methods for webhooks."""

from collections.abc import AsyncGenerator

from waypost._calls import Calls, Rpc
from waypost._reading import enum_number, read
from waypost._records.webhooks import Webhook, WebhookInfo
from waypost.v1 import webhooks_pb2 as pb

_CREATE = Rpc(pb.DESCRIPTOR, "CreateWebhook", pb.Webhook)
_GET = Rpc(pb.DESCRIPTOR, "GetWebhook", pb.Webhook)
_LIST = Rpc(pb.DESCRIPTOR, "ListWebhooks", pb.ListWebhooksResponse)
_DELETE = Rpc(pb.DESCRIPTOR, "DeleteWebhook", pb.DeleteWebhookResponse)


class WebhookCalls(Calls):
    async def create_webhook(
        self, task_id: str, webhook: Webhook | str, *, idempotency_key: str = ""
    ) -> WebhookInfo:
        """Have the task's events posted from now on, or its final one. A known id is replaced."""
        request = pb.CreateWebhookRequest(
            task_id=task_id, webhook=write_webhook(webhook), idempotency_key=idempotency_key
        )
        return read(WebhookInfo, await self._call(_CREATE, request))

    async def get_webhook(self, task_id: str, webhook_id: str) -> WebhookInfo:
        """Read a webhook, and how its deliveries stand."""
        request = pb.GetWebhookRequest(task_id=task_id, webhook_id=webhook_id)
        return read(WebhookInfo, await self._call(_GET, request))

    def list_webhooks(self, task_id: str) -> AsyncGenerator[WebhookInfo, None]:
        """The task's webhooks, by id."""
        return self._list(_LIST, pb.ListWebhooksRequest(task_id=task_id), "webhooks", WebhookInfo)

    async def delete_webhook(self, task_id: str, webhook_id: str, *, idempotency_key: str = "") -> None:
        """Remove a webhook, if it is there."""
        request = pb.DeleteWebhookRequest(
            task_id=task_id, webhook_id=webhook_id, idempotency_key=idempotency_key
        )
        await self._call(_DELETE, request)


def write_webhook(webhook: Webhook | str | None) -> pb.Webhook | None:
    """A lone string is the URL."""
    if webhook is None:
        return None
    if isinstance(webhook, str):
        return pb.Webhook(url=webhook)
    return pb.Webhook(
        webhook_id=webhook.webhook_id,
        url=webhook.url,
        token=webhook.token,
        auth_scheme=webhook.auth_scheme,
        auth_credentials=webhook.auth_credentials,
        format=enum_number(pb.WebhookFormat.DESCRIPTOR, webhook.format),
    )
