"""Large parts leave their messages on their own, and reach every kind of reader as content."""

import base64
import json

import pytest
from a2a.types import a2a_pb2 as a2a

import waypost
from tests.a2a.support import each_binding, message, text
from tests.artifacts.support import MIB, Depot, noise, prose, reason, sha256
from tests.flows.support import node
from tests.outbound.support import attach, one_store
from tests.tasks.endpoint import Endpoint
from tests.tasks.support import collect, until
from tests.webhooks.support import Receiver, settings
from waypost import Part, errors


async def repeat(task):
    parts = (task.answer or task.messages[0]).parts
    await task.artifact("copy", list(parts))
    return waypost.Message(parts=parts)


@pytest.mark.parametrize("size", [50_000, 3 * MIB // 2])
async def test_large_parts_reach_sdk_users_whole_in_messages_of_kilobytes(depot, size):
    parts = (
        Part(text=prose(size), metadata={"page": 1}),
        Part(raw=noise(size), filename="scan.png", media_type="image/png"),
        Part(data={"rows": [2**70, prose(size)]}),
        Part(text="small"),
    )
    agent, (_, client) = await depot.hire(repeat), await depot.member()
    started = await client.submit_task(agent, {}, message=list(parts))
    task = await client.wait_task(started.task_id)
    assert (task.messages[0].parts, task.artifacts[0].parts, task.status_message.parts) == (parts,) * 3
    assert (await collect(client.watch_task(task.task_id)))[-1].message.parts == parts
    shown = await depot.http().get(f"/v1/tasks/{task.task_id}")
    assert len(shown.content) < 8000
    assert shown.json()["artifacts"][0]["parts"][1]["stored"]["sha256"] == sha256(parts[1].raw)
    assert len(depot.kept(parts[1].raw)) == 1


async def test_many_middling_parts_move_too_even_if_they_are_equal(depot):
    sent = [prose(20_000)] * 30
    task = await depot.admin.submit_task(await depot.agent(), message=sent)
    assert len((await depot.http().get(f"/v1/tasks/{task.task_id}")).content) < 50_000
    first, *_ = await collect(depot.admin.list_artifacts(task_id=task.task_id))
    assert (await depot.admin.get_task(task.task_id)).messages[0].text == "".join(sent)
    assert await depot.admin.read_artifact(first.artifact_id) == sent[0].encode()


@one_store
async def test_a_path_goes_as_a_file_that_the_agent_downloads(depot, tmp_path):
    (path := tmp_path / "scan.pdf").write_bytes(content := noise())

    async def digest(task):
        [part] = task.messages[0].parts
        return [
            part.filename,
            part.media_type,
            sha256(await task.client.read_artifact(part.stored.artifact_id)),
        ]

    agent = await depot.hire(digest, input_modes=["application/pdf"])
    task = await depot.ended(await depot.admin.submit_task(agent, message=path))
    assert task.output == ["scan.pdf", "application/pdf", sha256(content)]
    with pytest.raises(errors.UnsupportedMediaType):
        await depot.admin.submit_task(agent, message=prose(2 * MIB))


@one_store
@pytest.mark.parametrize("size", [50_000, 2 * MIB])
async def test_a_secret_in_a_large_part_is_refused_and_never_stored(depot, size):
    secret = f"{prose(size)} postgres://ada:hunter2@db/x"
    with pytest.raises(errors.SecretDetected):
        await depot.admin.submit_task(await depot.agent(), message=secret)
    assert not depot.kept(secret.encode())


@one_store
@pytest.mark.parametrize("size", [50_000, 2 * MIB])
async def test_a_repeated_submission_with_a_large_part_is_one_task(depot, size):
    (_, client), agent, sent = await depot.member(), await depot.agent(), prose(size)
    first, again = [await client.submit_task(agent, message=sent, idempotency_key="k") for _ in range(2)]
    assert (first.task_id, len(await collect(client.list_artifacts()))) == (again.task_id, 1)


@one_store
async def test_schemas_and_flows_still_see_a_large_message(depot):
    agent = await depot.hire(supported_schemas=[await depot.schema(["note"], note={"type": "string"})])
    data = {"note": prose(200_000)}
    assert (await depot.ended(await depot.admin.submit_task(agent, message=data))).output == data
    with pytest.raises(errors.SchemaViolation):
        await depot.admin.submit_task(agent, message={"other": data["note"]})
    flow = await depot.flow([node("n", agent, input_mapping={"note": "$.context.text"})])
    assert (await depot.ended(await depot.admin.submit_task(flow, message=data["note"]))).output == data
    with pytest.raises(errors.InvalidRequest, match="cannot read a stored part"):
        await depot.admin.submit_task(flow, message=prose(2 * MIB))


@one_store
@each_binding
async def test_an_a2a_client_gets_content_or_a_url_that_works(depot, binding):
    caller = await depot.dial(await depot.hire(repeat), binding)
    words, small, large = prose(100_000), noise(100_000), noise(2 * MIB)
    sent = message("", parts=[a2a.Part(text=words), a2a.Part(raw=small), a2a.Part(raw=large, filename="big")])
    updates = await collect(caller.stream(sent))
    [streamed] = [update.artifact_update.artifact for update in updates if update.HasField("artifact_update")]
    for artifact in (streamed, (await caller.get(updates[0].task.id)).artifacts[0]):
        assert (text(artifact), artifact.parts[1].raw, artifact.parts[2].filename) == (words, small, "big")
        assert (await depot.fetch(artifact.parts[2].url)).content == large


@one_store
async def test_a_ticket_opens_one_artifact_until_its_credential_is_revoked(depot):
    token = await depot.admin.create_token("agent-token", await depot.agent())
    caller = await depot.dial(await depot.agent(), token=token.token)
    task = await caller.start(message("", parts=[a2a.Part(raw=noise(MIB + 1)) for _ in range(2)]))
    (first, ticket), (second, _) = (part.url.split("?") for part in task.history[0].parts)
    assert (await depot.fetch(f"{first}?{ticket}")).status_code == 200
    for url in (
        first,
        f"{second}?{ticket}",
        f"{first}?{ticket[:-9]}",
        f"{first.removesuffix('/content')}?{ticket}",
    ):
        assert reason(await depot.fetch(url)) == "UNAUTHENTICATED"
    await depot.admin.revoke_credential(token.credential.credential_id)
    assert reason(await depot.fetch(f"{first}?{ticket}")) == "CREDENTIAL_REVOKED"


@one_store
async def test_remote_agents_get_content_or_a_url_that_works(depot):
    words, small, large = prose(100_000), noise(100_000), noise(5 * MIB)
    remote, server = await attach(depot)
    task = await depot.ended(await depot.admin.submit_task(server, message=[words, small, large]))
    given = remote.turns[0].message.parts
    assert (given[0].text, given[1].raw, (await depot.fetch(given[2].url)).content) == (words, small, large)
    assert (task.artifacts[0].text, task.artifacts[0].parts[1].raw) == (words, small)

    async with Endpoint() as endpoint:
        agent = await depot.agent(endpoint=endpoint.url)
        await depot.ended(await depot.admin.submit_task(agent, message=[words, small, large]))
    body = json.loads(endpoint.requests[0].body)
    assert (body["text"], base64.b64decode(body["parts"][1]["raw"])) == (words, small)
    assert (await depot.fetch(body["parts"][2]["url"])).content == large


@one_store
async def test_a2a_webhooks_get_content_and_tickets_and_parts_expire(new_broker):
    config = settings() | {"artifacts": {"ticket_seconds": 0.001, "part_ttl_seconds": 3600}}
    async with Depot(new_broker(config=config)) as depot, Receiver() as receiver:
        words, webhook = prose(100_000), waypost.Webhook(receiver.url, format="a2a")
        task = await depot.admin.submit_task(
            await depot.hire(repeat), message=[words, noise(2 * MIB)], webhook=webhook
        )

        def posted():
            bodies = (json.loads(request.body) for request in receiver.requests)
            return [
                body["artifactUpdate"]["artifact"]["parts"] for body in bodies if "artifactUpdate" in body
            ]

        await until(posted)
        assert posted()[0][0]["text"] == words
        assert reason(await depot.fetch(posted()[0][1]["url"])) == "CREDENTIAL_EXPIRED"
        parts = await collect(depot.admin.list_artifacts(task_id=task.task_id))
        assert {round((part.expires_at - part.created_at).total_seconds() / 600) for part in parts} == {6}
