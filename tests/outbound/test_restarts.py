"""A broker that dies, or stops, while A2A servers go on with its tasks."""

import asyncio

from a2a.types import a2a_pb2 as a2a

from tests.outbound.support import attach, calls, card, methods, result, shows, task_json
from tests.tasks.endpoint import HANG
from tests.tasks.support import Stage, artifacts, until


async def test_tasks_are_picked_up_after_a_kill(new_broker, endpoint):
    broker = new_broker(config={"server": {"node_lease_seconds": 1}, "a2a": {"poll_seconds": 0.1}})
    killed, back = asyncio.Event(), asyncio.Event()

    async def script(turn):
        await turn.begin("started")
        await turn.write("whole", "w", last_chunk=True)
        await turn.write("story", "a")
        await killed.wait()
        await turn.write("story", "b", append=True)
        if turn.text == "slow":
            await back.wait()
        await turn.write("story", "c", append=True)
        await turn.complete()

    async with Stage(broker) as stage:
        remotes, tasks = [], []
        for binding, streaming, text in (
            ("JSONRPC", True, "slow"),
            ("HTTP+JSON", False, "slow"),
            ("GRPC", True, ""),
        ):
            remote, agent = await attach(stage, binding, script=script, streaming=streaming)
            remotes.append(remote)
            tasks.append(await stage.admin.submit_task(agent, message=text or "quick", max_attempts=1))
            await shows(stage, tasks[-1], lambda now: "story" in artifacts(now))
        endpoint.replies = [HANG, result({"task": task_json("COMPLETED")})]
        unnamed = await stage.admin.submit_task(await stage.agent(card=card(endpoint.url)), {})
        await until(lambda: endpoint.hanging)

        async def one_has_ended():
            return await remotes[-1].state() == a2a.TASK_STATE_COMPLETED

        broker.kill()
        killed.set()
        await until(one_has_ended)
        await asyncio.to_thread(broker.start)
        await until(lambda: remotes[0].subscriptions)
        await shows(stage, tasks[1], lambda now: artifacts(now).get("story") == "ab")
        back.set()

        for remote, task in zip(remotes, tasks, strict=True):
            done, events = await stage.ended(task), await stage.events(task)
            assert (done.state, done.attempt, len(remote.turns)) == ("completed", 2, 1)
            assert artifacts(done) == {"whole": "w", "story": "abc"}
            assert [event.message.text for event in events if event.kind == "progress"] == ["started"]
            if remote.card.capabilities.streaming:
                assert [event.chunk.artifact.artifact_id for event in events if event.chunk].count(
                    "whole"
                ) == 1
        assert (await stage.ended(unnamed)).state == "completed"
        first, again = calls(endpoint)
        assert first == again


async def test_a_cancel_that_was_not_yet_passed_on_outlasts_a_kill(new_broker, endpoint):
    broker = new_broker(config={"server": {"node_lease_seconds": 1}})

    async def cancel(stage, agent, remote_id, answer):
        endpoint.replies = [result({"task": task_json("INPUT_REQUIRED", id=remote_id)}), answer]
        task = await stage.ended(await stage.admin.submit_task(agent, {}))
        await stage.admin.cancel_task(task.task_id)
        await until(lambda: methods(endpoint)[-1] == "CancelTask")

    async with Stage(broker) as stage:
        agent, canceled = await stage.agent(card=card(endpoint.url)), result(task_json("CANCELED"))
        await cancel(stage, agent, "untold", HANG)
        await cancel(stage, agent, "told", canceled)
        await cancel(stage, agent, "untold-too", HANG)
    broker.kill()
    endpoint.replies, endpoint.requests = [canceled], []
    await asyncio.to_thread(broker.start)
    await until(lambda: len(endpoint.requests) >= 2)
    assert {(call["method"], call["params"]["id"]) for call in calls(endpoint)} == {
        ("CancelTask", "untold"),
        ("CancelTask", "untold-too"),
    }
