import asyncio
import gc
import signal
import sys
import threading

import pytest

import waypost
from tests.sdk.support import HEARTBEAT_SECONDS
from tests.tasks.support import collect, until
from waypost import errors
from waypost.testing import Broker


@pytest.fixture
def agent_with(shared_broker, name):
    def build(handler, **options):
        agent = shared_broker.agent(name, **options)
        agent.handler(handler)
        return agent

    return build


@pytest.fixture
def outcome(admin, name):
    async def submit_and_wait(input=None, **options):
        return await admin.wait_task((await admin.submit_task(name, input or {}, **options)).task_id)

    return submit_and_wait


async def echo(task):
    return task.input


class Stuck:
    """A handler whose first attempt never ends by itself."""

    def __init__(self):
        self.started, self.cancelled = asyncio.Event(), asyncio.Event()

    async def __call__(self, task):
        if task.attempt > 1 or task.input.get("quick"):
            return task.checkpoint
        await task.save_checkpoint({"step": 3})
        self.started.set()
        try:
            await asyncio.Event().wait()
        finally:
            self.cancelled.set()


async def test_an_async_handler_reports_and_completes(agent_with, admin, outcome):
    async def handler(task):
        await task.progress("starting")
        await task.artifact("essay", "one ", last_chunk=False)
        await task.artifact("essay", ["two", {"n": 2}, b"\0"], append=True)
        return {"got": task.input, "labels": task.metadata}

    async with agent_with(handler):
        task = await outcome({"n": 1}, metadata={"a": 1})
    assert (task.state, task.output) == ("completed", {"got": {"n": 1}, "labels": {"a": 1}})
    (essay,) = task.artifacts
    assert (essay.text, essay.data, essay.parts[-1].raw) == ("one two", {"n": 2}, b"\0")
    events = await collect(admin.watch_task(task.task_id))
    assert [event.kind for event in events] == ["state", "state", "progress", "artifact", "artifact", "state"]
    assert events[2].message.text == "starting"


async def test_a_plain_function_runs_in_a_thread_with_a_blocking_task(agent_with, admin, name):
    def handler(task):
        task.progress("counting")
        return {"count": task.client.get_context(task.context_id).version + task.input["count"]}

    context = await admin.create_context("note_v1", {"count": 10}, writers=[name])
    async with agent_with(handler, accepts="note_v1", returns="note_v1"):
        result = await admin.execute(name, context.context_id, write_output="merge")
    assert (result.output, result.context_version, result.output_version) == ({"count": 11}, 1, 2)


@pytest.mark.parametrize(
    ("pause", "state"), [(waypost.InputRequired, "input-required"), (waypost.AuthRequired, "auth-required")]
)
async def test_a_question_is_answered(agent_with, admin, outcome, pause, state):
    async def handler(task):
        if task.answer is None:
            raise pause("Which language?")
        return task.answer.text

    async with agent_with(handler):
        task = await outcome(message="greet")
        assert (task.state, task.status_message.text) == (state, "Which language?")
        await admin.resume_task(task.task_id, "French")
        assert (await admin.wait_task(task.task_id)).output == "French"


@pytest.mark.parametrize(
    ("error", "state", "attempts", "cause"),
    [
        (waypost.Reject("not mine"), "rejected", 1, "not mine"),
        (waypost.PermanentFailure("hopeless"), "failed", 1, "hopeless"),
        (KeyError("user"), "failed", 3, "KeyError: 'user'"),
        (asyncio.CancelledError(), "failed", 3, "CancelledError"),
        (OSError("postgres://app:hunter2@db is down"), "failed", 3, "withheld"),
    ],
)
async def test_an_exception_decides_the_outcome(agent_with, outcome, error, state, attempts, cause):
    async def handler(task):
        raise error

    async with agent_with(handler):
        task = await outcome()
    assert (task.state, task.attempt) == (state, attempts)
    assert cause in task.error.message


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ({"count": "many"}, "count"),
        ({"count": 1, "api_key": "hunter2"}, "api_key"),
        ({"count": float("inf")}, "not JSON"),
        ({"count": 1, "text": "x" * 2**21}, "1048576"),
        ({"count": 1, "text": "x" * 2**23}, "max_frame_bytes"),
    ],
)
async def test_a_refused_output_fails_the_task_at_once(agent_with, outcome, output, cause):
    async with agent_with(lambda task: output, returns="note_v1"):
        task = await outcome()
    assert (task.state, task.attempt) == ("failed", 1)
    assert cause in task.error.message


async def test_concurrency_is_reached_and_not_passed(agent_with, outcome):
    together, running, counts = asyncio.Barrier(3), set(), []

    async def handler(task):
        running.add(task.task_id)
        counts.append(len(running))
        await together.wait()
        running.remove(task.task_id)

    async with agent_with(handler, concurrency=3):
        tasks = await asyncio.gather(*(outcome() for _ in range(12)))
    assert ({task.state for task in tasks}, max(counts)) == ({"completed"}, 3)


async def test_heartbeats_keep_a_quiet_attempt_alive(agent_with, outcome):
    async def handler(task):
        await asyncio.sleep(4 * HEARTBEAT_SECONDS)

    async with agent_with(handler):
        task = await outcome()
    assert (task.state, task.attempt) == ("completed", 1)


async def test_a_cancel_stops_the_handler_and_returns_its_credit(agent_with, admin, outcome, name):
    async with agent_with(stuck := Stuck(), concurrency=1):
        task = await admin.submit_task(name, {})
        await stuck.started.wait()
        await admin.cancel_task(task.task_id)
        await stuck.cancelled.wait()
        assert (await outcome({"quick": True})).state == "completed"


async def test_a_lost_connection_stops_the_handler_and_the_next_attempt_resumes(
    agent_with, admin, proxy, name
):
    async with agent_with(stuck := Stuck(), concurrency=1, address=proxy.address):
        task = await admin.submit_task(name, {})
        await stuck.started.wait()
        proxy.cut()
        await stuck.cancelled.wait()
        task = await admin.wait_task(task.task_id)
    assert (task.attempt, task.output) == (2, {"step": 3})


async def test_a_thread_that_lost_its_task_keeps_its_place_until_it_returns(agent_with, admin, proxy, name):
    go_on, attempts, refusals = threading.Event(), [], []

    def handler(task):
        attempts.append(task)
        go_on.wait()
        try:
            task.progress("still here")
        except errors.LeaseLost:
            refusals.append(task.attempt)

    async with agent_with(handler, concurrency=1, address=proxy.address) as agent:
        task = await admin.submit_task(name, {})
        await until(lambda: attempts)
        proxy.cut()
        await until(lambda: attempts[0].canceled)
        await agent.client.get_caller()
        assert (await admin.get_task(task.task_id)).attempt == 1
        go_on.set()
        assert (await admin.wait_task(task.task_id)).attempt == 2
    assert refusals == [1]


async def test_shutdown_hands_back_what_outlasts_the_grace_period(agent_with, admin, name):
    async with agent_with(stuck := Stuck()) as agent:
        task = await admin.submit_task(name, {}, max_attempts=1)
        await stuck.started.wait()
        await asyncio.gather(agent.shutdown(), agent.shutdown(0))
        assert stuck.cancelled.is_set()
    assert (await admin.get_task(task.task_id)).state == "submitted"
    async with agent_with(Stuck()):
        assert (await admin.wait_task(task.task_id)).output == {"step": 3}


async def test_leaving_with_no_grace_period_is_quiet(agent_with, caplog):
    async with agent_with(echo, grace_seconds=0):
        pass
    gc.collect()
    assert not caplog.records


SCRIPT = """
import os, sys, waypost
agent = waypost.Agent(sys.argv[1])

@agent.handler
def handle(task):
    print("working", flush=True)
    os.read(0, 1)

agent.run()
"""


@pytest.mark.parametrize(("signals", "state"), [(1, "completed"), (2, "submitted")])
async def test_a_signal_drains_and_a_second_releases(shared_broker, admin, name, signals, state):
    await admin.register_agent(name)
    task = await admin.submit_task(name, {})
    environment = {"WAYPOST_ADDRESS": shared_broker.address, "WAYPOST_TOKEN": shared_broker.admin_token}
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", SCRIPT, name, stdin=-1, stdout=-1, env=environment
    )
    await process.stdout.readline()
    process.send_signal(signal.SIGTERM)
    if signals == 2:
        process.send_signal(signal.SIGINT)
    else:
        process.stdin.write(b"done\n")
    assert await process.wait() == 0
    assert (await admin.get_task(task.task_id)).state == state


async def test_an_enrolment_token_registers_a_key_once(agent_with, admin, outcome, name):
    key, token = waypost.generate_key(), (await admin.create_token("enrolment-token")).token
    twins = [agent_with(echo, key=key, token=token) for _ in range(2)]
    await asyncio.gather(*(twin.__aenter__() for twin in twins))
    await asyncio.gather(*(twin.shutdown() for twin in twins))
    async with agent_with(echo, key=key, token=token, description="again") as agent:
        assert (await agent.client.get_caller()).credential_id == key.key_id
        assert (await outcome({"n": 1})).output == {"n": 1}
    assert (await admin.get_agent(name)).description == "again"
    with pytest.raises(errors.CredentialRevoked):
        await agent_with(echo, token=token).serve()


async def test_an_unknown_key_without_a_token_is_refused(agent_with):
    with pytest.raises(errors.Unauthenticated, match="enrolment token"):
        await agent_with(echo, token="").serve()


async def test_revocation_ends_serve(agent_with, admin, name):
    key, stuck = waypost.generate_key(), Stuck()
    await admin.register_agent(name)
    await admin.submit_task(name, {})
    serving = asyncio.create_task(agent_with(stuck, key=key).serve())
    await stuck.started.wait()
    await admin.revoke_credential(key.key_id)
    with pytest.raises(errors.CredentialRevoked):
        await serving
    assert stuck.cancelled.is_set()


async def test_dev_mode_needs_no_token():
    with Broker(dev=True) as broker:
        for name, key in [("unsigned", None), ("signed", waypost.generate_key())]:
            agent = waypost.Agent(name, address=broker.address, key=key)
            agent.handler(echo)
            async with agent, waypost.Client(broker.address) as client:
                task = await client.submit_task(name, {"n": 1})
                assert (await client.wait_task(task.task_id)).output == {"n": 1}
