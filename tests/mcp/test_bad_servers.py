"""The broker's MCP client against servers that misbehave, or use the protocol's rarer parts."""

import asyncio
import itertools
import json

import pytest
from aiohttp import web
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.tasks.support import until
from waypost.errors import OutcomeUnknown, ToolFailed, ToolUnavailable
from waypost_broker import metrics
from waypost_broker.config import Config, Tools
from waypost_broker.net.sse import EventReader
from waypost_broker.outbound.mcp.upstreams import McpUpstreams
from waypost_broker.tools.upstream import Link

PAY = "tools/call", {"name": "pay", "arguments": {"region": "eu"}}


def result(message, **fields):
    return {"jsonrpc": "2.0", "id": message["id"], "result": {"content": [], **fields}}


def error(message, code, text="No.", status=200):
    body = {"jsonrpc": "2.0", "id": message["id"], "error": {"code": code, "message": text}}
    return web.json_response(body, status=status)


def events(text):
    return web.Response(text=text, content_type="text/event-stream")


async def fine(_request, message):
    return web.json_response(result(message))


class Script:
    """It greets properly, and leaves calls to `on_call` and GETs to `on_get`."""

    def __init__(self):
        self.is_current, self.on_call, self.on_get = True, fine, None
        self.calls, self.tools, self.refusal = [], [], 400

    async def handle(self, request):
        if request.method != "POST":
            return await self.on_get(request) if request.method == "GET" else web.Response()
        message = await request.json()
        match message.get("method"):
            case "tools/call":
                self.calls.append(request)
                return await self.on_call(request, message)
            case "server/discover" if self.is_current:
                return web.json_response(result(message, supportedVersions=["2026-07-28"]))
            case "tools/list":
                return web.json_response(result(message, tools=self.tools))
            case "initialize":
                greeting = result(message, protocolVersion="2025-03-26")
                return web.json_response(greeting, headers={"Mcp-Session-Id": "s1"})
        return web.Response(status=self.refusal if "id" in message else 202)

    def request(self, method=PAY[0], params=PAY[1], **changes):
        link = Link("default", "erp", self.url, 20, None, {})._replace(**changes)
        return self.upstreams.request(link, method, params)


@pytest.fixture
async def script():
    script = Script()
    script.upstreams = McpUpstreams(
        Config(tools=Tools(reply_bytes=2000, breaker_failures=3, breaker_seconds=0.3))
    )
    runner = web.ServerRunner(web.Server(script.handle), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    script.url = f"http://127.0.0.1:{runner.addresses[0][1]}/mcp"
    yield script
    await script.upstreams.close()
    await runner.cleanup()


def answers(make):
    async def on_call(request, message):
        return make(request, message)

    return on_call


@pytest.mark.parametrize(
    ("reply", "expected", "words"),
    [
        (lambda *_: web.Response(status=401), ToolUnavailable, "refused the request with HTTP 401"),
        (lambda *_: web.Response(status=429), ToolUnavailable, "HTTP 429"),
        (lambda *_: web.Response(status=307, headers={"Location": "/mcp"}), ToolUnavailable, "redirects"),
        (lambda *_: web.Response(status=303, headers={"Location": "/mcp"}), OutcomeUnknown, "HTTP 303"),
        (lambda *_: web.Response(status=503), OutcomeUnknown, "HTTP 503"),
        (lambda _, message: error(message, -32603, status=500), OutcomeUnknown, "HTTP 500"),
        (lambda _, message: error(message, -32000, status=400), ToolFailed, "No."),
        (lambda *_: web.Response(status=202), OutcomeUnknown, "before it had answered"),
        (lambda *_: web.Response(text="<html>"), OutcomeUnknown, "not JSON-RPC"),
        (lambda *_: web.json_response(result({"id": "other"})), OutcomeUnknown, "before it had answered"),
        (lambda _, message: web.json_response({"id": message["id"]}), OutcomeUnknown, "neither a result"),
        (lambda _, message: web.json_response(result(message, x="x" * 2000)), OutcomeUnknown, "over 2000"),
        (lambda *_: events("data: " + "x" * 2000), OutcomeUnknown, "over 2000"),
        (lambda *_: events(": only a comment\n\n"), OutcomeUnknown, "before it had answered"),
        (
            lambda request, _: request.transport.abort() or web.Response(),
            OutcomeUnknown,
            "closed the connection",
        ),
    ],
)
async def test_each_failure_says_whether_the_call_may_have_run_and_is_not_sent_again(
    script, reply, expected, words
):
    await script.request()
    script.on_call = answers(reply)
    with pytest.raises(ToolFailed, match=words) as raised:
        await script.request()
    assert type(raised.value) is expected and len(script.calls) == 2


async def test_the_breaker_opens_lets_one_trial_through_and_closes(script):
    def gauge():
        return metrics.REGISTRY.get_sample_value(
            "waypost_tool_circuit_open", {"tenant": "default", "server": "erp"}
        )

    script.on_call = answers(lambda *_: web.Response(status=500))
    for _ in range(3):
        with pytest.raises(OutcomeUnknown):
            await script.request()
    assert script.upstreams.is_open("default", "erp") and gauge() == 1
    with pytest.raises(ToolUnavailable, match="keeps failing"):
        await script.request()
    assert len(script.calls) == 3
    script.on_call = fine
    await script.request(tenant="other")
    await until(lambda: not script.upstreams.is_open("default", "erp"))
    trial, beside = await asyncio.gather(script.request(), script.request(), return_exceptions=True)
    assert trial["resultType"] == "complete" and beside.details["circuit_open"]
    assert not script.upstreams.is_open("default", "erp") and gauge() == 0


async def test_a_refused_credential_or_a_tools_own_error_does_not_open_the_breaker(script):
    for reply in (lambda *_: web.Response(status=403), lambda _, message: error(message, -32602)):
        script.on_call = answers(reply)
        for _ in range(4):
            with pytest.raises(ToolFailed):
                await script.request()
    assert len(script.calls) == 8


async def test_a_secret_that_cannot_be_a_header_is_not_sent_or_shown(script):
    with pytest.raises(ToolUnavailable, match="no header may hold") as raised:
        await script.request(credential=("X-Key", "top\r\nsecret"))
    assert "top" not in raised.value.message and not script.calls


async def test_arguments_are_mirrored_in_headers_also_after_the_schema_changed(script):
    async def strict(request, message):
        return (
            await fine(request, message)
            if "Mcp-Param-Region" in request.headers
            else error(message, -32020, status=400)
        )

    await script.request()
    region = {"type": "string", "x-mcp-header": "Region"}
    script.tools, script.on_call = (
        [{"name": "pay", "inputSchema": {"properties": {"region": region}}}],
        strict,
    )
    await script.request()
    assert [call.headers.get("Mcp-Param-Region") for call in script.calls] == [None, None, "eu"]


async def test_an_older_servers_closed_stream_is_resumed_and_the_call_not_repeated(script):
    sent = []

    async def resumed(request):
        assert request.headers["Last-Event-ID"] == "7"
        return events(f"id: 8\ndata: {json.dumps(result(sent[0], late=True))}\n\n")

    script.is_current, script.on_get = False, resumed
    script.on_call = answers(
        lambda _, message: sent.append(message) or events("id: 7\nretry: 1\ndata:\n\nid: 9\nda")
    )
    assert (await script.request())["late"] and len(script.calls) == 1


@pytest.mark.parametrize("status", [401, 422, 500])
async def test_an_older_server_is_known_by_any_refusal_of_the_probe(script, status):
    script.is_current, script.refusal = False, status
    assert (await script.request())["resultType"] == "complete"
    assert script.calls[0].headers["Mcp-Session-Id"] == "s1"


async def test_a_wrong_path_is_pointed_out(script, shops):
    with pytest.raises(ToolUnavailable, match=r"HTTP 404.*usually ends in /mcp"):
        await script.request(url=shops["older"].url.removesuffix("/mcp"))


@pytest.mark.parametrize("start", ["\ufeff", "event: ping\ndata: 2026-12-30 10:00\n\n", "event: message\n"])
async def test_a_byte_order_mark_and_keep_alive_events_are_passed_over(script, start):
    script.on_call = answers(
        lambda _, message: events(f"{start}data: {json.dumps(result(message, x=1))}\n\n")
    )
    assert (await script.request())["x"] == 1


async def test_a_tool_with_a_wrong_header_annotation_is_left_out(script):
    script.tools = [
        {"name": kind, "inputSchema": {"properties": {"a": {"type": kind, "x-mcp-header": "A"}}}}
        for kind in ("string", "number")
    ]
    assert [tool["name"] for tool in (await script.request("tools/list", {}))["tools"]] == ["string"]


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.sampled_from(["\n", "\r", "\r\n"]), st.lists(st.integers(1, 60), max_size=6, unique=True))
def test_a_stream_reads_the_same_however_it_is_cut(ending, cuts):
    stream = "id: 1\ndata: a\n\nretry: 250\nid: 2\ndata: b\n\nid: 3\ndata: c\n".replace("\n", ending).encode()
    reader, places = EventReader(100), [0, *sorted(cuts), None]
    pieces = [stream[start:end] for start, end in itertools.pairwise(places)]
    assert [data.strip() for piece in pieces if piece for data in reader.feed(piece)] == [b"a", b"b"]
    assert (reader.last_id, reader.retry_seconds) == ("2", 0.25)
