"""A tenant's quota of stored bytes."""

import asyncio

import pytest

from tests.artifacts.support import MIB, noise, prose, reason
from tests.outbound.support import one_store
from tests.tasks.support import until
from tests.tenants.support import Tenancy
from tests.tenants.test_quotas import refusal
from waypost import Quotas, errors


@pytest.fixture
async def tenancy(broker):
    async with Tenancy(broker) as entered:
        yield entered


async def test_uploads_at_once_never_pass_it_and_a_deletion_makes_room(tenancy):
    admin, content = tenancy.admin, noise(100)
    first = await admin.upload_artifact(content)
    await tenancy.update(quotas=Quotas(artifact_bytes=400))
    await tenancy.operator.upload_artifact(noise(1000))
    tries = await asyncio.gather(*(admin.upload_artifact(content) for _ in range(8)), return_exceptions=True)
    refused = [error.details for error in tries if isinstance(error, errors.QuotaExceeded)]
    assert [(details["limit"], details["maximum"]) for details in refused] == [("artifact_bytes", 400)] * 5
    usage = await admin.get_usage()
    assert (usage.artifact_bytes, usage.quotas.artifact_bytes) == (400, 400)

    await admin.delete_artifact(first.artifact_id)
    await refusal(admin.upload_artifact(noise(101)))
    await admin.upload_artifact(noise(100), ttl_seconds=0.001)

    async def has_expired():
        return (await admin.get_usage()).artifact_bytes == 300

    await until(has_expired)
    await tenancy.update(quotas=Quotas(artifact_bytes=0))
    await admin.upload_artifact(noise(1000))


@one_store
async def test_a_stream_is_refused_before_its_content_and_a_repeat_is_not(tenancy, depot):
    await tenancy.update(quotas=Quotas(artifact_bytes=2 * MIB))
    http, content = tenancy.http(token=tenancy.admin_token), noise(2 * MIB)
    replies = [
        await http.post("/v1/artifacts", content=content, headers={"Idempotency-Key": "k"}) for _ in "ab"
    ]
    again = await tenancy.admin.upload_artifact(content, idempotency_key="k")
    assert {reply.json()["artifact_id"] for reply in replies} == {again.artifact_id}

    reader, _ = await depot.begin_upload(100, b"", tenancy.admin_token)
    assert b"QUOTA_EXCEEDED" in await reader.readuntil(b"}")

    async def of_unknown_length():
        yield b"more"

    assert reason(await http.post("/v1/artifacts", content=of_unknown_length())) == "QUOTA_EXCEEDED"
    before = tenancy.metric("waypost_quota_refusals_total", quota="artifact_bytes")
    await refusal(tenancy.admin.upload_artifact(content))
    assert tenancy.metric("waypost_quota_refusals_total", quota="artifact_bytes") == before + 1


@one_store
async def test_a_new_tasks_large_parts_are_refused_and_work_that_was_let_in_ends(tenancy):
    async def tell(task):
        await task.artifact("story", story)

    agent, story = await tenancy.hire(tell), prose(50_000)
    await tenancy.update(quotas=Quotas(artifact_bytes=1000))
    await refusal(tenancy.admin.submit_task(agent, message=story))
    task = await tenancy.ended(await tenancy.admin.submit_task(agent, message="small"))
    assert (task.state, task.artifacts[0].text) == ("completed", story)
    assert (await tenancy.admin.get_usage()).artifact_bytes == len(story.encode())
