"""The broker's MCP client against real servers on each revision."""

import asyncio

import pytest
from mcp_types import CLIENT_CAPABILITIES_META_KEY, LOG_LEVEL_META_KEY

from tests.mcp.support import CURRENT, OLDER, SSE, Upstream
from waypost.errors import OutcomeUnknown, ToolFailed, ToolUnavailable
from waypost_broker.config import Config, Tools
from waypost_broker.outbound.mcp.upstreams import McpUpstreams
from waypost_broker.tools.upstream import Link

ELICITS = {CLIENT_CAPABILITIES_META_KEY: {"elicitation": {"form": {}}}}
RED = {"action": "accept", "content": {"colour": "red"}}


@pytest.fixture(scope="module", params=[CURRENT, OLDER, SSE])
def running(request):
    with Upstream(revision=request.param) as upstream:
        yield upstream


@pytest.fixture
def server(running):
    running.requests.clear()
    running.effects.clear()
    return running


@pytest.fixture
async def upstreams():
    upstreams = McpUpstreams(Config(tools=Tools(parked_calls=2)))
    yield upstreams
    await upstreams.close()


def link(server, **changes):
    return Link("default", "shop", server.url, 20, None, {})._replace(**changes)


def call(name, meta=None, **arguments):
    return "tools/call", {"name": name, "arguments": arguments, "_meta": meta or {}}


def answering(request, asked, answer=RED):
    [name] = asked["inputRequests"]
    return request[0], request[1] | {"inputResponses": {name: answer}, "requestState": asked["requestState"]}


async def test_calls_share_a_session_and_its_connections(upstreams, server):
    for number in range(10):
        result = await upstreams.request(link(server), *call("add", a=2**70, b=number))
        assert (result["resultType"], result["structuredContent"]) == ("complete", {"result": 2**70 + number})
    calls = server.received("tools/call")
    assert len({headers.get("mcp-session-id") for headers in calls}) == 1
    assert len({headers["port"] for headers in calls}) < 5
    assert len(server.received("server/discover")) == 1


async def test_no_session_is_shared_between_credentials_or_callers(upstreams):
    with Upstream(revision=OLDER) as server:
        one, two = ("Authorization", "Bearer one"), ("Authorization", "Bearer two")
        for credential, caller in [(one, "a"), (two, "a"), (one, "b")] * 2:
            terms = link(server, credential=credential, caller=caller, headers={"X-User": "张三\r\n"})
            await upstreams.request(terms, *call("add", a=1, b=1))
    calls = server.received("tools/call")
    sessions = [headers["mcp-session-id"] for headers in calls]
    assert len(set(sessions)) == 3 and sessions[:3] == sessions[3:]
    assert [headers["authorization"] for headers in calls[:2]] == ["Bearer one", "Bearer two"]
    assert calls[0]["x-user"] == "=?base64?5byg5LiJDQo=?="


async def test_notifications_reach_only_their_own_request(upstreams, server):
    async def heard(label):
        notifications = []

        async def note(notification):
            notifications.append(notification["params"].get("message") or notification["params"]["data"])

        meta = {"progressToken": "same", LOG_LEVEL_META_KEY: "info"}
        await upstreams.request(link(server), *call("count", meta, label=label), note)
        return notifications

    for label, notifications in zip("abc", await asyncio.gather(*map(heard, "abc")), strict=True):
        assert notifications == [label, f"{label} 1", label, f"{label} 2", label, f"{label} 3"]


async def test_questions_come_as_input_required_and_answers_find_their_calls(upstreams, server):
    door, wall = call("paint", ELICITS, thing="door"), call("paint", ELICITS, thing="wall")
    asked = [await upstreams.request(link(server), *request) for request in (door, wall)]
    [question] = asked[0]["inputRequests"].values()
    assert (question["method"], question["params"]["message"]) == (
        "elicitation/create",
        "Which colour for the door?",
    )
    declined = await upstreams.request(link(server), *answering(wall, asked[1], {"action": "decline"}))
    accepted = await upstreams.request(link(server), *answering(door, asked[0]))
    assert [result["content"][0]["text"] for result in (accepted, declined)] == ["red door", "unpainted wall"]


async def test_a_parked_call_is_its_callers_alone_is_never_sent_again_and_is_bounded(upstreams):
    with Upstream(revision=OLDER) as server:
        request = call("paint", ELICITS, thing="door")
        asked = await upstreams.request(link(server), *request)
        with pytest.raises(OutcomeUnknown):
            await upstreams.request(link(server, caller="other"), *answering(request, asked))
        second = await upstreams.request(link(server), *request)
        with pytest.raises(ToolFailed, match="cannot answer this now"):
            await upstreams.request(link(server), *request)
        await upstreams.request(link(server), *answering(request, asked))
        with pytest.raises(OutcomeUnknown):
            await upstreams.request(link(server), *answering(request, asked))
        await upstreams.request(link(server), *answering(request, second))
    assert server.effects == ["door", "door"] and len(server.received("tools/call")) == 3


async def test_a_call_that_times_out_after_its_effect_is_unknown_and_sent_once(upstreams, server):
    await upstreams.request(link(server), "tools/list", {})
    with pytest.raises(OutcomeUnknown, match=r"did not answer within 0\.5 s"):
        await upstreams.request(link(server, seconds=0.5), *call("pay", order_id="A1", then_wait=60))
    await upstreams.request(link(server), *call("pay", order_id="A2"))
    assert sorted(server.effects) == ["A1", "A2"]


@pytest.mark.parametrize(
    ("before", "after"), [(OLDER, OLDER), (SSE, SSE), (CURRENT, OLDER), (OLDER, CURRENT)]
)
async def test_a_restarted_server_is_called_again_with_no_false_unknown(upstreams, before, after):
    with Upstream(revision=before) as server:
        await upstreams.request(link(server), *call("pay", order_id="A1"))
        await asyncio.to_thread(server.stop)
        server.revision = after
        server.start()
        await upstreams.request(link(server), *call("pay", order_id="A2"))
        await asyncio.to_thread(server.stop)
        with pytest.raises(ToolUnavailable, match="cannot be reached: connection refused"):
            await upstreams.request(link(server), *call("pay", order_id="A3"))
    assert server.effects == ["A1", "A2"]


@pytest.mark.parametrize("revision", [CURRENT, OLDER, SSE])
async def test_a_server_that_stops_during_a_call_leaves_it_unknown(upstreams, revision):
    with Upstream(revision=revision) as server:
        paying = asyncio.create_task(
            upstreams.request(link(server), *call("pay", order_id="A", then_wait=60))
        )
        while not server.effects:
            await asyncio.sleep(0.01)
        await asyncio.to_thread(server.stop)
        with pytest.raises(OutcomeUnknown):
            await paying


async def test_errors_lose_their_stack_traces_and_the_credential(upstreams, server):
    terms = link(server, credential=("Authorization", "Bearer s3cret-value"))
    text = (
        'Traceback (most recent call last):\n  File "erp.py", line 3, in pay\n    post()\n'
        "KeyError: s3cret-value\n    at pay (/srv/erp.js:10:3)"
    )
    with pytest.raises(ToolFailed) as raised:
        await upstreams.request(terms, *call("complain", text=text, as_protocol_error=True))
    assert type(raised.value) is ToolFailed and raised.value.message == "KeyError: [redacted]"
    assert raised.value.details == {
        "server": "shop",
        "code": -32050,
        "data": {"said": "KeyError: [redacted]\n"},
    }
    result = await upstreams.request(terms, *call("complain", text=text))
    assert result["isError"] and result["content"][0]["text"].endswith(": KeyError: [redacted]\n")
