"""The edge on a real socket with a scripted gate, for what a whole broker cannot be made to show."""

import asyncio
import socket

import httpx
import pytest

from waypost.v1 import tasks_pb2
from waypost_broker.config import Config
from waypost_broker.edges.rest import connection, intake
from waypost_broker.edges.rest.app import create_app
from waypost_broker.edges.rest.server import HttpServer
from waypost_broker.gate.gate import Gate


class ScriptedGate:
    refusal = Gate.refusal

    def __init__(self):
        self.authenticator = self
        self.stream_closed = asyncio.Event()

    async def http(self, request):
        return None

    async def call(self, *_):
        raise KeyError("a private detail")

    async def open_stream(self, *_):
        return self._one_event()

    async def _one_event(self):
        try:
            yield tasks_pb2.TaskEvent(number=1)
            await asyncio.Event().wait()
        finally:
            self.stream_closed.set()


class NeverReady:
    async def is_ready(self):
        return False


@pytest.fixture
def gate():
    return ScriptedGate()


@pytest.fixture
async def port(gate):
    listener = socket.create_server(("127.0.0.1", 0))
    server = HttpServer(create_app(gate, Config(), NeverReady(), None, []), listener, None, 1)
    await server.start()
    yield listener.getsockname()[1]
    await server.stop()


@pytest.fixture
async def client(port):
    async with httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client:
        yield client


@pytest.fixture
async def wire(port):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    yield reader, writer
    writer.close()


async def test_a_disconnect_closes_the_stream(gate, client):
    async with client.stream("GET", "/v1/tasks/t/events") as reply:
        await anext(reply.aiter_bytes())
    await gate.stream_closed.wait()


async def test_a_fault_shows_only_its_trace_id(client):
    reply = await client.get("/v1/caller")
    assert (reply.status_code, reply.json()["error"]["trace_id"]) == (500, reply.headers["X-Trace-ID"])
    assert "private" not in reply.text


async def test_an_unready_broker_is_alive_but_says_retry(client):
    assert (await client.get("/healthz")).status_code == 200
    reply = await client.get("/readyz")
    assert (reply.status_code, reply.headers["Retry-After"]) == (503, "1")


async def test_an_announced_oversize_is_refused_before_the_body(wire):
    reader, writer = wire
    writer.write(b"POST /v1/tasks HTTP/1.1\r\nHost: a\r\nContent-Length: 99999999\r\n\r\n")
    assert b" 413 " in await reader.readline()


async def test_a_stalled_body_times_out(wire, monkeypatch):
    monkeypatch.setattr(intake, "BODY_SECONDS", 0.01)
    reader, writer = wire
    writer.write(b"POST /v1/tasks HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n{")
    assert b" 400 " in await reader.readuntil(b"did not arrive")


async def test_endless_headers_are_refused(wire):
    reader, writer = wire
    writer.write(b"GET /healthz HTTP/1.1\r\nX: ".ljust(connection.HEAD_BYTES + 1, b"a"))
    assert b"headers are over" in await reader.read()


async def test_a_silent_connection_is_closed(port, monkeypatch):
    monkeypatch.setattr(connection, "HEAD_SECONDS", 0.01)
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    assert await reader.read() == b""
    writer.close()


@pytest.mark.parametrize("head", [b"\x16\x03\x01", b"CONNECT a:1 HTTP/1.1\r\nUpgrade: a\r\n\r\n"])
async def test_another_protocol_is_refused(wire, head):
    reader, writer = wire
    writer.write(head)
    assert (await reader.read()).startswith(b"HTTP/1.1 400 ")
