"""What the end of a creator's credentials does to its webhooks."""

from tests.tasks.support import Stage, until
from tests.webhooks.support import ended, numbers, queued, settings, webhook_when
from waypost import errors


async def started(stage, token, receiver):
    """The id of a task whose first event has been posted."""
    task_id = await queued(stage, stage.client(token=token.token), webhook=receiver.url)
    await webhook_when(stage, task_id, next_event=2)
    return task_id


async def test_revoking_its_credential_stops_the_posts_until_the_creator_asks_again(stage, receiver):
    caller = await stage.agent()
    renewed = await stage.client_of(caller)
    leaked = await stage.admin.create_token("agent-token", caller)
    task_id = await started(stage, leaked, receiver)
    await stage.admin.revoke_credential(leaked.credential.credential_id)
    await renewed.cancel_task(task_id)
    webhook = await webhook_when(stage, task_id, state="given-up")
    assert (numbers(receiver), "revoked" in webhook.last_error) == ([1], True)

    await renewed.create_webhook(task_id, webhook)
    await webhook_when(stage, task_id, state="finished")
    assert numbers(receiver) == [1, 2]


async def test_neither_expiry_nor_revoking_another_credential_stops_them(stage, receiver):
    caller = await stage.agent()
    other = await stage.admin.create_token("agent-token", caller)
    brief = await stage.admin.create_token("agent-token", caller, ttl_seconds=2)
    task_id = await started(stage, brief, receiver)
    await stage.admin.revoke_credential(other.credential.credential_id)
    client = stage.client(token=brief.token)

    async def has_expired():
        try:
            await client.get_caller()
        except errors.CredentialExpired:
            return True

    await until(has_expired)
    await stage.admin.cancel_task(task_id)
    await webhook_when(stage, task_id, state="finished")


async def test_a_creator_with_no_credential_gets_posts_in_dev_mode(sqlite_broker, receiver):
    async with Stage(sqlite_broker(config=settings(), dev=True)) as stage:
        task_id = await ended(stage, client=stage.client(token=None), webhook=receiver.url)
        await webhook_when(stage, task_id, state="finished", created_by="user:dev")
