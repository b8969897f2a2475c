"""What a task's token and a ticket reach, and for how long."""

import pytest

from tests.artifacts.support import MIB, noise, reads, reason
from tests.identity.support import held
from tests.outbound.support import one_store
from tests.tasks.support import done
from tests.tenants.support import Tenancy
from waypost import errors


async def test_a_tasks_token_reaches_only_what_its_task_was_handed_or_made(depot):
    agent, own = await depot.member()
    given, for_another, private = [
        await client.upload_artifact(noise(), readers=agent) for client in (depot.admin, depot.admin, own)
    ]
    (worker, delivery), (_, other_delivery) = [
        await held(depot, agent=agent, message=artifact) for artifact in (given, for_another)
    ]
    mine, other = (depot.client(token=each.task_token) for each in (delivery, other_delivery))
    scratch = await mine.upload_artifact(noise(MIB + 1))

    async def answer(task):
        return (await task.client.upload_artifact(await task.client.read_artifact(task.input))).artifact_id

    child = await mine.submit_task(await depot.hire(answer), given.artifact_id)
    result = await depot.admin.get_artifact((await mine.wait_task(child.task_id)).output)

    async def visible(client):
        return {each for each in (given, for_another, private, scratch, result) if await reads(client, each)}

    assert (await visible(mine), await visible(other)) == ({given, scratch, result}, {for_another})
    with pytest.raises(errors.NotFound):
        await mine.submit_task(agent, message=private)
    with pytest.raises(errors.PermissionDenied):
        await mine.delete_artifact(given.artifact_id)
    await mine.delete_artifact(scratch.artifact_id)

    await worker.report(delivery, complete=done())
    for call in (mine.read_artifact(given.artifact_id), mine.upload_artifact(noise(MIB + 1))):
        with pytest.raises(errors.CredentialRevoked):
            await call


@one_store
async def test_a_ticket_stops_while_its_agent_is_frozen_or_its_tenant_suspended(depot):
    async with Tenancy(depot.broker) as tenancy:
        agent, content = await tenancy.agent(), noise(MIB + 1)
        task = await tenancy.admin.submit_task(agent, message=content)
        shown = await tenancy.http(agent, token=await tenancy.token(agent)).get(f"/tasks/{task.task_id}")
        url = shown.json()["history"][0]["parts"][0]["url"]
        await tenancy.admin.freeze(agent)
        assert reason(await depot.fetch(url)) == "FROZEN"
        await tenancy.admin.thaw(agent)
        await tenancy.update(suspended=True)
        assert reason(await depot.fetch(url)) == "TENANT_SUSPENDED"
        await tenancy.update(suspended=False)
        assert (await depot.fetch(url)).content == content
