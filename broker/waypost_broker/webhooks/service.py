"""The RPCs that manage a task's webhooks."""

from waypost.errors import NotFound, PermissionDenied
from waypost.v1 import webhooks_pb2 as pb
from waypost_broker import checks, clock
from waypost_broker.config import Webhooks
from waypost_broker.gate.call import Call
from waypost_broker.secrets.keyring import Keyring
from waypost_broker.store.rows import TaskRow, WebhookRow
from waypost_broker.store.store import Store
from waypost_broker.tasks import views
from waypost_broker.tasks.ledger import Ledger
from waypost_broker.tasks.machine import Step
from waypost_broker.webhooks import changes
from waypost_broker.webhooks.credentials import opened

_STATES = {
    "active": pb.WEBHOOK_STATE_ACTIVE,
    "finished": pb.WEBHOOK_STATE_FINISHED,
    "given-up": pb.WEBHOOK_STATE_GIVEN_UP,
}


class WebhookService:
    def __init__(self, store: Store, ledger: Ledger, keyring: Keyring, settings: Webhooks) -> None:
        self._store = store
        self._ledger = ledger
        self._keyring = keyring
        self._settings = settings

    async def create_webhook(self, call: Call, request: pb.CreateWebhookRequest) -> pb.Webhook:
        async def decide(step: Step) -> pb.Webhook:
            _check_submitter(call, step.task)
            draft = await changes.admit(request.webhook, call, self._settings)
            return _view(await changes.put(self._store, self._keyring, step, draft, self._settings))

        return await self._ledger.advance(call, request.task_id, decide)

    async def finish_create_webhook(
        self, call: Call, request: pb.CreateWebhookRequest, created: pb.Webhook
    ) -> pb.Webhook:
        """The secrets join the reply only here, so the copy that is stored for a repeat has none."""
        created.token, created.auth_credentials = request.webhook.token, request.webhook.auth_credentials
        return created

    async def get_webhook(self, call: Call, request: pb.GetWebhookRequest) -> pb.Webhook:
        webhook = await self._find(await self._task(call, request.task_id), request.webhook_id)
        if webhook is None:
            raise NotFound(f"The task has no webhook {checks.quoted(request.webhook_id)}.")
        return self._shown(call, webhook)

    async def list_webhooks(self, call: Call, request: pb.ListWebhooksRequest) -> pb.ListWebhooksResponse:
        size, after = checks.page_size(request), checks.text(request.page_token, "page_token", 255)
        rows = await changes.of_task(self._store, await self._task(call, request.task_id), after)
        rows = [row for row in rows if row.format != changes.NOTICE]
        rows, token = checks.page(rows, size, lambda row: row.webhook_id, WebhookRow.weight)
        return pb.ListWebhooksResponse(
            webhooks=[self._shown(call, row) for row in rows],
            next_page_token=token,
        )

    async def delete_webhook(self, call: Call, request: pb.DeleteWebhookRequest) -> pb.DeleteWebhookResponse:
        async def decide(step: Step) -> pb.DeleteWebhookResponse:
            _check_submitter(call, step.task)
            if webhook := await self._find(step.task, request.webhook_id):
                changes.delete(step, webhook)
            return pb.DeleteWebhookResponse()

        return await self._ledger.advance(call, request.task_id, decide)

    def _shown(self, call: Call, webhook: WebhookRow) -> pb.Webhook:
        shown = _view(webhook)
        if webhook.created_by == call.caller.name:
            shown.token, shown.auth_credentials = opened(self._keyring, webhook)
        return shown

    async def _task(self, call: Call, task_id: str) -> TaskRow:
        found = await self._store.cached(TaskRow, call.caller.tenant, task_id)
        task = views.visible(call.caller, found, task_id)
        _check_submitter(call, task)
        return task

    async def _find(self, task: TaskRow, webhook_id: str) -> WebhookRow | None:
        checks.text(webhook_id, "webhook_id", 255)
        webhook = await self._store.get(WebhookRow, task.tenant, task.task_id, webhook_id)
        return (
            webhook if webhook and webhook.state != "deleted" and webhook.format != changes.NOTICE else None
        )


def _check_submitter(call: Call, task: TaskRow) -> None:
    if not views.is_submitter(call.caller, task):
        raise PermissionDenied("Only the task's submitter may see or change its webhooks.")


def _view(webhook: WebhookRow) -> pb.Webhook:
    retries = webhook.failures and webhook.state == "active"
    return pb.Webhook(
        webhook_id=webhook.webhook_id,
        task_id=webhook.task_id,
        url=webhook.url,
        auth_scheme=webhook.auth_scheme,
        format=pb.WebhookFormat.ValueType(webhook.format),
        state=_STATES[webhook.state],
        next_event=webhook.next_event,
        failures=webhook.failures,
        last_error=webhook.last_error,
        retry_at=clock.timestamp(webhook.ready_at if retries else 0),
        created_by=webhook.created_by,
        created_at=clock.timestamp(webhook.created_at),
    )
