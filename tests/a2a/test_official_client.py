"""The official client on each binding, against each way that an agent attaches."""

import asyncio
import json

import pytest
from a2a.types import a2a_pb2 as a2a
from a2a.utils.errors import TaskNotCancelableError, UnsupportedOperationError

from tests.a2a.support import each_binding, message, outline, state, text
from tests.outbound.remote import Remote
from tests.outbound.remote import echo as remote_echo
from tests.outbound.support import one_store
from tests.tasks.endpoint import HANG, Endpoint, reply
from tests.tasks.support import collect


class EchoEndpoint(Endpoint):
    async def _answer(self, answer, reader, writer):
        if answer is not self.health:
            body = json.loads(self.requests[-1].body)
            heard = body.get("answer", body)["text"]
            special = {"ask": reply(200, b'"which?"', "X-Task-State: input-required"), "hang": HANG}
            answer = special.get(heard, reply(200, json.dumps(heard).encode()))
        await super()._answer(answer, reader, writer)


async def echo_or_hang(turn):
    if turn.text != "hang":
        return await remote_echo(turn)
    await turn.begin()
    return await asyncio.Event().wait()


@pytest.fixture(params=["session", "http", "a2a"])
async def agent(request, lobby):
    if request.param == "session":
        return await lobby.echoing()
    if request.param == "http":
        return await lobby.agent(endpoint=(await lobby.enter_async_context(EchoEndpoint())).url)
    return await lobby.agent(card_url=(await lobby.enter_async_context(Remote(script=echo_or_hang))).url)


@each_binding
async def test_a_message_is_sent_streamed_resumed_and_listed(lobby, agent, binding):
    caller = await lobby.dial(agent, binding)

    sent = await caller.send("你好")
    assert (state(sent), [text(artifact) for artifact in sent.artifacts]) == ("completed", ["你好"])

    streamed = await collect(caller.stream("again"))
    assert streamed[0].HasField("task")
    assert outline(streamed)[-2:] == ["artifact again", "completed"]

    asked = await caller.send("ask")
    assert (state(asked), text(asked.status.message)) == ("input-required", "which?")
    answered = await caller.send(message("that one", task_id=asked.id, context_id=asked.context_id))
    assert (answered.id, state(answered), text(answered.artifacts[0])) == (asked.id, "completed", "that one")
    assert [(said.role, text(said)) for said in answered.history] == [
        (a2a.ROLE_USER, "ask"),
        (a2a.ROLE_AGENT, "which?"),
        (a2a.ROLE_USER, "that one"),
    ]

    listed = await caller.list()
    assert [task.id for task in listed.tasks] == [asked.id, streamed[0].task.id, sent.id]


@each_binding
async def test_a_task_is_subscribed_to_and_cancelled(lobby, agent, binding):
    caller = await lobby.dial(agent, binding)
    task = await caller.start("hang")
    await caller.sees(task.id, "working")
    updates = caller.subscribe(task.id)
    assert outline([await anext(updates)]) == ["task working"]

    assert state(await caller.cancel(task.id)) == "canceled"

    assert state((await collect(updates))[-1].status_update) == "canceled"
    assert (await lobby.admin.get_task(task.id)).state == "canceled"
    with pytest.raises(UnsupportedOperationError):
        await collect(caller.subscribe(task.id))


@one_store
@each_binding
async def test_a_0_3_client_does_the_same(lobby, binding):
    caller = await lobby.dial(await lobby.reachable(binding, "0.3"), binding, "0.3")

    sent = await caller.send({"n": [1, 2.5]})
    assert state(sent) == "completed"
    assert (await lobby.admin.get_task(sent.id)).output == {"n": [1, 2.5]}
    assert sent.artifacts[0].parts[0].data == message({"n": [1, 2.5]}).parts[0].data
    assert await caller.get(sent.id) == sent
    with pytest.raises(TaskNotCancelableError):
        await caller.cancel(sent.id)

    asked = await collect(caller.stream("ask"))
    assert outline(asked)[-2:] == ["working thinking", "input-required which?"]
    answered = await collect(caller.stream(message("that one", task_id=asked[0].task.id)))
    assert outline(answered)[-2:] == ["artifact that one", "completed"]

    hanging = await caller.start("hang")
    updates = caller.subscribe(hanging.id)
    assert (await anext(updates)).task.id == hanging.id
    assert state(await caller.cancel(hanging.id)) == "canceled"
    assert state((await collect(updates))[-1].status_update) == "canceled"

    card = await caller.call("get_extended_agent_card", a2a.GetExtendedAgentCardRequest())
    assert card.capabilities.streaming
