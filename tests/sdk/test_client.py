import asyncio
import inspect
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

import waypost
from tests.tasks.support import collect
from waypost import errors


def increment(data):
    data["count"] += 1


async def test_a_context_goes_through_its_life(admin):
    context_id = await admin.generate_context_id("notes")
    with pytest.raises(errors.TooEarly):
        await admin.get_context(context_id)
    created = await admin.create_context("note_v1", {"count": 0}, context_id=context_id, readers="bob")
    assert abs((datetime.now(UTC) - created.created_at).total_seconds()) < 3600
    await admin.replace_context(context_id, {"count": 1, "text": "a"}, version=1)
    await admin.patch_context(context_id, {"text": None}, version=2)
    with pytest.raises(errors.StaleVersion) as stale:
        await admin.replace_context(context_id, {"count": 9}, version=1)
    assert stale.value.current_version == 3
    assert stale.value.trace_id
    context = await admin.get_context(context_id)
    assert (context.version, context.data, context.readers, context.expires_at) == (
        3,
        {"count": 1},
        ("bob",),
        None,
    )
    assert [v.version for v in await collect(admin.list_context_versions(context_id, after=1))] == [2, 3]
    changed = await admin.update_context_settings(context_id, readers=[], metadata={"a": 1}, ttl_seconds=60)
    assert (changed.readers, changed.metadata, bool(changed.expires_at)) == ((), {"a": 1}, True)
    await admin.delete_context(context_id)
    with pytest.raises(errors.NotFound):
        await admin.get_context(context_id)


async def test_json_comes_back_exactly(admin):
    data = {"big": 2**70 + 1, "int": 2, "float": 2.0, "text": "你好 \U0001f600 \x00"}
    created = await admin.create_context("anything_v1", data)
    assert repr((await admin.get_context(created.context_id)).data) == repr(data)


@pytest.mark.parametrize(("value", "cause"), [(float("nan"), "NaN"), ({1}, "set"), ("\ud800", "surrogate")])
async def test_what_is_not_json_is_refused_with_its_cause(admin, value, cause):
    with pytest.raises(errors.MalformedInput, match=cause):
        await admin.create_context("anything_v1", {"value": value})


async def test_a_list_fetches_every_page(admin):
    created = await asyncio.gather(
        *(admin.create_context("note_v1", {"count": n}, domain="paged") for n in range(230))
    )
    listed = await collect(admin.list_contexts(domain="paged"))
    assert [context.context_id for context in listed] == sorted(write.context_id for write in created)


async def test_a_given_idempotency_key_returns_the_first_result(admin, name):
    first = await admin.create_context("note_v1", {"count": 0}, idempotency_key=name)
    assert await admin.create_context("note_v1", {"count": 0}, idempotency_key=name) == first
    with pytest.raises(errors.IdempotencyKeyReused):
        await admin.create_context("note_v1", {"count": 1}, idempotency_key=name)


async def test_racing_updates_all_land(admin):
    context_id = (await admin.create_context("note_v1", {"count": 0})).context_id
    await asyncio.gather(*(admin.update(context_id, increment) for _ in range(12)))
    assert (await admin.get_context(context_id)).data == {"count": 12}


async def test_update_waits_for_a_reserved_context_until_its_timeout(admin):
    context_id = await admin.generate_context_id()
    with pytest.raises(errors.TooEarly):
        await admin.update(context_id, increment, timeout=0.05)
    updating = asyncio.create_task(admin.update(context_id, increment))
    await admin.create_context("note_v1", {"count": 0}, context_id=context_id)
    assert (await updating).version == 2


async def test_update_waits_out_the_rate_limit(waypost_broker):
    async with waypost_broker.client() as client:
        await client.register_schema({"type": "object"}, type="counter_v1")
        context_id = (await client.create_context("counter_v1", {"count": 0})).context_id
        await asyncio.gather(*(client.update(context_id, increment) for _ in range(4)))
        assert (await client.get_context(context_id)).data == {"count": 4}


async def test_a_secret_is_refused_without_being_sent(admin, caplog, monkeypatch):
    sent, start = [], admin._session.start
    monkeypatch.setattr(admin._session, "start", lambda *call: sent.append(call[1]) or start(*call))
    with pytest.raises(errors.SecretDetected, match=r"db\.password"):
        await admin.create_context("anything_v1", {"db": {"password": "hunter2"}})
    assert sent
    assert b"hunter2" not in b"".join(sent)
    assert "db.password" in caplog.text
    assert "hunter2" not in caplog.text


async def test_a_schema_can_exempt_a_secret(admin):
    created = await admin.create_context("note_v1", {"count": 0, "door_password": "1234"})
    await admin.patch_context(created.context_id, {"door_password": "4321"}, version=1)


async def test_schemas_are_published_checked_and_compared(admin, tmp_path):
    (path := tmp_path / "tally.yaml").write_text("type: tally_v1\nfields: [{name: count, type: string}]")
    published = await admin.register_schema(path)
    assert (await admin.get_schema("tally_v1")).schema_id == published.schema_id
    assert "tally_v1" in [schema.type async for schema in admin.list_schemas()]
    (violation,) = await admin.validate_data("note_v1", {"count": 1, "tone": "Formal"})
    assert (violation.field, violation.got) == ("tone", "Formal")
    assert await admin.validate_mapping("note_v1", "tally_v1", {"count": "$.count"})
    assert (await admin.compare_schemas("note_v1", "tally_v1")).backward.reasons[0].field == "count"


async def test_agents_and_credentials_are_managed(admin, shared_broker, name):
    await admin.register_agent(name, description="old", supported_schemas="note_v1")
    agent = await admin.register_agent(name, description="")
    assert (agent.description, agent.status, len(agent.supported_schemas)) == ("", "inactive", 1)
    assert agent in await collect(admin.list_agents())
    await admin.add_key(name, waypost.generate_key().public_key.pem)
    issued = await admin.create_token("agent-token", name)
    assert issued.token not in repr(issued)
    assert {found.kind async for found in admin.list_credentials(principal=name)} == {"key", "agent-token"}
    async with shared_broker.client(token=issued.token) as client:
        assert (await client.get_caller()).principal == name
        assert await client.get_broker_keys()
        assert "error_recovery" in [intent.name async for intent in client.list_intents()]
    assert (await admin.verify_log()).intact


async def test_a_task_without_a_worker_waits_and_can_be_cancelled(admin, name):
    await admin.register_agent(name)
    cursor = await admin.get_task_cursor()
    task = await admin.submit_task(name, {"n": 1})
    with pytest.raises(TimeoutError, match="still submitted"):
        await admin.wait_task(task.task_id, timeout=0.05)
    assert [found.task_id async for found in admin.list_tasks(agent_type=name, state="submitted")] == [
        task.task_id
    ]
    assert (await admin.cancel_task(task.task_id, "not needed")).state == "canceled"
    first = await anext(admin.watch_tasks(agent_type=name, cursor=cursor))
    second = await anext(admin.watch_tasks(agent_type=name, cursor=first.cursor))
    assert (first.state, second.state) == ("submitted", "canceled")
    with pytest.raises(errors.InvalidRequest, match="input-required"):
        admin.list_tasks(state="paused")


async def test_settings_come_from_the_environment(shared_broker, name, tmp_path, monkeypatch):
    shared_broker.enrol(name).save(tmp_path / "key.pem")
    monkeypatch.setenv("WAYPOST_ADDRESS", shared_broker.address)
    monkeypatch.setenv("WAYPOST_KEY_FILE", str(tmp_path / "key.pem"))
    async with waypost.Client() as signing, waypost.Client(token=shared_broker.admin_token) as admin:
        assert (await signing.get_caller()).principal == name
        assert "admin" in (await admin.get_caller()).roles


def test_threads_share_a_blocking_client(shared_broker):
    with shared_broker.blocking_client() as client, ThreadPoolExecutor(4) as pool:
        context_id = client.create_context("note_v1", {"count": 0}).context_id

        def change(data):
            client.get_caller()
            return {"count": data["count"] + 1}

        list(pool.map(lambda _: client.update(context_id, change), range(8)))
        assert [version.data["count"] for version in client.list_context_versions(context_id)] == [*range(9)]
        assert next(client.watch_context(context_id, after=8)).version == 9


def test_the_blocking_client_has_every_method():
    for name, method in inspect.getmembers(waypost.Client, inspect.isfunction):
        if not name.startswith("_"):
            assert inspect.signature(getattr(waypost.BlockingClient, name)) == inspect.signature(method)


def test_importing_is_light_and_needs_no_broker():
    script = (
        "import sys, waypost; assert 'grpc' not in sys.modules\n"
        "from waypost import *; import waypost.testing; assert 'waypost_broker' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
