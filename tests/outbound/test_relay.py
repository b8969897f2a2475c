"""Tasks on servers built with the official SDK."""

import asyncio
import json

import pytest
from a2a.types import a2a_pb2 as a2a

import waypost
from tests.outbound.remote import BINDINGS, Remote
from tests.outbound.support import attach, card, one_store, shows, task_json
from tests.tasks.endpoint import reply
from tests.tasks.support import artifacts, states, until
from waypost_broker.a2a.extension import URI

every_binding = pytest.mark.parametrize(("binding", "version"), BINDINGS)
either_way = pytest.mark.parametrize("streaming", [True, False], ids=["streams", "polled"])


@every_binding
@either_way
async def test_a_conversation_is_relayed(stage, binding, version, streaming):
    async def script(turn):
        await turn.begin()
        if not turn.is_answer:
            await turn.write("draft", "一")
            await turn.write("draft", "二", append=True)
            return await turn.requires_input(turn.say("哪个?"))
        await turn.write("draft", "三", append=True)
        await turn.add_artifact([*turn.message.parts, a2a.Part(raw=b"\xff\0", filename="f")], "echo")
        return await turn.complete(turn.say("bye"))

    tenant = "acme" if version == "1.0" else ""
    remote, agent = await attach(
        stage,
        binding,
        version,
        script,
        streaming=streaming,
        tenant=tenant,
        registration={"endpoint_token": "t0k"},
    )
    task = await stage.admin.submit_task(
        agent,
        message=waypost.Message(parts=[waypost.Part(text="hi")], message_id="m1"),
        conversation_id="talk",
        accepted_output_modes=["text/plain"],
        metadata={"label": 1},
    )
    asked = await stage.ended(task)
    assert (asked.state, asked.status_message.text, artifacts(asked)) == (
        "input-required",
        "哪个?",
        {"draft": "一二"},
    )
    answer = waypost.Message(parts=[waypost.Part(data={"n": 3, "list": [{"a": None}]})], message_id="m2")
    await stage.admin.resume_task(task.task_id, answer)
    done = await stage.ended(task)
    assert (done.state, done.attempt, done.output) == ("completed", 2, answer.data)
    assert (artifacts(done), done.status_message.text) == ({"draft": "一二三", "echo": ""}, "bye")
    assert done.artifacts[1].parts[1].raw == b"\xff\0"

    first, second = remote.turns
    assert (first.message.message_id, second.message.message_id) == ("m1", "m2")
    assert (first.context_id, second.task_id, first.context.call_context.tenant) == (
        "talk",
        first.task_id,
        tenant,
    )
    assert first.context.configuration.accepted_output_modes == ["text/plain"]
    assert (first.context.metadata["label"], first.context.metadata[URI]["taskId"]) == (1, task.task_id)
    assert URI in first.context.requested_extensions
    headers = remote.grpc_metadata or first.context.call_context.state["headers"]
    assert headers["authorization"] == "Bearer t0k"


@every_binding
@one_store
async def test_progress_arrives_as_it_happens_and_a_cancel_is_passed_on(stage, binding, version):
    async def script(turn):
        await turn.begin("started")
        await asyncio.Future()

    remote, agent = await attach(stage, binding, version, script)
    task = await stage.admin.submit_task(agent, {})
    await shows(stage, task, lambda now: now.status_message and now.status_message.text == "started")
    await stage.admin.cancel_task(task.task_id)
    await until(lambda: remote.canceled == [remote.turns[0].task_id])


@every_binding
@one_store
async def test_a_quiet_stream_is_taken_up_again_and_costs_no_attempt(stage, binding, version):
    go_on = asyncio.Event()

    async def script(turn):
        await turn.begin("once")
        await turn.write("story", "a")
        await go_on.wait()
        await turn.write("story", "b", append=True)
        await turn.complete()

    remote, agent = await attach(stage, binding, version, script, registration={"timeout_seconds": 0.8})
    task = await stage.admin.submit_task(agent, {})
    await until(lambda: remote.subscriptions)
    go_on.set()
    events = await stage.events(task)
    assert (states(events), events[-1].output) == (["submitted", "working", "completed"], "ab")
    assert [event.message.text for event in events if event.kind == "progress"] == ["once"]


@pytest.mark.parametrize(("binding", "version"), BINDINGS[2:5])
@either_way
@one_store
async def test_a_message_in_reply_completes_the_task(stage, binding, version, streaming):
    _, agent = await attach(stage, binding, version, lambda turn: turn.reply("你好"), streaming=streaming)
    task = await stage.ended(await stage.admin.submit_task(agent, message="hi"))
    assert (task.state, task.output, task.status_message.text, task.artifacts) == (
        "completed",
        "你好",
        "你好",
        (),
    )


@one_store
async def test_a_server_that_takes_only_text_gets_the_input_as_text(stage):
    remote, agent = await attach(stage, registration={"input_modes": ["text/plain"]})
    for given in ("hi", {"text": "你好"}, {"text": "a", "b": 1}):
        await stage.ended(await stage.admin.submit_task(agent, given))
    said = [turn.context.get_user_input() for turn in remote.turns]
    assert (said[:2], json.loads(said[2])) == (["hi", "你好"], {"text": "a", "b": 1})


async def test_native_data_becomes_a_data_part(stage):
    remote, agent = await attach(stage)
    task = await stage.ended(await stage.admin.submit_task(agent, [1, "two"]))
    assert (task.output, remote.turns[0].message.message_id) == ([1, "two"], task.task_id)
    context = await stage.context({"name": "世界"})
    assert (await stage.admin.execute(agent, context)).output == {"name": "世界"}
    assert remote.turns[1].context.metadata[URI]["contextVersion"] == 1

    words = waypost.Message(parts=[waypost.Part(text="this")], reference_task_ids=[task.task_id, "other"])
    both = await stage.ended(await stage.admin.submit_task(agent, {"a": 1}, message=words))
    assert (both.output, artifacts(both)) == ({"a": 1}, {"echo": "this"})
    assert remote.turns[2].message.reference_task_ids == [remote.turns[0].task_id, "other"]


@pytest.mark.parametrize(
    ("ending", "state", "cause"),
    [
        (lambda turn: turn.reject(turn.say("not mine")), "rejected", "not mine"),
        (lambda turn: turn.failed(turn.say("no disk")), "failed", "no disk"),
        (lambda turn: turn.cancel(), "failed", "canceled the task"),
        (lambda turn: turn.requires_auth(), "auth-required", ""),
        (lambda turn: {}["a bug"], "failed", "failed the task"),
    ],
)
async def test_other_endings_keep_their_cause_and_artifacts(stage, ending, state, cause):
    async def script(turn):
        await turn.begin()
        await turn.write("log", "so far")
        await ending(turn)

    remote, agent = await attach(stage, script=script)
    task = await stage.ended(await stage.admin.submit_task(agent, {}))
    assert (task.state, task.attempt, artifacts(task), len(remote.turns)) == (state, 1, {"log": "so far"}, 1)
    assert not cause or cause in task.error.message


@either_way
@one_store
async def test_more_parts_and_unfinished_artifacts_than_one_report_takes(stage, streaming):
    async def script(turn):
        await turn.begin()
        for number in range(105):
            await turn.write(f"a{number}", "x")
        await turn.write("a104", "y", append=True)
        await turn.add_artifact([a2a.Part(text="z" * 25)] * 3000, "long")
        await turn.complete()

    _, agent = await attach(stage, script=script, streaming=streaming)
    task = await stage.ended(await stage.admin.submit_task(agent, {}))
    expected = {f"a{number}": "x" for number in range(104)} | {"a104": "xy", "long": "z" * 75_000}
    assert (task.state, task.output) == ("completed", None)
    assert artifacts(task) == expected


async def test_a_cancel_while_paused_and_a_deadline_are_passed_on(stage):
    remote, agent = await attach(stage)
    task = await stage.ended(await stage.admin.submit_task(agent, message="ask"))
    await stage.admin.cancel_task(task.task_id)
    await until(lambda: len(remote.canceled) == 1)
    await stage.admin.submit_task(agent, message="ask", deadline_seconds=1)
    await until(lambda: remote.canceled == [turn.task_id for turn in remote.turns] and len(remote.turns) == 2)


async def test_a_cancel_before_the_server_has_named_its_task_is_passed_on(stage):
    go_on = asyncio.Event()

    async def script(turn):
        await go_on.wait()
        await turn.begin()
        await asyncio.Future()

    remote, agent = await attach(stage, script=script)
    task = await stage.admin.submit_task(agent, {})
    await until(lambda: remote.turns)
    await stage.admin.cancel_task(task.task_id)
    go_on.set()
    await until(lambda: remote.canceled)


@pytest.mark.parametrize("asks_again", [False, True])
async def test_a_server_that_moved_on_while_paused_is_not_sent_the_answer(stage, asks_again):
    authorised = asyncio.Event()

    async def script(turn):
        await turn.begin()
        if not turn.is_answer:
            await turn.requires_auth(turn.say("sign in"))
            await authorised.wait()
            await turn.write("result", "in")
        await (
            turn.requires_input(turn.say("which?")) if asks_again and not turn.is_answer else turn.complete()
        )

    async def has_moved_on():
        return await remote.state() in (a2a.TASK_STATE_INPUT_REQUIRED, a2a.TASK_STATE_COMPLETED)

    remote, agent = await attach(stage, script=script)
    task = await stage.ended(await stage.admin.submit_task(agent, message="go"))
    authorised.set()
    await until(has_moved_on)
    await stage.admin.resume_task(task.task_id, "signed in")
    if asks_again:
        assert (await stage.ended(task)).status_message.text == "which?"
        await stage.admin.resume_task(task.task_id, "that")
    assert (await stage.ended(task)).output == "in"
    assert [turn.text for turn in remote.turns] == ["go", "that"][: 1 + asks_again]


@one_store
async def test_a_cancel_goes_to_the_server_that_has_the_task_though_the_agent_has_moved(stage):
    async def script(turn):
        await turn.begin("started")
        await asyncio.Future()

    old, agent = await attach(stage, script=script)
    task = await stage.admin.submit_task(agent, {})
    await shows(stage, task, lambda now: now.status_message)
    new = await stage.enter_async_context(Remote())
    await stage.admin.register_agent(agent, card_url=new.url)
    assert (await stage.ended(await stage.admin.submit_task(agent, 1))).output == 1
    await stage.admin.cancel_task(task.task_id)
    await until(lambda: old.canceled)


@one_store
async def test_a_0_3_servers_raw_file_arrives_whole(stage, endpoint):
    artifact = {"artifactId": "a", "parts": [{"file": {"fileWithBytes": "iVBORw=="}}]}
    endpoint.replies = [
        reply(200, json.dumps({"task": task_json("COMPLETED", artifacts=[artifact])}).encode())
    ]
    agent = await stage.agent(card=card(endpoint.url.partition("?")[0], "HTTP+JSON", "0.3"))
    task = await stage.ended(await stage.admin.submit_task(agent, message="a picture"))
    assert task.artifacts[0].parts[0].raw == b"\x89PNG"
