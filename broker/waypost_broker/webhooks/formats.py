"""The bodies that a task's event becomes, in each of the formats."""

from waypost.v1 import tasks_pb2
from waypost.v1 import webhooks_pb2 as pb
from waypost_broker import payloads, protojson
from waypost_broker.approvals import entries
from waypost_broker.artifacts.inlining import Inliner
from waypost_broker.gate.call import ADMIN, BROKER, Call, Caller, arrive
from waypost_broker.lazy import load
from waypost_broker.store.rows import ApprovalRow, Event, TaskRow, WebhookRow
from waypost_broker.store.store import Store
from waypost_broker.tasks import views
from waypost_broker.tasks.reads import TaskReads
from waypost_broker.webhooks import changes

_UNKNOWN_TO_A2A = ("checkpoint", "custom", "node")


def content_type(webhook: WebhookRow) -> str:
    return "application/a2a+json" if webhook.format == pb.WEBHOOK_FORMAT_A2A else "application/json"


def creator(webhook: WebhookRow) -> Caller:
    return Caller(webhook.tenant, webhook.created_by, frozenset(), webhook.credential_id)


class Formats:
    def __init__(self, store: Store, reads: TaskReads, inliner: Inliner) -> None:
        self._store = store
        self._reads = reads
        self._inliner = inliner

    async def bodies(self, webhook: WebhookRow, event: Event) -> list[bytes]:
        """One for each post. An event that A2A has no word for makes none."""
        match webhook.format:
            case pb.WEBHOOK_FORMAT_A2A:
                return await self._updates(webhook, event)
            case pb.WEBHOOK_FORMAT_A2A_LEGACY:
                return [] if event.kind in _UNKNOWN_TO_A2A else [await self._whole_task(webhook, event)]
            case changes.NOTICE:
                entry = await self._store.get(ApprovalRow, webhook.tenant, webhook.webhook_id.split(".")[0])
                assert entry
                return [protojson.encode(entries.without_content(entry))]
        return [protojson.encode(views.task_event(event))]

    async def _updates(self, webhook: WebhookRow, event: Event) -> list[bytes]:
        await load("a2a.tasks")
        await load("a2a.json_form")
        from waypost_broker.a2a import json_form
        from waypost_broker.a2a.tasks import TaskWriter

        task = await self._store.cached(TaskRow, webhook.tenant, webhook.task_id)
        assert task
        await self._inliner.fill(news := views.task_event(event), creator(webhook), webhook.task_id)
        updates = TaskWriter(packed=True, extended=False).updates(news, task.conversation_id)
        return [payloads.encode(json_form.plain(update)) for update in updates]

    async def _whole_task(self, webhook: WebhookRow, event: Event) -> bytes:
        await load("a2a.tasks")
        await load("a2a.legacy")
        from a2a.types.a2a_pb2 import Task

        from waypost_broker.a2a.legacy import plain_task
        from waypost_broker.a2a.tasks import TaskWriter

        call = Call(self._store, Caller(webhook.tenant, BROKER, ADMIN), arrive("webhook"))
        request = tasks_pb2.GetTaskRequest(task_id=webhook.task_id, as_of_event=event.number)
        task = Task()
        whole = await self._reads.get_task(call, request)
        await self._inliner.fill(whole, creator(webhook), webhook.task_id)
        TaskWriter(packed=True, extended=False).task(whole, task)
        return payloads.encode(plain_task(task))
