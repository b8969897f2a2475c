"""Changes to a task's webhooks. Each is part of a step, so the task's revision puts them in one order."""

import re
import secrets
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from waypost.errors import TooLarge
from waypost.v1 import webhooks_pb2 as pb
from waypost_broker import checks, payloads
from waypost_broker.config import Webhooks
from waypost_broker.gate.call import BROKER, Call
from waypost_broker.gate.tenancy import webhook_settings
from waypost_broker.secrets.keyring import Keyring
from waypost_broker.store.rows import Event, TaskRow, WebhookRow
from waypost_broker.store.store import Store
from waypost_broker.tasks.machine import TERMINAL, Step
from waypost_broker.webhooks.credentials import Credentials, opened, seal
from waypost_broker.webhooks.destinations import Destinations

_SCHEME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]*")
_HEADER_VALUE = re.compile(r"(?! )[ -~]*(?<! )")

NOTICE = 100
"""The format of a webhook that posts one entry of the approvals inbox. Its id starts with that entry's."""

_settings_of = attrgetter("url", "auth_scheme", "format")


class Draft(NamedTuple):
    row: WebhookRow
    """It has no task yet."""
    credentials: Credentials


async def admit(given: pb.Webhook, call: Call, settings: Webhooks) -> Draft:
    """No refusal quotes a value."""
    settings = await webhook_settings(call.store, call.caller.tenant, settings)
    if not checks.text(given.webhook_id, "webhook.webhook_id", 255).isprintable() or "/" in given.webhook_id:
        raise checks.invalid("webhook.webhook_id", "must be printable, with no '/'")
    url = checks.text(checks.required(given.url, "webhook.url"), "webhook.url", 2048)
    if not _SCHEME.fullmatch(checks.text(given.auth_scheme, "webhook.auth_scheme", 64)):
        raise checks.invalid("webhook.auth_scheme", "must be one word, such as Bearer")
    if given.auth_credentials and not given.auth_scheme:
        raise checks.invalid("webhook.auth_scheme", "is required with `auth_credentials`")
    row = WebhookRow(
        tenant="",
        task_id="",
        webhook_id=given.webhook_id,
        revision=0,
        state="active",
        url=url,
        receiver=Destinations.of(settings).admit(url, "webhook.url"),
        auth_scheme=given.auth_scheme,
        format=checks.within(given.format, "webhook.format", pb.WEBHOOK_FORMAT_A2A_LEGACY),
        credential_id=call.caller.credential_id,
    )
    token = header_value(given.token, "webhook.token")
    return Draft(row, Credentials(token, header_value(given.auth_credentials, "webhook.auth_credentials")))


def notice_webhook(url: str, field: str, settings: Webhooks) -> WebhookRow:
    """`approvals.notify_token` is not stored: the node that posts adds it."""
    return WebhookRow(
        *("", "", "", 0, "active"),
        url=checks.text(url, field, 2048),
        receiver=Destinations.of(settings).admit(url, field),
        auth_scheme="Bearer",
        format=NOTICE,
    )


def add_notice(step: Step, draft: WebhookRow, webhook_id: str) -> None:
    """It is posted once the step's latest event is stored."""
    task = step.task
    webhook = replace(
        draft,
        tenant=task.tenant,
        task_id=task.task_id,
        webhook_id=webhook_id,
        revision=1,
        created_by=BROKER,
        created_at=step.now,
        next_event=task.last_event,
        ready_at=step.now,
    )
    _record(step, webhook, "webhook-created", receiver=webhook.receiver)


async def add(keyring: Keyring, step: Step, draft: Draft, old: WebhookRow | None = None) -> WebhookRow:
    """The webhook gets the step's own events, and whatever the one that it replaces had yet to post."""
    task = step.before
    first = task.last_event if task.state in TERMINAL else task.last_event + 1
    webhook = replace(
        draft.row,
        tenant=task.tenant,
        task_id=task.task_id,
        webhook_id=draft.row.webhook_id or f"hook_{secrets.token_hex(8)}",
        revision=old.revision + 1 if old else 1,
        # A post that is under way must end before another node starts the next.
        node=old.node if old else "",
        created_by=step.actor,
        created_at=step.now,
        next_event=min(first, old.next_event) if old and old.state != "deleted" else first,
        ready_at=step.now,
    )
    await seal(keyring, step.change, webhook, draft.credentials)
    _record(step, webhook, "webhook-created", receiver=webhook.receiver)
    return webhook


async def put(
    store: Store,
    keyring: Keyring,
    step: Step,
    draft: Draft,
    settings: Webhooks,
    *,
    unless_known: bool = False,
) -> WebhookRow:
    """`add`, for a stored task. With `unless_known`, a draft with no id replaces one that is just like it."""
    task, row = step.task, draft.row
    known = [other for other in await of_task(store, task) if other.format != NOTICE]
    if unless_known and not row.webhook_id:
        for other in known:
            is_alike = other.created_by == step.actor and _settings_of(other) == _settings_of(row)
            if is_alike and opened(keyring, other) == draft.credentials:
                row = replace(row, webhook_id=other.webhook_id)
    if len(known) >= settings.per_task and all(other.webhook_id != row.webhook_id for other in known):
        message = f"A task has at most {settings.per_task} webhooks. Delete or replace one."
        raise TooLarge(message, limit="webhooks.per_task", maximum=settings.per_task)
    old = await store.get(WebhookRow, task.tenant, task.task_id, row.webhook_id) if row.webhook_id else None
    if old and old.format == NOTICE:
        raise checks.invalid("webhook.webhook_id", "is taken by the broker")
    return await add(keyring, step, draft._replace(row=row), old)


def delete(step: Step, old: WebhookRow) -> None:
    gone = WebhookRow(old.tenant, old.task_id, old.webhook_id, old.revision + 1, "deleted", old.node)
    _record(step, gone, "webhook-deleted")


async def of_task(store: Store, task: TaskRow, after: str = "") -> list[WebhookRow]:
    return await store.rows(
        WebhookRow, "task_webhooks", tenant=task.tenant, task_id=task.task_id, after=after
    )


def _record(step: Step, webhook: WebhookRow, kind: str, **detail: str) -> None:
    """The log gets no more of a URL than its host and port: the rest may be a secret too."""
    task = step.task
    task.webhook_changes += 1
    facts = payloads.encode({"webhook_id": webhook.webhook_id, **detail}).decode()
    subject = f"task-webhooks/{task.task_id}"
    step.change.rows.append(webhook)
    step.change.events.append(
        Event(task.tenant, subject, task.webhook_changes, kind, step.actor, step.now, detail=facts)
    )


def header_value(value: str, field: str) -> str:
    if not _HEADER_VALUE.fullmatch(checks.text(value, field, 4096)):
        raise checks.invalid(
            field, "goes in a header, so it takes printable ASCII with no space at either end"
        )
    return value
