"""Who may read a stored artifact, and how tasks and runs hand one on."""

import dataclasses
import json

import pytest

import waypost
from tests.artifacts.support import noise, prose, reads, reason
from tests.flows.support import edge, node
from tests.tasks.support import collect
from tests.tenants.support import Tenancy
from waypost import errors
from waypost.v1 import artifacts_pb2 as pb


async def test_only_the_uploader_named_readers_and_overseers_read(depot):
    (_, owner), (named, reader), (_, stranger) = [await depot.member() for _ in range(3)]
    _, auditor = await depot.person("auditor")
    stored = await owner.upload_artifact(content := noise(), readers=[named])
    own_copy = await stranger.upload_artifact(content)
    assert [await reads(client, stored) for client in (owner, reader, auditor, stranger)] == [True] * 3 + [
        False
    ]
    assert await collect(stranger.list_artifacts(sha256=stored.sha256)) == [own_copy]
    assert (await reader.get_artifact(stored.artifact_id)).readers == ()
    for change in (
        reader.delete_artifact(stored.artifact_id),
        reader.update_artifact(stored.artifact_id, readers="*"),
        auditor.upload_artifact(b"a"),
        auditor.delete_artifact(stored.artifact_id),
    ):
        with pytest.raises(errors.PermissionDenied):
            await change
    await owner.update_artifact(stored.artifact_id, readers="*")
    assert await reads(stranger, stored)
    await owner.update_artifact(stored.artifact_id, readers=[])
    assert not await reads(reader, stored)


async def test_tenants_learn_nothing_of_each_other(depot):
    ours = await depot.admin.upload_artifact(content := noise(), readers="*")
    async with Tenancy(depot.broker) as other:
        assert not await reads(other.admin, ours)
        with pytest.raises(errors.NotFound):
            await other.admin.submit_task(await other.agent(), [ours.artifact_id])
        theirs = await other.admin.upload_artifact(content)
        assert (await reads(depot.admin, theirs), len(depot.kept(content))) == (False, 2)
    await depot.admin.delete_artifact(ours.artifact_id)


async def test_a_list_is_paged_newest_first(depot):
    name, client = await depot.member()
    ids = [(await client.upload_artifact(noise())).artifact_id for _ in range(3)]
    first = await depot.stub().ListArtifacts(
        pb.ListArtifactsRequest(owner=name, page_size=2), metadata=depot.as_admin
    )
    rest = (
        await depot.http().get("/v1/artifacts", params={"owner": name, "page_token": first.next_page_token})
    ).json()
    assert [found.artifact_id for found in first.artifacts] + [
        found["artifact_id"] for found in rest["artifacts"]
    ] == ids[::-1]


@pytest.mark.parametrize("way", ["input", "part", "text", "long text", "context"])
async def test_a_task_hands_its_artifacts_to_its_agent_and_its_submitter(depot, way):
    (_, submitter), (_, stranger) = await depot.member(), await depot.member()
    stored = await submitter.upload_artifact(content := noise())

    async def reverse(task):
        read = await task.client.read_artifact(stored.artifact_id)
        return {"result": (await task.client.upload_artifact(read[::-1])).artifact_id}

    work = {
        "input": {"input": {"scan": stored.artifact_id}},
        "part": {"message": stored},
        "text": {"message": f"Read {stored.artifact_id}."},
        "long text": {"message": prose(50_000) + stored.artifact_id},
    }.get(way)
    if not work:
        context = await submitter.create_context(await depot.schema(), {"scan": stored.artifact_id})
        work = {"context_id": context.context_id}
    task = await depot.ended(await submitter.submit_task(await depot.hire(reverse), **work))
    result = await submitter.get_artifact(task.output["result"])
    assert await submitter.read_artifact(result.artifact_id) == content[::-1]
    assert not await reads(stranger, stored) and not await reads(stranger, result)
    assert {stored, result} <= set(await collect(submitter.list_artifacts(task_id=task.task_id)))


async def test_knowing_an_id_hands_nothing_over(depot):
    echo = await depot.hire()
    private = await (await depot.client_of(echo)).upload_artifact(noise())
    name, stranger = await depot.member()
    for work in ({"input": [private.artifact_id]}, {"message": private}, {"message": private.artifact_id}):
        with pytest.raises(errors.NotFound, match="no artifact"):
            await stranger.submit_task(echo, **work)
    escaped = json.dumps({"agent_type": echo, "input": private.artifact_id}).replace("artf", r"\u0061rtf")
    assert (
        reason(await depot.http(token=await depot.token(name)).post("/v1/tasks", content=escaped))
        == "NOT_FOUND"
    )

    context = await stranger.create_context(await depot.schema(), {"id": private.artifact_id})
    assert (await stranger.execute(echo, context.context_id)).output == {"id": private.artifact_id}
    halves = {"a": private.artifact_id[:9], "b": private.artifact_id[9:]}
    joining = await depot.flow([node("n", echo, input_mapping={"id": "$.context.a + $.context.b"})])
    assert (await depot.finished(await stranger.start_run(joining, halves))).result == {
        "id": private.artifact_id
    }
    assert not await reads(stranger, private)


async def test_an_agent_cannot_return_an_id_that_it_may_not_read(depot):
    private, (_, submitter) = await depot.admin.upload_artifact(noise()), await depot.member()
    task = await depot.ended(await submitter.submit_task(await depot.hire({"id": private.artifact_id}), {}))
    assert (task.state, "no artifact" in task.error.message) == ("failed", True)
    assert not await reads(submitter, private)


async def test_an_id_that_another_wrote_into_a_context_is_not_handed_over(depot):
    (_, owner), (name, writer) = await depot.member(), await depot.member()
    meant, private = await owner.upload_artifact(noise()), await owner.upload_artifact(noise())
    context_id = (await owner.create_context(await depot.schema(), {}, writers=[name])).context_id
    await writer.update(context_id, lambda data: data | {"private": private.artifact_id})
    await owner.update(context_id, lambda data: data | {"meant": meant.artifact_id})
    await owner.update(context_id, lambda data: data | {"other": 1})
    await owner.submit_task(name, context_id=context_id)
    assert (await reads(writer, meant), await reads(writer, private)) == (True, False)


async def test_a_run_hands_each_node_what_its_input_names(depot):
    _, starter = await depot.member()
    scan, unused = await starter.upload_artifact(b"scan"), await starter.upload_artifact(b"unused")

    async def extend(task):
        content = b"".join([await task.client.read_artifact(found) for found in task.input.values()])
        return {"file": (await task.client.upload_artifact(content + b"+")).artifact_id}

    first, second = await depot.hire(extend), await depot.hire(extend)
    terms = await depot.admin.upload_artifact(b" terms")
    flow = await depot.flow(
        [
            node("a", first, input_mapping={"file": "$.context.scan"}),
            node("b", second, input_mapping={"file": "$.a.output.file", "terms": terms.artifact_id}),
        ],
        [edge("a", "b")],
    )
    await depot.admin.update_artifact(terms.artifact_id, readers=flow)
    run = await depot.finished(
        await starter.start_run(flow, {"scan": scan.artifact_id, "unused": unused.artifact_id})
    )
    assert await starter.read_artifact(run.result["file"]) == b"scan+ terms+"
    assert not await reads(await depot.client_of(first), unused)
    assert not await reads(await depot.client_of(second), scan)


async def test_an_approver_reads_what_they_are_asked_about_and_nothing_else(depot):
    (_, submitter), approver = await depot.member(), await depot.approver()
    asked, other = await submitter.upload_artifact(b"invoice"), await submitter.upload_artifact(b"other")
    agent, text = await depot.agent(), prose(50_000)
    await submitter.submit_task(agent, message=other)
    task = await submitter.submit_task(agent, message=[text, asked], approval=waypost.ApprovalPolicy())
    assert (await approver.get_approval(task.approval_id)).message.text == text
    assert await approver.read_artifact(asked.artifact_id) == b"invoice"
    with pytest.raises(errors.NotFound):
        await approver.read_artifact(other.artifact_id)


async def test_a_call_to_a_tool_may_name_only_what_its_caller_reads(desk):
    await desk.policy()
    owner, stranger = await desk.caller(), await desk.caller()
    arguments = {"order_id": (await owner.upload_artifact(noise())).artifact_id}
    with pytest.raises(errors.NotFound, match="no artifact"):
        await stranger.call_tool(desk.refund, arguments)
    assert (await owner.call_tool(desk.refund, arguments)).output == arguments | {"paid": 300}


async def test_a_tasks_parts_are_not_their_senders_to_delete(depot):
    _, submitter = await depot.member()
    task = await submitter.submit_task(await depot.agent(), message=[prose(50_000), noise(2**21)])
    parts = await collect(submitter.list_artifacts(task_id=task.task_id))
    assert [(part.is_part, part.expires_at) for part in parts] == [(True, None)] * 2
    for part in parts:
        with pytest.raises(errors.PermissionDenied, match=task.task_id):
            await submitter.delete_artifact(part.artifact_id)
        await depot.admin.delete_artifact(part.artifact_id)
    [message] = (await submitter.get_task(task.task_id)).messages
    assert dataclasses.astuple(message.parts[0].stored)[1:3] == ("text", parts[0].size)
    with pytest.raises(errors.NotFound, match="was not loaded"):
        _ = message.text
