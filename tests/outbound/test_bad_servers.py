"""Hand-made servers that hang, babble, die or bend the protocol."""

import asyncio
import contextlib
import json

import grpc
import pytest

from tests.outbound.support import (
    STREAM,
    attach,
    calls,
    card,
    error,
    event,
    methods,
    one_store,
    result,
    shows,
    task_json,
)
from tests.tasks.endpoint import HANG, reply
from tests.tasks.support import PATIENCE_SECONDS, Stage, artifacts, until

pytestmark = one_store

WORKING = event({"task": task_json("WORKING")})


def piece(text, append=False):
    artifact = {"artifactId": "a", "parts": [{"text": text}]}
    return event({"artifactUpdate": {"taskId": "r1", "artifact": artifact, "append": append}})


def holding(state, *texts):
    return task_json(state, artifacts=[{"artifactId": "a", "parts": [{"text": text} for text in texts]}])


async def outcome(stage, its_card, **registration):
    agent = await stage.agent(card=its_card, **registration)
    return await stage.ended(await stage.admin.submit_task(agent, {}, max_attempts=2))


@contextlib.asynccontextmanager
async def endless(start, filler):
    async def serve(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            await reader.read(1)
            writer.write(start)
            while not writer.is_closing():
                writer.write(filler)
                await writer.drain()
                await asyncio.sleep(0)

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/"


@pytest.mark.parametrize(
    ("answer", "attempts", "cause"),
    [
        pytest.param(HANG, 2, "within 0.3 s", id="hangs"),
        pytest.param(b"", 2, "could not be called", id="hangs-up"),
        pytest.param(reply(503, b"busy"), 2, "503. busy", id="5xx"),
        pytest.param(reply(401), 1, "401", id="4xx"),
        pytest.param(reply(200, b"<html>"), 2, "not valid JSON", id="not-json"),
        pytest.param(reply(200, b"[]"), 2, "not a JSON object", id="array"),
        pytest.param(reply(200, b"[" * 5000), 1, "nests deeper", id="deep"),
        pytest.param(reply(200, b"{}"), 2, "no JSON-RPC result", id="no-result"),
        pytest.param(result({"other": 1}), 2, "no task, message or update", id="unknown"),
        pytest.param(result({"task": {}}), 2, "no id", id="no-id"),
        pytest.param(result({"task": {"id": 5}}), 2, "not A2A", id="wrong-type"),
        pytest.param(result({"message": {"messageId": "m"}}), 1, "parts", id="no-parts"),
        pytest.param(error(-32603, "oops"), 2, "-32603: oops", id="internal"),
        pytest.param(error(-32005, "no JSON"), 1, "no JSON", id="refusal"),
        pytest.param(error([], None), 2, "error", id="odd-error"),
        pytest.param(STREAM, 2, "empty", id="empty-stream"),
        pytest.param(STREAM + b"data: \xff\n\n", 2, "not valid JSON", id="bad-event"),
        pytest.param(STREAM + WORKING + piece("x" * 70_000), 1, "65536 bytes", id="large-part"),
    ],
)
async def test_a_bad_reply_is_a_failed_task_that_says_why(stage, endpoint, answer, attempts, cause):
    endpoint.replies = [answer]
    task = await outcome(
        stage, card(endpoint.url, streaming=True), timeout_seconds=0.3 if answer is HANG else 30
    )
    assert (task.state, task.attempt) == ("failed", attempts)
    assert cause in task.error.message


@pytest.mark.parametrize("binding", ["JSONRPC", "HTTP+JSON"])
async def test_garbage_in_the_older_version_is_no_different(stage, endpoint, binding):
    task = {"id": "r1", "status": {"message": {"content": [{}]}}}
    endpoint.replies = [reply(200, json.dumps({"result": task, "task": task}).encode())]
    assert "not A2A" in (await outcome(stage, card(endpoint.url, binding, "0.3"))).error.message


@pytest.mark.parametrize(
    ("start", "filler", "cause"),
    [
        pytest.param(b"HTTP/1.1 200 OK\r\n\r\n", b" " * 9999, "500000 bytes", id="body"),
        pytest.param(STREAM + b"data: ", b"x" * 9999, "500000 bytes", id="line"),
        pytest.param(STREAM, b": still here\n\n" * 999, "500000 bytes", id="comments"),
        pytest.param(STREAM, WORKING * 99, "2000 updates", id="updates"),
    ],
)
async def test_an_endless_reply_fails_once_and_names_the_limit(stage, start, filler, cause):
    async with endless(start, filler) as url:
        task = await outcome(stage, card(url, streaming=True))
    assert (task.state, task.attempt) == ("failed", 1)
    assert cause in task.error.message


@pytest.mark.parametrize(
    ("answer", "attempts", "cause"),
    [(HANG, 2, "within 0.3 s"), (b"\xff\xff", 2, "not A2A"), (b"x" * 600_000, 1, "500000 bytes")],
    ids=["hangs", "garbage", "oversize"],
)
@pytest.mark.parametrize("streaming", [True, False])
async def test_a_bad_grpc_reply_is_a_failed_task(stage, answer, attempts, cause, streaming):
    async def send(request, context):
        return await asyncio.Future() if answer is HANG else answer

    async def stream(request, context):
        yield await send(request, context)

    handlers = {
        "SendMessage": grpc.unary_unary_rpc_method_handler(send),
        "SendStreamingMessage": grpc.unary_stream_rpc_method_handler(stream),
    }
    server = grpc.aio.server(
        handlers=[grpc.method_handlers_generic_handler("lf.a2a.v1.A2AService", handlers)]
    )
    its_card = card(f"localhost:{server.add_insecure_port('localhost:0')}", "GRPC", streaming=streaming)
    await server.start()
    stage.push_async_callback(server.stop, None)
    task = await outcome(stage, its_card, timeout_seconds=0.3 if answer is HANG else 30)
    assert (task.state, task.attempt) == ("failed", attempts)
    assert cause in task.error.message


async def test_polls_that_fail_now_and_then_cost_no_attempt(stage, endpoint):
    blips = [reply(503), b"", reply(200, b"<html>"), result(task_json("WORKING"))]
    endpoint.replies = [result({"task": task_json("WORKING")}), *blips * 2, result(holding("COMPLETED", "a"))]
    task = await outcome(stage, card(endpoint.url))
    assert (task.state, task.attempt, task.output) == ("completed", 1, "a")


async def test_a_subscription_is_posted_as_the_official_client_does(stage, endpoint):
    working, done = (
        STREAM + b"data: %b\n\n" % json.dumps({"task": task_json(state)}).encode()
        for state in ("WORKING", "COMPLETED")
    )
    endpoint.replies = [working, done, reply(200, json.dumps(task_json("COMPLETED")).encode())]
    assert (await outcome(stage, card(endpoint.url, "HTTP+JSON", streaming=True))).state == "completed"
    assert endpoint.requests[1][:2] == ("POST", "/work/tasks/r1:subscribe?mode=a%20b")


async def test_a_server_that_dies_mid_stream_is_read_again(stage, endpoint):
    endpoint.replies = [
        STREAM + WORKING + piece("a") + b"data: {",
        b"",
        b"",
        result(holding("COMPLETED", "a", "b")),
    ]
    task = await outcome(stage, card(endpoint.url, streaming=True))
    assert (task.state, task.attempt, artifacts(task)) == ("completed", 1, {"a": "ab"})
    assert methods(endpoint) == ["SendStreamingMessage", "SubscribeToTask", "GetTask", "GetTask"]

    endpoint.replies = [STREAM + WORKING + piece("a"), b""]
    task = await outcome(stage, card(endpoint.url, streaming=True), timeout_seconds=0.5)
    assert (task.state, task.attempt, task.artifacts) == ("failed", 2, ())
    assert "could not be called" in task.error.message


async def test_a_server_that_lost_the_task_gets_the_same_message_again(stage, endpoint):
    lost = error(-32001, "no such task")
    endpoint.replies = [
        STREAM + WORKING + piece("a"),
        *[lost] * 3,
        result({"task": holding("COMPLETED", "b")}),
    ]
    task = await outcome(stage, card(endpoint.url, streaming=True))
    assert (task.state, artifacts(task)) == ("completed", {"a": "b"})
    first, *_, again = calls(endpoint)
    assert first == again


async def test_an_update_that_repeats_a_subscriptions_snapshot_is_not_kept(stage, endpoint):
    ending = event({"statusUpdate": {"taskId": "r1", "status": {"state": "TASK_STATE_COMPLETED"}}})
    endpoint.replies = [
        STREAM + WORKING,
        STREAM + event({"task": holding("WORKING", "a", "b")}) + piece("b", append=True) + ending,
        result(holding("COMPLETED", "a", "b")),
    ]
    agent = await stage.agent(card=card(endpoint.url, streaming=True))
    task = await stage.ended(await stage.admin.submit_task(agent, {}))
    assert (task.output, artifacts(task)) == ("ab", {"a": "ab"})


async def test_a_question_that_is_still_shown_after_its_answer_is_not_asked_again(stage, endpoint):
    asking = task_json("INPUT_REQUIRED")
    asking["status"]["message"] = {"messageId": "q", "parts": [{"text": "which?"}]}
    endpoint.replies = [result({"task": asking}), result(asking)] * 2 + [result(holding("COMPLETED", "ok"))]
    task = await outcome(stage, card(endpoint.url))
    await stage.admin.resume_task(task.task_id, "that")
    assert (await stage.ended(task)).output == "ok"
    assert methods(endpoint).count("SendMessage") == 2


async def test_a_cancel_between_attempts_is_passed_on(new_broker, endpoint):
    endpoint.replies = [result({"task": task_json("WORKING")}), reply(503)]
    async with Stage(new_broker(config={"tasks": {"retry_delay_seconds": 60}})) as stage:
        task = await stage.admin.submit_task(
            await stage.agent(card=card(endpoint.url), timeout_seconds=0.5), {}
        )
        await shows(stage, task, lambda now: now.error)
        endpoint.replies = [result(task_json("CANCELED"))]
        await stage.admin.cancel_task(task.task_id)
        await until(lambda: methods(endpoint)[-2:] == ["GetTask", "CancelTask"])


@pytest.mark.parametrize(
    ("binding", "version"), [(b, v) for b in ("JSONRPC", "HTTP+JSON") for v in ("1.0", "0.3")]
)
async def test_json_is_carried_exactly_over_http(stage, endpoint, binding, version):
    data = {"big": 9007199254740993, "data": {"metadata": [0.1, None]}}
    message = {
        ("JSONRPC", "1.0"): {"result": {"message": {"parts": [{"data": data}]}}},
        ("HTTP+JSON", "1.0"): {"message": {"parts": [{"data": data}]}},
        ("JSONRPC", "0.3"): {
            "result": {
                "id": "r1",
                "contextId": "c1",
                "status": {"state": "completed", "timestamp": "2030-01-31T12:00:00.5"},
                "artifacts": [{"artifactId": "a", "parts": [{"kind": "data", "data": data}]}],
            }
        },
        ("HTTP+JSON", "0.3"): {"message": {"content": [{"data": {"data": data}}]}},
    }
    endpoint.replies = [reply(200, json.dumps(message[binding, version]).encode())]
    agent = await stage.agent(card=card(endpoint.url, binding, version))
    assert (await stage.ended(await stage.admin.submit_task(agent, data))).output == data
    assert json.dumps(data, separators=(",", ":")).encode() in endpoint.requests[0].body


async def test_a_server_that_hangs_with_every_place_taken_holds_up_no_other(stage, endpoint):
    endpoint.replies = [HANG]
    stuck = await stage.agent(card=card(endpoint.url, streaming=True))
    tasks = [await stage.admin.submit_task(stuck, {}, max_attempts=1) for _ in range(20)]
    await until(lambda: endpoint.hanging == 16)
    _, agent = await attach(stage)
    assert (await stage.ended(await stage.admin.submit_task(agent, 1))).output == 1
    assert endpoint.hanging == 16
    for task in tasks:
        await stage.admin.cancel_task(task.task_id)


async def test_a_server_that_floods_every_place_holds_up_no_other(new_broker):
    broker = new_broker(config={"server": {"shutdown_seconds": 0.2}})
    async with Stage(broker) as stage:
        _, agent = await attach(stage)
        url = await stage.enter_async_context(endless(STREAM + WORKING, b"\n" * 2**16))
        noisy = await stage.agent(card=card(url, streaming=True))
        async with asyncio.timeout(PATIENCE_SECONDS):
            floods = await asyncio.gather(*(stage.admin.submit_task(noisy, {}) for _ in range(16)))
            for number in range(10):
                assert (await stage.ended(await stage.admin.submit_task(agent, number))).output == number
        for task in floods:
            assert (await stage.admin.cancel_task(task.task_id)).state == "canceled"
        await asyncio.to_thread(broker.stop)


async def test_a_reply_of_a_million_lists_is_refused_unread(new_broker, endpoint):
    endpoint.replies = [result({"task": task_json("COMPLETED", metadata={"junk": [[]] * 1_000_000})})]
    async with Stage(new_broker()) as stage:
        task = await outcome(stage, card(endpoint.url))
    assert (task.state, task.attempt) == ("failed", 1)
    assert "1000000 opening brackets" in task.error.message


@pytest.mark.parametrize("binding", ["HTTP+JSON", "GRPC"])
async def test_a_server_that_goes_away_for_good_fails_the_task(stage, binding):
    async def script(turn):
        await turn.begin("started")
        await asyncio.Future()

    remote, agent = await attach(stage, binding, script=script, registration={"timeout_seconds": 0.5})
    task = await stage.admin.submit_task(agent, {})
    await shows(stage, task, lambda now: now.status_message)
    await remote.__aexit__()
    task = await stage.ended(task)
    assert (task.state, task.attempt, task.error.reason) == ("failed", 3, "AGENT_FAILED")
    assert (
        "connect" if binding == "GRPC" else "could not be called: connection refused."
    ) in task.error.message
