"""The pages on giving agents work."""

import json
import re
import shlex

import httpx
import pytest

import waypost
from tests.docs.reader import follows
from tests.docs.servers import LOOPBACK_POSTS, endpoint, greet, serve_handler
from tests.examples.conftest import example  # noqa: F401
from tests.tasks.support import collect, until

ANY_OBJECT = {"type": "object"}


@follows("README.md")
async def test_the_readme(reader):
    # tests/walk enters these very commands.
    assert reader.text("waypost init") in (reader.page.path.parent / "docs/getting-started.md").read_text()
    admin = await reader.start()
    await reader.enter("waypost agents enrol greeter")
    await reader.in_background(reader.program("agent.run()"))
    assert (await admin.run_task("greeter", {"user_name": "Ada"})).output == {"greeting": "Hello, Ada!"}


@follows("docs/sdk.md")
async def test_the_sdk(reader):
    admin = await reader.start(dev=True)
    assert "Hello, Ada!" in await reader.enter(reader.program("asyncio.run"))

    await admin.register_schema(ANY_OBJECT, type="counter_v1")
    await reader.agent("tallier", lambda data: {"tally": data["count"]})
    ran = await reader.python("counter_v1")
    assert ran["printed"].splitlines() == ["1 submitted", "2 working", "3 completed"]
    assert (await admin.get_context(ran["created"].context_id)).data == {"count": 1, "tally": 1}

    accepted, returned = [
        (await admin.register_schema(ANY_OBJECT, type=name)).schema_id
        for name in ("greeting_context_v1", "greeting_v1")
    ]
    await start(reader, (await reader.python("accepts="))["agent"])
    greeter = await admin.get_agent("greeter")
    assert (list(greeter.supported_schemas), greeter.output_schema) == ([accepted], returned)

    admin = await reader.start(data_dir="empty")
    (await reader.python("def test_", pytest=pytest))["test_a_stranger_cannot_read"](reader.broker)
    assert len(await collect(admin.list_contexts())) == 1


async def start(reader, agent):
    @agent.handler
    async def echo(task):
        return task.input

    await reader.enter_async_context(agent)


@follows("docs/api.md")
async def test_the_api(reader):
    admin = await reader.start(dev=True)
    _, created = await reader.sh("/v1/schemas", 2)
    reader.stand_in("CONTEXT_ID", context_id := json.loads(created)["context_id"])
    await reader.sh("/v1/schemas")
    assert (await admin.get_context(context_id)).data == {"user_name": "Ada", "language": "ja"}

    async with httpx.AsyncClient(base_url=reader.broker.url) as http:
        stale = await http.patch(f"/v1/contexts/{context_id}", headers={"X-Context-Version": "1"}, json={})
    shown, refusal = reader.data("STALE_VERSION")["error"], stale.json()["error"]
    assert (refusal.keys(), refusal["reason"]) == (shown.keys(), shown["reason"])
    assert refusal["details"].keys() >= shown["details"].keys()

    await reader.agent("greeter", greet)
    reader.stand_in("TASK_ID", (await admin.run_task("greeter", {"user_name": "Ada"})).task_id)
    command, *shown = reader.text("curl -N").splitlines()
    first_event = ".*".join(map(re.escape, "\n".join(shown[:2]).split("...")))
    assert re.match(first_event, await reader.enter(command.removeprefix("$ ")))


@follows("docs/contexts.md")
async def test_contexts(reader):
    admin = await reader.start()
    await admin.register_schema(ANY_OBJECT, type="loan_v1")
    loan = await admin.get_context((await reader.python("loan_v1"))["loan"].context_id)
    assert (loan.version, loan.data, list(loan.writers)) == (
        3,
        {"amount": 25000, "checked": True},
        ["scorer"],
    )


@follows("docs/schemas.md")
async def test_schemas(reader):
    admin = await reader.start(dev=True)
    ticket = reader.text("max_length")
    assert (await admin.register_schema(ticket)).schema_id == "sch_ticket_001"
    assert not await admin.validate_data("ticket_v1", {"title": "Leak", "site": {"floor": 0}})
    wrong = await admin.validate_data("ticket_v1", {"severity": "low", "site": {"floor": -1}})
    assert {violation.field for violation in wrong} == {"title", "severity", "site.floor"}

    await admin.register_schema(reader.text("point_v1"))
    assert await admin.validate_data("point_v1", [1]) and not await admin.validate_data("point_v1", [1, 2])

    await admin.register_schema(ticket.replace("_v1", "_v2").replace("default:", "required: true, default:"))
    await start(reader, (await reader.python("fallback_schema"))["agent"])
    task = await admin.run_task("triage", {"title": "Leak"}, schema_id="ticket_v1")
    assert task.output == {"title": "Leak", "severity": "LOW"}


@follows("docs/discovery.md")
async def test_discovery(reader):
    admin = await reader.start(dev=True)
    await start(reader, (await reader.python("waypost.Skill"))["agent"])
    found, listed, _, _ = await reader.sh("skills search")
    assert "quality_check" in found
    assert [candidate["agent_type"] for candidate in json.loads(listed)["candidates"]] == ["inspector"]
    tasks = await collect(admin.list_tasks())
    assert [(task.agent_type, task.skill) for task in tasks] == [("inspector", "quality_check")] * 2
    assert reader.config("embedding_model").discovery.embedding_model.startswith("sentence-transformers/")


@follows("docs/artifacts.md")
async def test_artifacts(reader):
    admin = await reader.start(dev=True)
    (reader.folder / "scan.pdf").write_bytes(scan := b"%PDF-1.7 a scan")
    copy, key = reader.folder / "copy.pdf", waypost.generate_key()
    await admin.register_agent("reader", public_key=key.public_key)
    as_reader = await reader.enter_async_context(reader.broker.client(key=key))

    await reader.sh("artifacts upload")
    assert copy.read_bytes() == await as_reader.read_artifact(reader.variables["id"]) == scan
    await admin.cancel_task((await anext(admin.list_tasks())).task_id)

    copy.unlink()
    [uploaded] = map(json.loads, await reader.sh("-T scan.pdf", 1))
    reader.variables["id"] = uploaded["artifact_id"]
    await reader.sh("-T scan.pdf")
    assert (copy.read_bytes(), uploaded["media_type"]) == (scan, "application/pdf")

    reader.stand_in("/tmp/scan.pdf", fetched := reader.folder / "fetched.pdf")
    agent = reader.broker.agent("reader", key=key)
    await serve_handler(reader, "upload_artifact", agent)
    [task] = [task for task in await collect(admin.list_tasks()) if task.state != "canceled"]
    summary = (await admin.wait_task(task.task_id)).output["summary"]
    assert (fetched.read_bytes(), await admin.read_artifact(summary)) == (scan, b"...")

    shown = reader.data('"stored"')["stored"]
    long = await admin.submit_task("reader", message="x" * shown["size"])
    async with httpx.AsyncClient() as http:
        task = (await http.get(f"{reader.broker.url}/v1/tasks/{long.task_id}")).json()
    stored = task["messages"][0]["parts"][0]["stored"]
    assert (stored.keys(), stored["form"], stored["size"]) == (shown.keys(), shown["form"], shown["size"])

    s3 = reader.config("bucket", WAYPOST_ARTIFACTS__S3__SECRET_ACCESS_KEY="secret").artifacts.s3
    assert (s3.bucket, s3.secret_access_key) == ("waypost", "secret")


@follows("docs/webhooks.md")
async def test_webhooks(reader):
    admin = await reader.start(dev=True, config=LOOPBACK_POSTS)
    receiver = await endpoint(reader, "https://app.example.com")
    await reader.agent("greeter", greet)
    ran = await reader.python("waypost.Webhook", secret="shared")
    await until(lambda: len(receiver.requests) == 3)
    last = receiver.requests[-1]
    assert (json.loads(last.body)["state"], last.headers["authorization"]) == ("completed", "Bearer shared")

    await reader.python("verify_http", hook=ran["hook"], request=last, body=last.body)
    with pytest.raises(waypost.errors.InvalidSignature):
        await reader.python("verify_http", hook=ran["hook"], request=last, body=b"{}")

    reader.stand_in("TASK_ID", ran["task"].task_id)
    await reader.sh("webhooks create")
    await until(lambda: len(receiver.requests) == 5)
    assert len(await collect(admin.list_webhooks(ran["task"].task_id))) == 3

    webhooks = reader.config("allow_public").webhooks
    assert "10.0.0.0/8" in webhooks.allowed_private_hosts and not webhooks.allow_public


@pytest.mark.parametrize("example", ["typescript"], indirect=True)
@follows("docs/examples/README.md")
async def test_an_agent_in_another_language(reader, example):  # noqa: F811
    await reader.start()
    reader.stand_in("node typescript/build/main.js", "./counter")
    (program := reader.folder / "counter").write_text(
        f"#!/bin/sh\nexec {shlex.join(map(str, example.agent))}\n"
    )
    program.chmod(0o700)
    *_, created = await reader.sh("counter.pub", 6)
    reader.stand_in("CONTEXT_ID", context_id := re.search(r"note_\d+_\d+", created)[0])
    watched, _ = await reader.sh("counter.pub")
    assert "completed" in watched
    assert (await reader.admin.get_context(context_id)).data == {"text": "one two three", "words": 3}
