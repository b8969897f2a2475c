"""What an agent is given and may return: schemas, context versions, producers and execute."""

import asyncio
import json

import pytest

from tests.tasks.support import collect, done, failure, say, states
from waypost import errors

TEXT, INTEGER = {"type": "string"}, {"type": "integer"}


async def test_input_must_fit_one_of_the_agents_schemas(stage):
    named, counted = await stage.schema(["name"], name=TEXT), await stage.schema(["count"], count=INTEGER)
    agent = await stage.agent(supported_schemas=[named, counted])
    with pytest.raises(errors.SchemaViolation, match="name"):
        await stage.admin.submit_task(agent, {"name": 7})
    with pytest.raises(errors.SchemaNotAccepted):
        await stage.admin.submit_task(agent, context_id=await stage.context({"name": "Ada"}))

    await stage.admin.submit_task(agent, {"count": 7})
    delivery = await (await stage.worker(agent)).delivery()
    assert (delivery.schema_id, json.loads(delivery.input)) == (counted, {"count": 7})


async def test_a_queued_task_is_checked_again_before_delivery(stage):
    agent = await stage.agent()
    task = await stage.admin.submit_task(agent, {"name": 7})
    await stage.admin.register_agent(agent, supported_schemas=[await stage.schema(name=TEXT)])
    worker = await stage.worker(agent)
    ended = await stage.ended(task)
    assert (ended.state, ended.attempt, ended.error.reason) == ("failed", 0, "SCHEMA_VIOLATION")

    valid = await stage.admin.submit_task(agent, {"name": "Ada"})
    assert (await worker.delivery()).task_id == valid.task_id


async def test_an_output_that_breaks_the_schema_fails_the_task_and_is_not_stored(stage):
    agent = await stage.agent(output_schema=await stage.schema(score=INTEGER))
    task = await stage.admin.submit_task(agent, {})
    worker = await stage.worker(agent)
    with pytest.raises(errors.SchemaViolation, match="score"):
        await worker.report(await worker.delivery(), complete=done({"score": "high"}))
    ended = await stage.ended(task)
    assert (ended.state, ended.output, ended.error.reason) == ("failed", None, "SCHEMA_VIOLATION")


async def test_data_of_the_fallback_schema_is_delivered_with_defaults_filled_in(stage):
    old = await stage.schema(["name"], name=TEXT)
    new = await stage.schema(["name", "language"], name=TEXT, language=TEXT | {"default": "en"})
    agent = await stage.agent(supported_schemas=[new], fallback_schema=old)
    context = await stage.context({"name": "Ada"}, old)
    await stage.admin.submit_task(agent, context_id=context)
    await stage.admin.submit_task(agent, {"name": "Ada"})

    worker = await stage.worker(agent, 2)
    for _ in range(2):
        delivery = await worker.delivery()
        assert (delivery.schema_id, json.loads(delivery.input)) == (new, {"name": "Ada", "language": "en"})
    assert (await stage.admin.get_context(context)).data == {"name": "Ada"}


async def test_when_the_context_moves_a_pinned_task_fails_as_stale_and_another_gets_the_latest(stage):
    agent, context = await stage.agent(), await stage.context({"n": 1})
    pinned = await stage.admin.submit_task(agent, context_id=context, context_version=1)
    free = await stage.admin.submit_task(agent, context_id=context)
    await stage.admin.replace_context(context, {"n": 2}, version=1)

    delivery = await (await stage.worker(agent)).delivery()
    assert (delivery.task_id, delivery.context_version, delivery.input) == (free.task_id, 2, b'{"n":2}')
    stale = await stage.ended(pinned)
    assert (stale.state, stale.attempt, stale.error.reason) == ("failed", 0, "STALE_VERSION")
    assert stale.error.details["current_version"] == 2


async def test_a_version_that_is_not_the_current_one_is_refused_at_once(stage):
    agent, context = await stage.agent(), await stage.context({})
    await stage.admin.replace_context(context, {}, version=1)
    for version, refusal in ((1, errors.StaleVersion), (3, errors.TooEarly)):
        with pytest.raises(refusal):
            await stage.admin.submit_task(agent, context_id=context, context_version=version)


async def test_a_task_fails_if_its_context_is_deleted_while_it_waits(stage):
    agent, context = await stage.agent(), await stage.context({})
    task = await stage.admin.submit_task(agent, context_id=context, write_output="merge")
    await stage.admin.delete_context(context)
    await stage.worker(agent)
    assert (await stage.ended(task)).error.reason == "NOT_FOUND"


async def test_a_submitter_needs_its_own_access_to_the_context(stage):
    agent, name = await stage.agent(), await stage.agent()
    caller = await stage.client_of(name)
    with pytest.raises(errors.NotFound):
        await caller.submit_task(agent, context_id=await stage.context({}))
    readable = await stage.context({}, readers=[name])
    await caller.submit_task(agent, context_id=readable)
    with pytest.raises(errors.PermissionDenied):
        await caller.submit_task(agent, context_id=readable, write_output="merge")


@pytest.mark.parametrize(("mode", "result"), [("merge", {"a": 1, "b": 2}), ("replace", {"b": 2})])
async def test_a_context_is_too_early_until_its_producer_has_written_it(stage, mode, result):
    context, other = await stage.context({"a": 1}), await stage.agent()
    worker, delivery = await stage.working(context_id=context, write_output=mode)
    for attempt in (
        stage.admin.get_context(context),
        stage.admin.patch_context(context, {}, version=1),
        stage.admin.submit_task(other, context_id=context),
        stage.admin.execute(other, context),
    ):
        with pytest.raises(errors.TooEarly) as refusal:
            await attempt
        assert refusal.value.details["task_id"] == delivery.task_id

    await worker.report(delivery, complete=done({"b": 2}))
    written = await stage.admin.get_context(context)
    assert (written.version, written.data, (await stage.ended(delivery)).output_version) == (2, result, 2)
    assert (await collect(stage.admin.list_context_versions(context)))[-1].author == delivery.agent_type


async def test_of_racing_producers_one_is_accepted(stage):
    agent, context = await stage.agent(), await stage.context({})
    racers = (stage.admin.submit_task(agent, context_id=context, write_output="merge") for _ in range(5))
    results = await asyncio.gather(*racers, return_exceptions=True)
    assert sorted(type(result).__name__ for result in results) == ["TaskInfo", *["TooEarly"] * 4]


async def test_a_producer_that_ends_without_a_valid_output_frees_the_context_unchanged(stage):
    context = await stage.context({"n": 1}, await stage.schema(n=INTEGER))
    producing = {"context_id": context, "write_output": "merge"}

    worker, delivery = await stage.working(**producing)
    with pytest.raises(errors.SchemaViolation):
        await worker.report(delivery, complete=done({"n": "two"}))
    worker, delivery = await stage.working(**producing)
    await worker.report(delivery, reject="no")
    await stage.ended(await stage.admin.submit_task(await stage.agent(), **producing, deadline_seconds=0.01))

    freed = await stage.admin.get_context(context)
    assert (freed.version, freed.data) == (1, {"n": 1})


@pytest.mark.parametrize("mode", ["merge", "replace"])
async def test_a_handler_that_returns_nothing_leaves_the_context_as_it_was(stage, mode):
    async def only_acts(task):
        pass

    agent, context = await stage.agent(), await stage.context({"n": 1})
    await stage.serve(agent, only_acts)
    result = await stage.admin.execute(agent, context, write_output=mode)
    assert (result.output, result.output_version) == (None, 0)
    freed = await stage.admin.get_context(context)
    assert (freed.version, freed.data) == (1, {"n": 1})


@pytest.mark.parametrize("output", ["done", [1], 0, False])
async def test_only_an_object_is_merged_into_a_context(stage, output):
    context = await stage.context({"n": 1})
    worker, delivery = await stage.working(context_id=context, write_output="merge")
    with pytest.raises(errors.InvalidRequest, match="must be a JSON object"):
        await worker.report(delivery, complete=done(output))
    assert (await stage.ended(delivery)).state == "failed"
    freed = await stage.admin.get_context(context)
    assert (freed.version, freed.data) == (1, {"n": 1})


async def test_execute_returns_the_output_and_changes_the_context_only_when_asked(stage):
    async def increment(task):
        return {"n": task.input["n"] + 1}

    agent, context = await stage.agent(), await stage.context({"n": 1})
    await stage.serve(agent, increment)
    plain = await stage.admin.execute(agent, context)
    assert (plain.output, plain.context_version, plain.output_version) == ({"n": 2}, 1, 0)
    assert states(await stage.events(plain)) == ["submitted", "working", "completed"]

    assert (await stage.admin.execute(agent, context, write_output="merge")).output_version == 2
    written = await stage.admin.get_context(context)
    assert written.data == {"n": 2}
    assert agent in written.participants


async def test_execute_with_one_key_runs_once(stage):
    agent, context = await stage.agent(), await stage.context({})
    worker = await stage.worker(agent, 3)

    def execute():
        return stage.admin.execute(agent, context, write_output="merge", idempotency_key=agent)

    both = asyncio.gather(execute(), execute())
    await worker.report(await worker.delivery(), complete=done({"ran": 1}))
    assert await both == [await execute()] * 2
    assert len(await collect(stage.admin.list_tasks(agent_type=agent))) == 1


async def test_execute_says_why_there_is_no_output(stage):
    agent, context = await stage.agent(), await stage.context({})
    with pytest.raises(errors.TaskFailed) as refusal:
        await stage.admin.execute(agent, context, deadline_seconds=0.01)
    assert refusal.value.details["error"]["reason"] == "DEADLINE_EXCEEDED"

    worker = await stage.worker(agent, 3)
    for state, report in (
        ("failed", {"fail": failure(permanent=True)}),
        ("rejected", {"reject": "no"}),
        ("input-required", {"input_required": say("which?")}),
    ):
        execution = asyncio.create_task(stage.admin.execute(agent, context))
        await worker.report(delivery := await worker.delivery(), **report)
        with pytest.raises(errors.TaskFailed) as refusal:
            await execution
        assert (refusal.value.details["state"], refusal.value.details["task_id"]) == (state, delivery.task_id)


async def test_a_pinned_execute_is_stale_if_the_context_moves_before_its_retry(stage):
    agent, context = await stage.agent(), await stage.context({})
    worker = await stage.worker(agent, 2)
    execution = asyncio.create_task(stage.admin.execute(agent, context, context_version=1))
    delivery = await worker.delivery()
    await stage.admin.replace_context(context, {}, version=1)
    await worker.report(delivery, fail=failure())
    with pytest.raises(errors.StaleVersion):
        await execution
