"""Faults that A2A servers are known for, each as the behaviour that avoids it."""

import asyncio

import pytest
from a2a.client import A2AClientError
from a2a.utils.errors import TaskNotCancelableError

from tests.a2a.support import (
    EXTENSION,
    Lobby,
    each_binding,
    frames,
    handoff,
    message,
    outline,
    sending,
    state,
    text,
)
from tests.outbound.support import one_store
from tests.tasks.support import collect, done, piece, say, take
from waypost import errors


async def working(lobby, binding="JSONRPC", **options):
    """A caller, and the worker and delivery of its task."""
    agent = await lobby.agent()
    worker, caller = await lobby.worker(agent), await lobby.dial(agent, binding, **options)
    await caller.start("go")
    return caller, worker, await worker.delivery()


@each_binding
async def test_a_dropped_watcher_resumes_after_the_last_event_it_saw(lobby, binding):
    caller, worker, delivery = await working(lobby, binding, headers={"A2A-Extensions": EXTENSION})
    updates = caller.subscribe(delivery.task_id)
    await anext(updates)
    await worker.report(delivery, chunk=piece("story", "one"))
    [last] = await take(updates, 1)

    await worker.report(delivery, chunk=piece("story", " two", append=True, last=True))
    await worker.report(delivery, progress=say("nearly"))
    await worker.report(delivery, complete=done("end"))

    resumed = await collect(caller.subscribe(delivery.task_id, int(handoff(last.artifact_update)["event"])))
    assert text(resumed[0].task.artifacts[0]) == "one"
    assert outline(resumed) == [
        "task working",
        "artifact  two",
        "working nearly",
        "artifact end",
        "completed",
    ]


@one_store
async def test_an_event_stream_resumes_from_any_of_its_ids(lobby):
    http = lobby.http(await lobby.echoing())
    whole = frames(await http.post("/message:stream", json=sending()))
    path = f"/tasks/{whole[0][1]['task']['id']}:subscribe"
    places = [(place, cursor) for place, (cursor, _) in enumerate(whole[:-1]) if cursor]
    assert len(places) >= 2
    for place, cursor in places:
        assert frames(await http.get(path, headers={"Last-Event-ID": cursor}))[1:] == whole[place + 1 :]


@each_binding
async def test_a_message_sent_twice_runs_once(lobby, binding):
    runs = []

    async def record(task):
        runs.append(task.task_id)

    caller = await lobby.dial(await lobby.echoing(handler=record), binding)
    sent = message({"b": 1, "a": 2, "c": 3}, metadata={"y": 1, "x": 2})
    tasks = [*await asyncio.gather(*(caller.send(sent) for _ in range(4))), await caller.send(sent)]

    assert [task.id for task in tasks] == runs * 5
    with pytest.raises(A2AClientError, match=r"another request|409"):
        await caller.send(message("changed", message_id=sent.message_id))
    assert len(runs) == 1


async def test_an_answer_sent_twice_is_heard_once(lobby):
    caller = await lobby.dial(await lobby.echoing())
    answer = message("ask", task_id=(await caller.send("ask")).id)
    first, second = await caller.send(answer), await caller.send(answer)
    assert first == second
    assert [text(said) for said in second.history] == ["ask", "which?", "ask", "which?"]


@one_store
async def test_an_agent_may_allow_repeated_message_ids(lobby):
    caller, sent = await lobby.dial(await lobby.echoing(allow_repeated_message_ids=True)), message("hi")
    assert (await caller.send(sent)).id != (await caller.send(sent)).id


async def test_a_task_resumed_on_two_nodes_keeps_every_artifact(two_brokers):
    async with Lobby(two_brokers[0]) as first, Lobby(two_brokers[1]) as second:
        agent, token = await first.agent(), await first.stranger()
        task_id = ""
        for turn, node in enumerate((first, second, first)):
            worker, caller = await node.worker(agent), await node.dial(agent, token=token)
            task_id = (await caller.start(message("go on", task_id=task_id))).id
            delivery = await worker.delivery()
            await worker.report(delivery, chunk=piece(f"turn {turn}", "kept", last=True))
            await worker.report(delivery, input_required=say("more?"))
        for node in (first, second):
            task = await (await node.dial(agent, token=token)).get(task_id)
            assert [artifact.artifact_id for artifact in task.artifacts] == ["turn 0", "turn 1", "turn 2"]


async def test_a_cancel_holds_though_the_agent_ignores_it(lobby):
    caller, worker, delivery = await working(lobby)
    assert state(await caller.cancel(delivery.task_id)) == "canceled"
    with pytest.raises(errors.LeaseLost):
        await worker.report(delivery, complete=done("anyway"))
    task = await caller.get(delivery.task_id)
    assert (state(task), list(task.artifacts)) == ("canceled", [])


async def test_of_a_cancel_and_a_completion_only_the_first_counts(lobby):
    for _ in range(5):
        caller, worker, delivery = await working(lobby)
        cancel, completion = await asyncio.gather(
            caller.cancel(delivery.task_id), worker.report(delivery, complete=done()), return_exceptions=True
        )
        outcome = (isinstance(cancel, TaskNotCancelableError), isinstance(completion, errors.LeaseLost))
        expected = {(True, False): "completed", (False, True): "canceled"}[outcome]
        assert state(await caller.get(delivery.task_id)) == expected


@one_store
@each_binding
async def test_a_subscriber_that_stops_reading_holds_up_no_one_and_misses_nothing(lobby, binding):
    caller, worker, delivery = await working(lobby, binding)
    stalled = caller.subscribe(delivery.task_id)
    await anext(stalled)
    # More than the buffers of the broker, the kernel and the client can hold.
    notes = [f"{number:03} {'.' * 100_000}" for number in range(150)]
    for note in notes:
        await worker.report(delivery, progress=say(note))
    await worker.report(delivery, complete=done())

    assert state(await caller.get(delivery.task_id)) == "completed"
    assert outline(await collect(stalled)) == [*(f"working {note}" for note in notes), "completed"]


async def test_a_task_whose_worker_dies_goes_to_another_in_the_same_stream(lobby):
    agent = await lobby.agent()
    doomed, caller = await lobby.worker(agent), await lobby.dial(agent)
    updates = caller.stream("hello")
    await anext(updates)
    await doomed.delivery()
    await doomed.drop()
    await lobby.echoing(agent)
    assert outline(await collect(updates))[-2:] == ["artifact hello", "completed"]


async def test_a_task_outlives_its_broker(new_broker):
    broker = new_broker(config={"server": {"node_lease_seconds": 1}})
    async with Lobby(broker) as lobby:
        agent, token, sent = await lobby.agent(), await lobby.stranger(), message("hello")
        worker = await lobby.worker(agent)
        task = await (await lobby.dial(agent, token=token)).start(sent)
        await worker.delivery()
        broker.kill()
    broker.start()
    async with Lobby(broker) as lobby:
        await lobby.echoing(agent)
        again = await (await lobby.dial(agent, token=token)).send(sent)
        assert (again.id, state(again)) == (task.id, "completed")
