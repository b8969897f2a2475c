"""What a credential leaves behind: artifacts, tickets and webhooks."""

import asyncio
import json

import httpx

import waypost
from tests.artifacts.support import MIB, noise, reason
from tests.tasks.support import until
from tests.webhooks.support import Receiver, webhook_when


async def carries_artifacts_until_withdrawn(team, client, withdraw, tls=None):
    """The client streams an artifact both ways, and has a webhook that is posted a ticket for it."""
    stored = await client.upload_artifact(content := noise(MIB + 1))
    assert stored.owner == (await client.get_caller()).principal
    assert await client.read_artifact(stored.artifact_id) == content

    async def hand_back(task):
        await task.artifact("copy", list(task.messages[0].parts))
        await asyncio.Event().wait()

    agent, verify = await team.agent(), tls.for_http() if tls else False
    await team.serve(agent, hand_back, token=team.broker.admin_token, **tls._asdict() if tls else {})
    async with Receiver() as receiver, httpx.AsyncClient(verify=verify, trust_env=False) as http:
        task = await client.submit_task(
            agent, message=stored, webhook=waypost.Webhook(receiver.url, format="a2a")
        )
        await until(lambda: any(b"artifactUpdate" in post.body for post in receiver.requests))
        posts = len(receiver.requests)
        url = json.loads(receiver.requests[-1].body)["artifactUpdate"]["artifact"]["parts"][0]["url"]
        assert (await http.get(url)).content == content

        await withdraw()
        assert reason(await http.get(url)) == "CREDENTIAL_REVOKED"
        await team.admin.cancel_task(task.task_id)
        assert "revoked" in (await webhook_when(team, task.task_id, state="given-up")).last_error
        assert len(receiver.requests) == posts
