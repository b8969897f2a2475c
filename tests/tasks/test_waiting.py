"""A submission that waits for its result, which the node that stored the events gives from memory."""

import asyncio

import pytest

import waypost
from tests.tasks.support import Stage, artifacts, collect, piece, unique, until
from waypost import errors
from waypost.v1 import messages_pb2, tasks_pb2


def serving(broker, name, handler, **options):
    agent = broker.agent(name, **options)
    agent.handler(handler)
    return agent


async def narrate(task):
    for number in range(task.input["chunks"]):
        await task.artifact("story", f"{number} ", append=number > 0, last_chunk=False)
    await task.artifact("story", "end", append=task.input["chunks"] > 0)
    return {"told": True}


@pytest.mark.parametrize("chunks", [0, 3, 40])
async def test_the_result_is_what_a_restarted_broker_reads(new_broker, chunks):
    broker = new_broker()
    async with serving(broker, "narrator", narrate), broker.client() as client:
        task = await client.run_task("narrator", {"chunks": chunks}, message="a short one")
    assert (task.state, task.output, task.messages[0].text) == ("completed", {"told": True}, "a short one")
    assert artifacts(task) == {"story": "".join(f"{number} " for number in range(chunks)) + "end"}
    broker.restart()
    async with broker.client() as client:
        assert await client.get_task(task.task_id) == task


async def test_events_that_another_node_stored_are_in_the_result(two_brokers):
    first, second = two_brokers
    name = unique("narrator")
    async with serving(second, name, narrate), first.client() as client:
        task = await client.run_task(name, {"chunks": 2})
    assert (task.input, artifacts(task)) == ({"chunks": 2}, {"story": "0 1 end"})


async def test_a_repeat_may_wait_for_another_time_and_starts_nothing(broker):
    name = unique("narrator")
    agent = serving(broker, name, narrate, key=broker.enrol(name))
    async with broker.client() as client:
        options = {"input": {"chunks": 0}, "idempotency_key": name}
        waited = await client.submit_task(name, wait_seconds=0.01, **options)
        assert (waited.state, waited.input) == ("submitted", {"chunks": 0})
        assert await client.submit_task(name, **options) == waited
        with pytest.raises(TimeoutError, match=waited.task_id):
            await client.run_task(name, timeout=0.01, **options)
        async with agent:
            ended = await client.run_task(name, **options)
        assert (ended.task_id, ended.state) == (waited.task_id, "completed")
        assert len(await collect(client.list_tasks(agent_type=name))) == 1
        with pytest.raises(errors.InvalidRequest, match="wait_seconds"):
            await client.submit_task(name, {}, wait_seconds=61)


async def test_a_question_ends_the_wait(broker):
    async def ask(task):
        raise waypost.InputRequired("Which language?")

    name = unique("asker")
    async with serving(broker, name, ask), broker.client() as client:
        task = await client.run_task(name, {})
    assert (task.state, task.status_message.text) == ("input-required", "Which language?")


async def test_a_caller_that_leaves_keeps_its_task_and_holds_no_wait(new_broker):
    broker = new_broker()
    broker.enrol("absent")

    async with Stage(broker) as stage, broker.client() as client:
        waiting = asyncio.create_task(client.run_task("absent", {}))
        await until(lambda: stage.metric("waypost_watchers") == 1)
        waiting.cancel()
        await until(lambda: stage.metric("waypost_watchers") == 0)
        assert [task.state async for task in client.list_tasks()] == ["submitted"]


async def test_content_is_not_given_from_memory_once_it_is_erased(new_broker):
    broker = new_broker(config={"audit": {"erase_after_seconds": 0.5}})
    async with serving(broker, "narrator", narrate), broker.client() as client:
        task_id = (await client.run_task("narrator", {"chunks": 1})).task_id

        async def is_erased():
            return (await client.get_task(task_id)).erased

        await until(is_erased)
        task = await client.wait_task(task_id)
    assert (task.erased, task.input, task.output, task.artifacts) == (True, None, None, ())


@pytest.mark.parametrize("concurrency", [1, 2, 7])
async def test_unsent_credit_never_keeps_a_worker_below_its_concurrency(new_broker, concurrency):
    # With so rare a heartbeat, nothing else would carry the credit.
    broker = new_broker(config={"server": {"heartbeat_seconds": 600}})
    all_running = asyncio.Barrier(concurrency)

    async def handle(task):
        if task.input["together"]:
            await all_running.wait()

    async with serving(broker, "crew", handle, concurrency=concurrency), broker.client() as client:
        await client.run_task("crew", {"together": False})
        runs = (client.run_task("crew", {"together": True}, timeout=20) for _ in range(2 * concurrency))
        assert {task.state for task in await asyncio.gather(*runs)} == {"completed"}


def made(artifact_id, **part):
    return waypost.Artifact(artifact_id=artifact_id, name=artifact_id.title(), parts=[waypost.Part(**part)])


async def test_artifacts_that_a_handler_returns_are_events_before_the_completion(broker):
    long_text = "word " * 40_000

    async def write(task):
        return [made("summary", data={"pages": 3}), made("report", text=long_text)]

    name = unique("writer")
    async with serving(broker, name, write), broker.client() as client:
        task = await client.run_task(name, {})
        events = await collect(client.watch_task(task.task_id, after=2))
    summary, report = task.artifacts
    assert (task.state, task.output, summary.name, summary.data) == (
        "completed",
        None,
        "Summary",
        {"pages": 3},
    )
    assert report.text == long_text
    assert [(event.kind, event.state) for event in events] == [
        ("artifact", "working"),
        ("artifact", "working"),
        ("state", "completed"),
    ]


@pytest.mark.parametrize(
    ("returned", "reason"),
    [
        ([made("good", text="fine"), made("", text="nameless")], "INVALID_REQUEST"),
        ([made("good", text="fine"), made("leak", text="postgres://me:hunter2@db")], "SECRET_DETECTED"),
    ],
)
async def test_one_refused_artifact_fails_the_task_and_stores_none(broker, returned, reason):
    async def write(task):
        return returned

    name = unique("writer")
    async with serving(broker, name, write), broker.client() as client:
        task = await client.run_task(name, {})
    assert (task.state, task.error.reason, task.artifacts) == ("failed", reason, ())


@pytest.mark.parametrize(("count", "size"), [(101, 1), (5, 900_000)])
async def test_artifacts_that_do_not_fit_in_one_report_go_ahead_of_it(broker, count, size):
    async def write(task):
        return [made(f"n{number}", text="x" * size) for number in range(count)]

    name = unique("writer")
    async with serving(broker, name, write), broker.client() as client:
        task = await client.run_task(name, {})
    assert task.state == "completed"
    assert artifacts(task) == {f"n{number}": "x" * size for number in range(count)}


async def test_a_returned_file_that_is_missing_fails_the_attempt(broker, tmp_path):
    async def write(task):
        return made("scan", path=tmp_path / "missing.pdf")

    name = unique("writer")
    async with serving(broker, name, write), broker.client() as client:
        task = await client.run_task(name, {}, max_attempts=2, timeout=20)
    assert (task.state, task.attempt) == ("failed", 2)
    assert "missing.pdf" in task.error.message


async def test_an_output_that_its_context_refuses_stores_no_artifact(stage):
    worker, delivery = await stage.working(context_id=await stage.context({}), write_output="replace")
    completion = tasks_pb2.Completion(output=b"[]", artifacts=[piece("note", "fine").artifact])
    with pytest.raises(errors.SchemaViolation):
        await worker.report(delivery, complete=completion)
    task = await stage.admin.get_task(delivery.task_id)
    assert (task.state, task.error.reason, task.artifacts) == ("failed", "SCHEMA_VIOLATION", ())


async def test_a_producer_that_returns_only_artifacts_leaves_its_context_as_it_was(broker):
    async def write(task):
        return made("note", text="fine")

    name = unique("writer")
    async with serving(broker, name, write), broker.client() as client:
        await client.register_schema({"type": "object"}, type=name)
        context = await client.create_context(name, {"n": 1})
        task = await client.run_task(name, context_id=context.context_id, write_output="replace")
        freed = await client.get_context(context.context_id)
    assert (task.state, artifacts(task)) == ("completed", {"note": "fine"})
    assert (freed.version, freed.data) == (1, {"n": 1})


async def test_a_completion_is_held_to_the_limits_of_lists_and_of_its_task(tight):
    async def refusal_of(*pieces):
        task = await admin.submit_task(name, {})
        attempt = await attempts.get()
        with pytest.raises(errors.TooLarge) as refusal:
            await attempt._lease.report(complete=tasks_pb2.Completion(artifacts=pieces))
        assert (await admin.get_task(task.task_id)).artifacts == ()
        return refusal.value.details["limit"]

    async def hold(task):
        attempts.put_nowait(task)
        await asyncio.Event().wait()

    name, attempts = unique("writer"), asyncio.Queue()
    async with serving(tight.broker, name, hold, grace_seconds=0), tight.broker.client() as admin:
        small = piece("a", "x").artifact
        assert await refusal_of(*[small] * 101) == "list_entries"
        assert await refusal_of(*[small] * 11) == "task_events"
        assert await refusal_of(*[piece("a", "x" * 3000).artifact] * 4) == "task_bytes"
        upload = await admin.upload_artifact(b"scan", readers=[name])
        stored = messages_pb2.Part(stored=messages_pb2.StoredPart(artifact_id=upload.artifact_id))
        half = messages_pb2.Artifact(artifact_id="a", parts=[stored] * 51)
        assert await refusal_of(half, half) == "list_entries"
