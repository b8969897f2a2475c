"""Agents that are a plain HTTP endpoint."""

import asyncio
import gzip
import json

import pytest

import waypost
from tests.tasks.endpoint import HANG, Endpoint, reply
from tests.tasks.support import Stage, states, unique, until
from waypost import errors
from waypost.signing import verify_http
from waypost_broker.net.addresses import check_url, is_public
from waypost_broker.net.http import HttpClient, NoReply

CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


@pytest.fixture
async def endpoint():
    async with Endpoint() as server:
        yield server


async def outcome(stage, endpoint, *replies, **registration):
    endpoint.replies = list(replies)
    agent = await stage.agent(endpoint=endpoint.url, **registration)
    return await stage.ended(await stage.admin.submit_task(agent, {}, max_attempts=len(replies) + 1))


async def test_the_endpoint_gets_the_data_and_headers_under_the_brokers_signature(stage, endpoint):
    endpoint.replies = [reply(200, b'{"big": 9007199254740993}')]
    agent, schema = await stage.agent(endpoint=endpoint.url), await stage.schema()
    context = await stage.context({"name": "世界"}, schema)
    result = await stage.admin.execute(agent, context, intent="decision_approval")
    assert result.output == {"big": 9007199254740993}

    [(method, path, headers, body)] = endpoint.requests
    assert (method, path, json.loads(body)) == ("POST", "/work?mode=a%20b", {"name": "世界"})
    expected = {
        "content-type": "application/json",
        "x-context-id": context,
        "x-context-version": "1",
        "x-context-schema-id": schema,
        "x-task-id": result.task_id,
        "x-task-attempt": "1",
        "x-intent-type": "decision_approval",
        "idempotency-key": result.task_id,
    }
    assert {name: headers.get(name) for name in expected} == expected
    keys = await stage.admin.get_broker_keys()
    verify_http(keys, method, endpoint.url, headers, body)
    with pytest.raises(errors.InvalidSignature):
        verify_http(keys, method, endpoint.url, headers | {"x-context-version": "2"}, body)


async def test_a_busy_endpoint_is_tried_again_under_the_same_key(stage, endpoint):
    task = await outcome(stage, endpoint, reply(503), reply(429), reply(200, b"7"))
    assert (task.state, task.output) == ("completed", 7)
    sent = [(r.headers["x-task-attempt"], r.headers["idempotency-key"]) for r in endpoint.requests]
    assert sent == [(attempt, task.task_id) for attempt in "123"]


@pytest.mark.parametrize(
    ("answer", "attempts", "reason", "cause"),
    [
        pytest.param(reply(500, b"on fire"), 2, "AGENT_FAILED", "500. on fire", id="5xx"),
        pytest.param(reply(422, b"no \xff name"), 1, "AGENT_FAILED", "422. no", id="4xx"),
        pytest.param(reply(200, b"<html>"), 1, "MALFORMED_INPUT", "not valid JSON", id="not-json"),
        pytest.param(reply(200, b"1" * 5000), 1, "TOO_LARGE", "4096", id="oversize"),
        pytest.param(
            reply(200, gzip.compress(b" " * 10**6), "Content-Encoding: gzip"),
            1,
            "TOO_LARGE",
            "4096",
            id="gzip",
        ),
        pytest.param(b"\x00\xff\xfe\r\n\r\n", 2, "AGENT_FAILED", "could not be called", id="not-http"),
        pytest.param(b"", 2, "AGENT_FAILED", "could not be called", id="hangs-up"),
        pytest.param(reply(200, b"12345")[:-2], 2, "AGENT_FAILED", "could not be called", id="cut-short"),
        pytest.param(CHUNKED + b"\xffz\r\n", 2, "AGENT_FAILED", "could not be called", id="bad-chunk"),
        pytest.param(
            reply(200, b"plain", "Content-Encoding: gzip"),
            2,
            "AGENT_FAILED",
            "could not be called",
            id="bad-gzip",
        ),
    ],
)
async def test_a_bad_reply_is_a_failed_task_that_says_why(tight, endpoint, answer, attempts, reason, cause):
    task = await outcome(tight, endpoint, answer)
    assert (task.state, task.attempt, task.error.reason) == ("failed", attempts, reason)
    assert cause in task.error.message


async def test_the_reply_must_fit_the_output_schema(stage, endpoint):
    task = await outcome(stage, endpoint, reply(200, b"{}"), output_schema=await stage.schema(["score"]))
    assert (task.state, task.error.reason) == ("failed", "SCHEMA_VIOLATION")


async def test_a_redirect_is_not_followed(stage, endpoint):
    async with Endpoint() as elsewhere:
        task = await outcome(stage, endpoint, reply(307, b"", f"Location: {elsewhere.url}"))
    assert (task.state, task.attempt, elsewhere.requests) == ("failed", 1, [])
    assert "307" in task.error.message


async def test_an_endpoint_that_hangs_times_out(stage, endpoint):
    task = await outcome(stage, endpoint, HANG, timeout_seconds=0.1)
    assert (task.state, task.attempt) == ("failed", 2)
    assert "within 0.1 s" in task.error.message


async def test_calls_are_limited_and_a_cancel_hangs_up_and_frees_its_place(tight, endpoint):
    endpoint.replies = [HANG, HANG, reply(200, b"3")]
    agent = await tight.agent(endpoint=endpoint.url)
    first, second, third = [await tight.admin.submit_task(agent, n) for n in range(3)]
    await until(lambda: endpoint.hanging == 2)
    assert (await tight.admin.get_task(third.task_id)).state == "submitted"

    await tight.admin.cancel_task(first.task_id)
    assert (await tight.ended(third)).output == 3
    await tight.admin.cancel_task(second.task_id)
    await until(lambda: endpoint.hanging == 0)


async def test_an_endpoint_that_misses_its_probes_is_inactive_until_it_recovers(tight, endpoint):
    endpoint.health = reply(404)
    agent = await tight.agent(endpoint=endpoint.url)
    await until(lambda: endpoint.probes > 3)
    assert (await tight.admin.get_agent(agent)).status == "active"

    endpoint.health = reply(503)
    await tight.status_becomes(agent, "inactive")
    task = await tight.admin.submit_task(agent, {})
    await until(lambda goal=endpoint.probes + 2: endpoint.probes >= goal)
    assert endpoint.requests == []

    endpoint.health = reply(200)
    assert states(await tight.events(task)) == ["submitted", "working", "completed"]
    assert (await tight.admin.get_agent(agent)).status == "active"


async def test_tasks_follow_the_registration_from_one_endpoint_to_the_next(stage, endpoint):
    agent = await stage.agent(endpoint=endpoint.url)
    await stage.admin.register_agent(agent, endpoint="")
    await stage.status_becomes(agent, "inactive")
    task = await stage.admin.submit_task(agent, {})
    async with Endpoint() as successor:
        await stage.admin.register_agent(agent, endpoint=successor.url)
        assert (await stage.ended(task)).state == "completed"
    assert (len(endpoint.requests), len(successor.requests)) == (0, 1)


async def test_a_call_cut_off_by_a_shutdown_is_made_again_after_it(new_broker, endpoint):
    broker = new_broker(config={"server": {"shutdown_seconds": 0.3, "node_lease_seconds": 600}})
    endpoint.replies = [HANG, reply(200, b"2")]
    async with Stage(broker) as stage:
        task = await stage.admin.submit_task(await stage.agent(endpoint=endpoint.url), {}, max_attempts=1)
        await until(lambda: endpoint.hanging)
        await asyncio.to_thread(broker.restart)
        ended = await stage.ended(task)
    assert (ended.output, ended.attempt) == (2, 2)


async def test_an_enrolment_token_cannot_register_a_private_endpoint(stage, endpoint):
    newcomer = stage.client(token=(await stage.admin.create_token("enrolment-token")).token)
    for host in ("127.0.0.1", "localhost"):
        with pytest.raises(errors.PermissionDenied, match="endpoint"):
            await newcomer.register_agent(unique("agent"), endpoint=f"http://{host}:{endpoint.port}/")


async def test_a_name_that_resolves_to_a_private_address_is_refused_at_the_connection(endpoint):
    client = HttpClient(waypost.generate_key())

    def send(allow_private):
        url = f"http://localhost:{endpoint.port}/"
        return client.send("POST", url, {}, b"1", allow_private=allow_private, seconds=10, max_bytes=100)

    try:
        assert await send(allow_private=True) == (200, b"{}")
        with pytest.raises(NoReply, match="private address"):
            await send(allow_private=False)
    finally:
        await client.close()
    assert len(endpoint.requests) == 1


def test_only_public_addresses_pass_the_guard():
    """These are judged as text, and never connected to."""
    private = ["127.0.0.1", "10.1.2.3", "172.16.0.1", "169.254.1.1", "100.64.0.1", "0.0.0.0", "224.0.0.1"]
    private += ["::1", "fd00::1", "fe80::1", "::ffff:10.1.2.3", "2002:a01:203::", "64:ff9b::a01:203", "127.1"]
    assert [host for host in private if is_public(host)] == []
    assert all(map(is_public, ["93.184.216.34", "2606:2800:220:1::1"]))
    for host in private:
        with pytest.raises(errors.PermissionDenied):
            check_url(f"http://[{host}]/" if ":" in host else f"http://{host}/", "endpoint", False)
    for url in (
        "ftp://a.example/",
        "http://",
        "http://a.example:99999/",
        "http://me:pw@a.example/",
        "http://a b/",
    ):
        with pytest.raises(errors.InvalidRequest):
            check_url(url, "endpoint", True)
