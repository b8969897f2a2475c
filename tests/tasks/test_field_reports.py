"""Faults that other task brokers are known to have."""

import asyncio
import contextlib
import json
import sys

import httpx
import pytest

import waypost
from tests.tasks.support import artifacts, collect, done, piece, say, take, unique, until
from waypost import errors
from waypost.v1 import tasks_pb2 as pb

STUCK_AGENT = """
import asyncio, os, waypost

agent = waypost.Agent(os.environ["AGENT"])

@agent.handler
async def work(task):
    await task.save_checkpoint({"page": 3})
    await asyncio.Event().wait()

agent.run()
"""


async def test_a_watcher_that_drops_resumes_from_its_last_event(stage):
    worker, delivery = await stage.working()
    seen = await take(stage.admin.watch_task(delivery.task_id), 2)
    await worker.report(delivery, progress=say("missed"))
    await worker.report(delivery, complete=done())

    rest = await collect(stage.admin.watch_task(delivery.task_id, after=seen[-1].number))
    assert [(event.number, event.kind) for event in rest] == [(3, "progress"), (4, "state")]
    async with httpx.AsyncClient(base_url=stage.broker.url, trust_env=False) as http:
        headers = {"Authorization": f"Bearer {stage.broker.admin_token}", "Last-Event-ID": "2"}
        stream = await http.get(f"/v1/tasks/{delivery.task_id}/events", headers=headers)
    assert [line[3:].strip() for line in stream.text.splitlines() if line.startswith("id:")] == ["3", "4"]


async def test_one_message_id_sent_twice_runs_once(stage):
    agent, message_id = await stage.agent(), unique("message")

    def send(text):
        message = waypost.Message(message_id=message_id, parts=[waypost.Part(text=text)])
        return stage.admin.submit_task(agent, message=message)

    tasks = [*await asyncio.gather(send("pay"), send("pay")), await send("pay")]
    with pytest.raises(errors.IdempotencyKeyReused):
        await send("pay more")
    [stored] = await collect(stage.admin.list_tasks(agent_type=agent))
    assert {task.task_id for task in tasks} == {stored.task_id}


async def test_a_task_resumed_on_one_node_and_then_another_keeps_every_artifact(nodes):
    a, b = nodes
    worker, delivery = await a.working()
    for turn, node in enumerate((b, a, b, a)):
        await worker.report(delivery, chunk=piece(f"turn-{turn}", "made", last=True))
        await worker.report(delivery, input_required=say("go on?"))
        worker = await node.worker(delivery.agent_type)
        await node.admin.resume_task(delivery.task_id, "yes")
        delivery = await worker.delivery()
    await worker.report(delivery, complete=done())

    for node in nodes:
        task = await node.ended(delivery)
        assert (task.state, len(task.messages)) == ("completed", 8)
        assert list(artifacts(task)) == ["turn-0", "turn-1", "turn-2", "turn-3"]


async def test_a_cancel_holds_though_the_agent_ignores_it(stage):
    worker, delivery = await stage.working()
    assert (await stage.admin.cancel_task(delivery.task_id)).state == "canceled"
    assert await worker.recall() == (delivery.task_id, 1)
    with pytest.raises(errors.LeaseLost):
        await worker.report(delivery, complete=done("regardless"))
    task = await stage.ended(delivery)
    assert (task.state, task.output) == ("canceled", None)


async def test_a_cancel_racing_completion_on_another_node_never_overwrites_it(nodes):
    a, b = nodes
    agent = await a.agent()
    worker = await a.worker(agent, 20)
    for n in range(20):
        await a.admin.submit_task(agent, n)
        delivery = await worker.delivery()
        # Node B now has the task in its cache as working.
        await b.admin.get_task(delivery.task_id)
        completion, cancel = await asyncio.gather(
            worker.report(delivery, complete=done(n)),
            b.admin.cancel_task(delivery.task_id),
            return_exceptions=True,
        )
        task = await b.ended(delivery)
        assert task.last_event == 3
        assert (task.state, task.output, type(completion), type(cancel)) in (
            ("completed", n, pb.ReportTaskResponse, errors.InvalidTransition),
            ("canceled", None, errors.LeaseLost, waypost.TaskInfo),
        )


async def test_a_subscriber_that_stops_reading_is_set_aside_and_catches_up(stage):
    agent, stalled = await stage.agent(), await stage.session()
    watch = await stalled.start("WatchTasks", pb.WatchTasksRequest(agent_type=agent))
    await stalled.reply(watch, pb.WatchTasksResponse)
    stalled.reading.clear()

    cursor = await stage.admin.get_task_cursor()
    healthy = asyncio.create_task(take(stage.admin.watch_tasks(agent_type=agent, cursor=cursor), 24))
    submitted = [(await stage.admin.submit_task(agent, "word " * 100_000)).task_id for _ in range(24)]
    assert [event.task_id for event in await healthy] == submitted

    stalled.reading.set()
    assert [(await stalled.reply(watch, pb.WatchTasksResponse)).event.task_id for _ in submitted] == submitted


async def test_a_worker_whose_deliveries_stall_loses_them_though_its_heartbeats_go_on(impatient):
    agent = await impatient.agent()
    stalled = await impatient.worker(agent)
    stalled.acknowledging = False
    task = await impatient.admin.submit_task(agent, {})
    assert (await stalled.delivery()).task_id == task.task_id

    heir = await impatient.worker(agent)
    await heir.report(await heir.delivery(), complete=done())
    assert "acknowledging" in (await stalled.ending()).message
    assert (await impatient.events(task))[2].error.reason == "WORKER_LOST"


async def test_a_payload_over_the_limit_fails_once_and_names_the_limit(stage):
    async def verbose(task):
        return "word " * task.input

    agent = await stage.agent()
    await stage.serve(agent, verbose)
    with pytest.raises(errors.TooLarge) as refusal:
        await stage.admin.submit_task(agent, "word " * 300_000)
    assert refusal.value.details == {"limit": "document_bytes", "maximum": 2**20}

    # The second output does not even fit in a frame.
    for words, limit in ((300_000, 2**20), (1_000_000, 2**22)):
        task = await stage.ended(await stage.admin.submit_task(agent, words))
        assert (task.state, task.attempt) == ("failed", 1)
        assert str(limit) in task.error.message


async def test_the_task_of_a_killed_process_goes_to_another_worker(stage):
    agent = await stage.agent()
    task = await stage.admin.submit_task(agent, {})
    settings = {
        "AGENT": agent,
        "WAYPOST_ADDRESS": stage.broker.address,
        "WAYPOST_TOKEN": await stage.token(agent),
    }
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", STUCK_AGENT, env=settings)

    async def has_checkpoint():
        return (await stage.admin.get_task(task.task_id)).last_event == 3

    try:
        await until(has_checkpoint)
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()

    heir = await stage.worker(agent)
    delivery = await heir.delivery()
    assert (delivery.attempt, json.loads(delivery.checkpoint)) == (2, {"page": 3})
    await heir.report(delivery, complete=done())
    assert (await stage.ended(task)).state == "completed"
