"""Credit, sharing, presence, the session's limits, and a broker that stops."""

import asyncio

import pytest

from tests.tasks.support import Stage, collect, done, say, states, until
from waypost import errors
from waypost.v1 import session_pb2
from waypost.v1 import tasks_pb2 as pb


async def test_instances_share_the_work_and_none_exceeds_its_credit(stage):
    agent = await stage.agent()
    workers = [await stage.worker(agent, credit) for credit in (1, 2, 3)]
    tasks = await asyncio.gather(*(stage.admin.submit_task(agent, n) for n in range(8)))
    held = [(await worker.delivery()).task_id for n, worker in enumerate(workers, 1) for _ in range(n)]
    waiting = [
        task.task_id for task in await collect(stage.admin.list_tasks(agent_type=agent, state="submitted"))
    ]
    assert sorted(held + waiting) == sorted(task.task_id for task in tasks)

    await workers[0].offer(agent, 2)
    assert {(await workers[0].delivery()).task_id for _ in range(2)} == set(waiting)


async def test_free_workers_take_turns(stage):
    agent = await stage.agent()
    workers = [await stage.worker(agent, 10) for _ in range(2)]
    for n in range(6):
        await stage.admin.submit_task(agent, n)
    await until(lambda: sum(worker.deliveries.qsize() for worker in workers) == 6)
    assert [worker.deliveries.qsize() for worker in workers] == [3, 3]


async def test_a_queue_is_served_oldest_first(stage):
    agent = await stage.agent()
    for n in range(5):
        await stage.admin.submit_task(agent, n)
    worker = await stage.worker(agent)
    for n in range(5):
        assert int((await worker.delivery()).input) == n
        await worker.offer(agent)


async def test_a_draining_worker_finishes_its_task_and_gets_no_more(stage):
    leaving, delivery = await stage.working(credit=5)
    await leaving.offer(delivery.agent_type, 0, drain=True)
    await leaving.round_trip()
    task = await stage.admin.submit_task(delivery.agent_type, {})
    await leaving.report(delivery, complete=done())
    taken = await (await stage.worker(delivery.agent_type)).delivery()
    assert (taken.task_id, taken.attempt) == (task.task_id, 1)


async def test_a_repeated_submission_costs_the_worker_no_credit(stage):
    worker, first = await stage.working(credit=2, idempotency_key=(key := await stage.agent()))
    assert (await stage.admin.submit_task(first.agent_type, {}, idempotency_key=key)).task_id == first.task_id
    other = await stage.admin.submit_task(first.agent_type, {})
    assert (await worker.delivery()).task_id == other.task_id


async def test_an_administrator_working_as_an_agent_is_not_recalled_by_its_own_report(stage):
    agent, worker = await stage.agent(), await stage.session()
    await worker.offer(agent)
    await stage.admin.submit_task(agent, {})
    await worker.report(await worker.delivery(), complete=done())
    assert worker.recalls.empty()


async def test_a_task_that_kills_its_workers_runs_out_of_attempts(stage):
    agent = await stage.agent()
    task = await stage.admin.submit_task(agent, {}, max_attempts=2)
    for _ in range(2):
        worker = await stage.worker(agent)
        await worker.delivery()
        await worker.drop()
    ended = await stage.ended(task)
    assert (ended.state, ended.attempt, ended.error.reason) == ("failed", 2, "WORKER_LOST")


async def test_an_agent_is_active_while_it_has_a_worker(stage):
    agent = await stage.agent()
    assert (await stage.admin.get_agent(agent)).status == "inactive"
    worker = await stage.worker(agent)
    assert (await stage.admin.get_agent(agent)).status == "active"
    await worker.drop()
    await stage.status_becomes(agent, "inactive")


async def test_a_worker_cannot_take_another_agents_tasks(stage):
    session = await stage.session(await stage.token(await stage.agent()))
    await session.offer(await stage.agent())
    assert isinstance(await session.ending(), errors.PermissionDenied)


async def test_revoking_a_workers_token_hands_its_task_on(stage):
    worker, delivery = await stage.working()
    [token] = await collect(stage.admin.list_credentials(principal=delivery.agent_type))
    await stage.admin.revoke_credential(token.credential_id)
    assert isinstance(await worker.ending(), errors.CredentialRevoked)
    assert (await (await stage.worker(delivery.agent_type)).delivery()).attempt == 2


async def test_a_silent_worker_loses_its_task(impatient):
    worker, delivery = await impatient.working()
    await worker.round_trip()
    worker.beating = False
    assert isinstance(await worker.ending(), errors.Unavailable)
    assert (await (await impatient.worker(delivery.agent_type)).delivery()).attempt == 2


async def test_a_session_refuses_calls_over_its_limit_until_one_is_cancelled(tight):
    task, session = await tight.admin.submit_task(await tight.agent(), {}), await tight.session()
    request = pb.WatchTaskRequest(task_id=task.task_id)
    watches = [await session.start("WatchTask", request) for _ in range(session.welcome.max_calls)]
    with pytest.raises(errors.RateLimited) as refusal:
        await session.round_trip()
    assert (refusal.value.details["limit"], refusal.value.details["maximum"]) == ("session_calls", 8)
    await session.send(cancels=watches[:1])
    await session.round_trip()


async def test_a_bad_call_fails_alone(tight):
    session = await tight.session()
    await session.send(
        calls=[
            session_pb2.SessionCall(id=101, method="/no.Such/Method"),
            session_pb2.SessionCall(id=102, method="/waypost.v1.TaskService/GetTask", request=b"\xff"),
        ]
    )
    for call_id, refusal in ((101, errors.NotFound), (102, errors.MalformedInput)):
        with pytest.raises(refusal):
            await session.reply(call_id, pb.Task)
    await session.round_trip()


async def test_a_bad_frame_ends_the_session_and_says_why(tight):
    call = session_pb2.SessionCall(id=1, method="/waypost.v1.TaskService/WatchTasks")
    for body, cause in (
        (b"\xff", "ClientBatch"),
        (session_pb2.ClientBatch(calls=[call, call]).SerializeToString(), "already in use"),
        (session_pb2.ClientBatch(cancels=range(33)).SerializeToString(), "over 32 items"),
    ):
        session = await tight.session()
        await session.send_bytes(body)
        refusal = await session.ending()
        assert isinstance(refusal, errors.MalformedInput)
        assert cause in refusal.message


async def test_changes_under_way_are_answered_after_the_client_stops_sending(stage):
    request, session = pb.SubmitTaskRequest(agent_type=await stage.agent(), input=b"1"), await stage.session()
    calls = [session.new_call("SubmitTask", request) for _ in range(600)]
    await session.send(calls=calls)
    await session.finish_sending()
    assert await session.ending() is None
    assert len({(await session.reply(call.id, pb.Task)).task_id for call in calls}) == 600


async def test_a_task_over_its_limits_is_refused_more_but_can_still_end(tight):
    for text, limit in (("x", "task_events"), ("x" * 3000, "task_bytes")):
        worker, delivery = await tight.working()
        with pytest.raises(errors.TooLarge) as refusal:
            for _ in range(12):
                await worker.report(delivery, progress=say(text))
        assert refusal.value.details["limit"] == limit
        await worker.report(delivery, complete=done("x" * 3000))
        assert (await tight.ended(delivery)).state == "completed"


async def test_a_task_cannot_be_released_without_end(tight):
    worker, delivery = await tight.working(credit=20)
    with pytest.raises(errors.TooLarge, match="task_events"):
        for _ in range(12):
            await worker.report(delivery, release=True)
            delivery = await worker.delivery()


async def test_a_stopping_broker_releases_its_tasks_and_waiting_calls_carry_on_after_it(new_broker):
    # A lease this long leaves the release to the shutdown itself.
    broker = new_broker(config={"server": {"node_lease_seconds": 600}})
    async with Stage(broker) as stage:
        agent, context = await stage.agent(), await stage.context({})
        worker = await stage.worker(agent)
        execution = asyncio.create_task(stage.admin.execute(agent, context, max_attempts=1))
        first = await worker.delivery()
        await worker.report(first, checkpoint=b"7")

        await asyncio.to_thread(broker.restart)
        assert "stopping" in (await worker.ending()).message
        heir = await stage.worker(agent)
        second = await heir.delivery()
        assert (second.task_id, second.checkpoint) == (first.task_id, b"7")
        await heir.report(second, complete=done("late"))

        assert (await execution).output == "late"
        events = await stage.events(first)
        assert states(events) == ["submitted", "working", "submitted", "working", "completed"]
        assert events[3].error.message == "The broker took the task back from its worker."


async def test_a_task_submitted_as_its_agent_shuts_down_loses_no_attempt(broker, stage):
    async def echo(task):
        return task.input

    name, tasks = await stage.agent(), []
    for number in range(18):
        agent = broker.agent(name)
        agent.handler(echo)
        async with agent:
            submission = asyncio.create_task(stage.admin.submit_task(name, number, max_attempts=1))
        tasks.append(await submission)
    await stage.serve(name, echo)
    ended = await asyncio.gather(*map(stage.ended, tasks))
    assert [(task.state, task.output) for task in ended] == [("completed", number) for number in range(18)]
