"""The commands for a task's webhooks."""

from typing import Annotated

from typer import Option

from waypost.v1 import webhooks_pb2 as pb
from waypost_broker.cli.link import Link
from waypost_broker.cli.printing import Printer
from waypost_broker.cli.remote import (
    DEFAULT_LIMIT,
    SECRET_FORMS,
    IdempotencyKey,
    Limit,
    group,
    read_secret,
    remote,
    set_word,
)

commands = group("Have a task's events posted to a URL.")


@remote(commands)
async def create(
    link: Link,
    out: Printer,
    task_id: str,
    url: str,
    webhook_id: Annotated[str, Option(help="Its id. One that the task has is replaced.")] = "",
    shape: Annotated[str, Option("--format", help="a2a or a2a-legacy. Else Waypost's own events.")] = "",
    webhook_token: Annotated[str, Option(help=f"Sent as X-A2A-Notification-Token. {SECRET_FORMS}")] = "",
    auth_scheme: Annotated[str, Option(help="The Authorization header's scheme, such as Bearer.")] = "",
    auth_credentials: Annotated[str, Option(help=f"What follows the scheme. {SECRET_FORMS}")] = "",
    idempotency_key: IdempotencyKey = "",
) -> None:
    """Post the task's events from now on, or its final one if it has ended."""
    webhook = pb.Webhook(
        webhook_id=webhook_id,
        url=url,
        token=read_secret(webhook_token),
        auth_scheme=auth_scheme,
        auth_credentials=read_secret(auth_credentials),
    )
    set_word(webhook, "format", shape, "--format")
    request = pb.CreateWebhookRequest(task_id=task_id, webhook=webhook, idempotency_key=idempotency_key)
    out.record(_for_showing(await link.call(request), out))


@remote(commands, "list")
async def list_webhooks(link: Link, out: Printer, task_id: str, limit: Limit = DEFAULT_LIMIT) -> None:
    """List a task's webhooks."""
    page = await link.collect(pb.ListWebhooksRequest(task_id=task_id), "webhooks", limit)
    out.listing(page, "webhooks", ("webhook_id", "state", "next_event", "url", "last_error"))


@remote(commands)
async def get(link: Link, out: Printer, task_id: str, webhook_id: str) -> None:
    """Show one webhook, and how its deliveries stand."""
    out.record(
        _for_showing(await link.call(pb.GetWebhookRequest(task_id=task_id, webhook_id=webhook_id)), out)
    )


@remote(commands)
async def delete(link: Link, out: Printer, task_id: str, webhook_id: str) -> None:
    """Remove a webhook, and stop its posts."""
    request = pb.DeleteWebhookRequest(task_id=task_id, webhook_id=webhook_id)
    out.line(await link.call(request), f"Deleted {webhook_id}.")


def _for_showing(webhook: pb.Webhook, out: Printer) -> pb.Webhook:
    """Keeps the secrets off a terminal, unless REST's exact body was asked for."""
    if not out.as_json:
        webhook.token = webhook.token and "(set)"
        webhook.auth_credentials = webhook.auth_credentials and "(set)"
    return webhook
