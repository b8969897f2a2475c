"""Takes one webhook's turn: claims it, posts its next events in order, and lets it go."""

from typing import Any

from msgspec.structs import replace

from waypost.errors import CredentialRevoked, Unavailable
from waypost_broker import clock, metrics
from waypost_broker.config import Webhooks
from waypost_broker.gate.tenancy import webhook_settings
from waypost_broker.gate.terms import check_not_withdrawn
from waypost_broker.hub import read_page
from waypost_broker.logs import log
from waypost_broker.store.change import Change
from waypost_broker.store.rows import Event, WebhookRow
from waypost_broker.store.store import Store
from waypost_broker.tasks import machine
from waypost_broker.webhooks.changes import NOTICE
from waypost_broker.webhooks.formats import Formats, creator
from waypost_broker.webhooks.sender import Failure, Sender

_EVENTS_IN_A_TURN = 32
_REVOKED = Failure("The credential that the webhook was created with has been revoked.", permanent=True)


class Courier:
    """A commit comes before every post, so the turn ends there if the webhook was deleted or taken over."""

    def __init__(
        self, store: Store, formats: Formats, senders: dict[Webhooks, Sender], settings: Webhooks
    ) -> None:
        self._store = store
        self._formats = formats
        self._senders = senders
        self._settings = settings

    async def take_turn(self, webhook: WebhookRow) -> WebhookRow:
        """The webhook as it was left. Raises Conflict if something else changed it."""
        subject, after = machine.subject(webhook.task_id), webhook.next_event - 1
        limit = 1 if webhook.format == NOTICE else _EVENTS_IN_A_TURN
        events = await read_page(self._store, webhook.tenant, subject, after, limit)
        webhook = await self._save(webhook, node=self._store.node)
        for event in events:
            webhook = await self._deliver(webhook, event, ends_turn=event is events[-1])
            if not webhook.node:
                break
        return webhook

    async def _deliver(self, webhook: WebhookRow, event: Event, *, ends_turn: bool) -> WebhookRow:
        try:
            bodies = await self._formats.bodies(webhook, event)
        except Unavailable:
            raise
        except Exception:
            log.exception("webhook_event_unwritable", task_id=webhook.task_id, number=event.number)
            return await self._fail(webhook, Failure("The event could not be put in the webhook's format."))
        for body in bodies[webhook.next_post :]:
            if await self._is_revoked(webhook):
                return await self._fail(webhook, _REVOKED)
            terms = await webhook_settings(self._store, webhook.tenant, self._settings)
            failure = await self._senders[terms].post(webhook, body)
            metrics.WEBHOOK_POSTS.labels("failed" if failure else "accepted").inc()
            if failure:
                return await self._fail(webhook, failure)
            webhook = replace(webhook, next_post=webhook.next_post + 1, failures=0, last_error="")
            if webhook.next_post < len(bodies):
                webhook = await self._save(webhook)
        return await self._save(
            webhook,
            next_event=event.number + 1,
            next_post=0,
            state="finished" if event.kind in machine.TERMINAL or webhook.format == NOTICE else "active",
            node="" if ends_turn else webhook.node,
            ready_at=clock.now(),
        )

    async def _is_revoked(self, webhook: WebhookRow) -> bool:
        try:
            await check_not_withdrawn(self._store, creator(webhook))
        except CredentialRevoked:
            return True
        return False

    async def _fail(self, webhook: WebhookRow, failure: Failure) -> WebhookRow:
        settings, failures = self._settings, webhook.failures + 1
        gives_up = failure.permanent or failures >= settings.max_attempts
        delay = clock.backoff(failures, settings.retry_delay_seconds, settings.max_retry_delay_seconds)
        webhook = await self._save(
            webhook,
            state="given-up" if gives_up else "active",
            node="",
            ready_at=clock.now() + delay,
            failures=failures,
            last_error=failure.cause,
        )
        if gives_up:
            metrics.WEBHOOKS_GIVEN_UP.inc()
            log.warning(
                "webhook_given_up",
                task_id=webhook.task_id,
                webhook_id=webhook.webhook_id,
                receiver=webhook.receiver,
                failures=failures,
                cause=failure.cause,
            )
        return webhook

    async def _save(self, webhook: WebhookRow, **changes: Any) -> WebhookRow:
        webhook = replace(webhook, revision=webhook.revision + 1, **changes)
        await self._store.commit(Change([webhook]))
        return webhook
