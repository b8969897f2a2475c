"""Watching and listing many tasks, and who may see and move them."""

import pytest

from tests.tasks.support import artifacts, collect, done, piece, say, take, until
from waypost import errors
from waypost.v1 import tasks_pb2 as pb


def ids(items):
    return [item.task_id for item in items]


async def test_a_watch_selects_by_agent_by_context_or_by_both(stage):
    agents = [await stage.agent() for _ in range(2)]
    contexts = [await stage.context({}) for _ in range(2)]
    cursor = await stage.admin.get_task_cursor()
    tasks = ids([await stage.admin.submit_task(a, context_id=c) for a in agents for c in contexts])
    last = (await stage.admin.submit_task(agents[1], context_id=contexts[1])).task_id

    for selection, expected in (
        ({"agent_type": agents[1]}, [tasks[2], tasks[3], last]),
        ({"context_id": contexts[1]}, [tasks[1], tasks[3], last]),
        ({"agent_type": agents[1], "context_id": contexts[1]}, [tasks[3], last]),
    ):
        for start in ({"cursor": cursor}, {"from_start": True}):
            assert ids(await take(stage.admin.watch_tasks(**selection, **start), len(expected))) == expected
        assert ids(await collect(stage.admin.list_tasks(**selection))) == expected[::-1]


async def test_a_watch_with_no_cursor_starts_now(stage):
    agent, session = await stage.agent(), await stage.session()
    context = await stage.context({})
    await stage.admin.submit_task(agent, context_id=context)
    watch = await session.start("WatchTasks", pb.WatchTasksRequest(context_id=context))
    assert not (await session.reply(watch, pb.WatchTasksResponse)).HasField("event")
    later = await stage.admin.submit_task(agent, context_id=context)
    assert (await session.reply(watch, pb.WatchTasksResponse)).event.task_id == later.task_id


async def test_a_long_history_is_read_whole(stage):
    worker, delivery = await stage.working()
    request = pb.ReportTaskRequest(task_id=delivery.task_id, attempt=1, chunk=piece("a", "x", append=True))
    await worker.report(delivery, chunk=piece("a", "x"))
    await worker.send(calls=[worker.new_call("ReportTask", request) for _ in range(519)])
    await worker.report(delivery, complete=done())

    feed = await take(stage.admin.watch_tasks(agent_type=delivery.agent_type, from_start=True), 523)
    for events in (feed, await stage.events(delivery)):
        assert [event.number for event in events] == list(range(1, 524))
    assert artifacts(await stage.ended(delivery)) == {"a": "x" * 520}


async def test_a_cursor_that_was_never_given_out_is_refused(stage):
    for cursor in ("nonsense", "1-999999999999", "77-0", "1-1."):
        with pytest.raises(errors.InvalidRequest, match="cursor"):
            await take(stage.admin.watch_tasks(cursor=cursor), 1)


async def test_watches_end_with_their_session(tight):
    task, session = await tight.admin.submit_task(await tight.agent(), {}), await tight.session()
    await session.start("WatchTask", pb.WatchTaskRequest(task_id=task.task_id))
    await session.start("WatchTasks", pb.WatchTasksRequest())
    await session.start("GetTask", pb.GetTaskRequest(task_id=task.task_id, wait_seconds=60))
    await until(lambda: tight.metric("waypost_watchers") == 3)
    await session.drop()
    await until(lambda: tight.metric("waypost_watchers") == 0)


async def test_a_wait_that_runs_out_returns_the_task_as_it_stands(stage):
    task = await stage.admin.submit_task(await stage.agent(), {})
    with pytest.raises(TimeoutError, match="still submitted"):
        await stage.admin.wait_task(task.task_id, timeout=0.02)


async def test_a_task_is_hidden_from_all_but_its_submitter_and_its_agent(stage):
    agent = await stage.agent()
    submitter, stranger = [await stage.client_of(await stage.agent()) for _ in range(2)]
    cursor = await stage.admin.get_task_cursor()
    task = await submitter.submit_task(agent, {})
    own = await stranger.submit_task(agent, {})

    for attempt in (
        stranger.get_task(task.task_id),
        stranger.wait_task(task.task_id),
        stranger.cancel_task(task.task_id),
        stranger.resume_task(task.task_id, "hello"),
        collect(stranger.watch_task(task.task_id)),
    ):
        with pytest.raises(errors.NotFound):
            await attempt
    for client, visible in (
        (submitter, [task]),
        (stranger, [own]),
        (await stage.client_of(agent), [task, own]),
    ):
        assert ids(await collect(client.list_tasks())) == ids(visible)[::-1]
        assert ids(await take(client.watch_tasks(cursor=cursor), len(visible))) == ids(visible)


async def test_only_the_agent_reports_and_only_the_submitter_answers_or_cancels(stage):
    agent, submitter = await stage.agent(), await stage.agent()
    worker = await stage.worker(agent)
    task = await (await stage.client_of(submitter)).submit_task(agent, {})
    delivery = await worker.delivery()
    with pytest.raises(errors.PermissionDenied):
        await (await stage.session(await stage.token(submitter))).report(delivery, complete=done())

    await worker.report(delivery, input_required=say("may I?"))
    as_agent = await stage.client_of(agent)
    for attempt in (as_agent.resume_task(task.task_id, "I may"), as_agent.cancel_task(task.task_id)):
        with pytest.raises(errors.PermissionDenied):
            await attempt


async def test_an_agent_takes_work_only_from_its_allowed_callers(stage):
    friend, stranger = await stage.agent(), await stage.client_of(await stage.agent())
    agent, context = await stage.agent(allowed_callers=[friend]), await stage.context({}, readers=["*"])
    await (await stage.client_of(friend)).submit_task(agent, {})
    for attempt in (stranger.submit_task(agent, {}), stranger.execute(agent, context)):
        with pytest.raises(errors.PermissionDenied):
            await attempt
