"""Creating, reading and deleting webhooks."""

import asyncio
import json
import sqlite3
from contextlib import closing

import httpx
import pytest

from tests.cli.support import QuickShell
from tests.tasks.support import Stage, collect
from tests.webhooks.support import ended, queued, settings, webhook_when
from waypost import Webhook, errors

# These brokers look up no name that is not listed.
URL = "https://hooks.invalid/in?key=url-secret"
SECRETS = {"token": "token-secret", "auth_scheme": "Bearer", "auth_credentials": "bearer-secret"}


async def test_a_webhook_is_created_replaced_and_deleted(stage):
    admin, task_id = stage.admin, await queued(stage)
    before = await admin.get_task(task_id)
    created = await admin.create_webhook(task_id, Webhook(URL, **SECRETS), idempotency_key=task_id)
    assert (created.state, created.next_event, created.token) == ("active", 2, "token-secret")
    assert await admin.create_webhook(task_id, Webhook(URL, **SECRETS), idempotency_key=task_id) == created
    assert await admin.get_webhook(task_id, created.webhook_id) == created
    replaced = await admin.create_webhook(task_id, Webhook(URL, webhook_id=created.webhook_id, format="a2a"))
    assert (replaced.format, replaced.token) == ("a2a", "")
    assert await collect(admin.list_webhooks(task_id)) == [replaced]
    for _ in range(2):
        await admin.delete_webhook(task_id, created.webhook_id)
    with pytest.raises(errors.NotFound):
        await admin.get_webhook(task_id, created.webhook_id)
    assert await collect(admin.list_webhooks(task_id)) == []
    assert await admin.get_task(task_id) == before
    assert (await admin.verify_log()).intact


async def test_only_the_submitter_and_administrators_see_webhooks(stage):
    agent = await stage.agent()
    submitter, stranger = [await stage.client_of(await stage.agent()) for _ in range(2)]
    task = await submitter.submit_task(agent, {}, webhook=Webhook(URL, webhook_id="mine", **SECRETS))
    for client, task_id, refusal in [
        (await stage.client_of(agent), task.task_id, errors.PermissionDenied),
        (stranger, task.task_id, errors.NotFound),
        (submitter, "task_none", errors.NotFound),
    ]:
        for call in (
            client.create_webhook(task_id, URL),
            client.get_webhook(task_id, "mine"),
            collect(client.list_webhooks(task_id)),
            client.delete_webhook(task_id, "mine"),
        ):
            with pytest.raises(refusal):
                await call
    own = await submitter.get_webhook(task.task_id, "mine")
    assert (own.token, own.auth_credentials) == ("token-secret", "bearer-secret")
    for seen in (
        await stage.admin.get_webhook(task.task_id, "mine"),
        await webhook_when(stage, task.task_id),
    ):
        assert (seen.token, seen.auth_credentials, seen.created_by) == ("", "", task.submitted_by)


async def test_racing_creations_keep_to_the_limit(stage):
    task_id = await queued(stage)
    creations = (stage.admin.create_webhook(task_id, URL) for _ in range(6))
    outcomes = await asyncio.gather(*creations, return_exceptions=True)
    refusals = [outcome.details for outcome in outcomes if isinstance(outcome, errors.TooLarge)]
    assert refusals == [{"limit": "webhooks.per_task", "maximum": 3}] * 3
    first, second, _ = await collect(stage.admin.list_webhooks(task_id))
    await stage.admin.create_webhook(task_id, first)
    await stage.admin.delete_webhook(task_id, second.webhook_id)
    await stage.admin.create_webhook(task_id, URL)


async def test_a_bad_value_is_refused_without_being_quoted(stage):
    agent, task_id = await stage.agent(), await queued(stage)
    for webhook in [
        Webhook(""),
        Webhook("ftp://hooks.invalid/secret"),
        Webhook("https://me:secret@hooks.invalid/"),
        Webhook(URL, webhook_id="a/b"),
        Webhook(URL, token="secret\r\nX-Task-ID: 1"),
        Webhook(URL, token="secret密"),
        Webhook(URL, token="secret "),
        Webhook(URL, token="secret" * 1000),
        Webhook(URL, auth_credentials="secret"),
        Webhook(URL, auth_scheme="Bearer secret"),
        Webhook(URL, auth_scheme="Bearer", auth_credentials="secret\n"),
    ]:
        for call in (
            stage.admin.create_webhook(task_id, webhook),
            stage.admin.submit_task(agent, {}, webhook=webhook),
        ):
            with pytest.raises((errors.InvalidRequest, errors.TooLarge)) as refusal:
                await call
            assert "secret" not in f"{refusal.value} {refusal.value.details}"
    assert await collect(stage.admin.list_tasks(agent_type=agent)) == []


async def test_rest_pages_through_webhooks(stage):
    headers = {"Authorization": f"Bearer {stage.broker.admin_token}"}
    path = f"/v1/tasks/{await queued(stage)}/webhooks"
    with httpx.Client(base_url=stage.broker.url, headers=headers, trust_env=False) as http:
        for name in ("b", "a 一"):
            body = {"webhook": {"webhook_id": name, "url": URL, "format": "a2a-legacy"}}
            assert http.post(path, json=body).json()["state"] == "active"
        first = http.get(path, params={"page_size": 1}).json()
        second = http.get(path, params={"page_token": first["next_page_token"]}).json()
        assert [hook["webhook_id"] for page in (first, second) for hook in page["webhooks"]] == ["a 一", "b"]
        assert [http.request(verb, f"{path}/a 一").status_code for verb in ("GET", "DELETE", "GET")] == [
            200,
            200,
            404,
        ]


async def test_the_command_line_and_the_blocking_client(sqlite_broker):
    broker = sqlite_broker(config=settings())
    async with Stage(broker) as stage:
        shell, task_id = QuickShell(broker), await queued(stage)
    options = ["--webhook-id", "cli", "--format", "a2a", "--webhook-token", "-"]
    assert "token-secret" not in shell("webhooks", "create", task_id, URL, *options, stdin="token-secret\n")
    assert json.loads(shell("webhooks", "get", task_id, "cli", "--json"))["token"] == "token-secret"
    assert URL in shell("webhooks", "list", task_id)
    with broker.blocking_client() as client:
        assert client.get_webhook(task_id, "cli").format == "a2a"
        shell("webhooks", "delete", task_id, "cli")
        assert list(client.list_webhooks(task_id)) == []


async def test_changes_are_attributed_and_secrets_are_stored_nowhere_else(sqlite_broker):
    broker = sqlite_broker(config=settings())
    async with Stage(broker) as stage:
        webhook = Webhook(URL, webhook_id="w", **SECRETS)
        task_id = await ended(stage, webhook=webhook)
        await stage.admin.create_webhook(task_id, webhook)
        author = (await webhook_when(stage, task_id, state="given-up")).created_by
        await stage.admin.delete_webhook(task_id, "w")
    broker.stop()
    with closing(sqlite3.connect(broker.data_dir / "waypost.db")) as database:
        changes = database.execute(
            "SELECT kind, actor FROM events WHERE kind LIKE 'webhook%' ORDER BY number"
        )
        assert list(changes) == [("webhook-created", author)] * 2 + [("webhook-deleted", author)]
        stored = {
            table: str(list(database.execute(f"SELECT * FROM {table}")))
            for table in ("events", "webhooks", "tasks", "receipts")
        }
    # A repeated creation is answered from its receipt, which therefore has the URL.
    stored["receipts"] = stored["receipts"].replace(URL, "")
    assert "-secret" not in f"{stored} {broker.log_path.read_text()}"
