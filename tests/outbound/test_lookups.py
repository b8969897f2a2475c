"""Names that are slow, unknown or partly refused. The system's resolver is replaced, so no query leaves."""

import asyncio
import contextlib
import socket
import threading

import pytest

import waypost
from tests.tasks.support import PATIENCE_SECONDS, until
from waypost_broker.net.addresses import GrpcAddress, resolve
from waypost_broker.net.http import HttpClient, NoReply

KNOWN = {"quick.invalid": ["127.0.0.1"], "mixed.invalid": ["127.0.0.1", "127.0.0.2"]}


@pytest.fixture
def stuck(monkeypatch):
    """The names whose lookups have begun, and will not end before the test does."""
    names, over = [], threading.Event()

    def getaddrinfo(host, port, *_, **__):
        if host.startswith("silent"):
            names.append(host)
            over.wait()
        if host not in KNOWN:
            raise socket.gaierror(socket.EAI_NONAME, "unknown")
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (address, port or 0)) for address in KNOWN[host]]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    yield names
    over.set()


@pytest.fixture
async def get(stuck):
    client = HttpClient(waypost.generate_key(), lambda address: address == "127.0.0.1")
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(client.close)
        yield lambda place: client.status(
            "GET", f"http://{place}/", {}, b"", allow_private=False, seconds=PATIENCE_SECONDS
        )


async def test_silent_name_servers_hold_up_no_other_name(stuck, get, endpoint):
    calls = [get(f"silent{number}.invalid:{endpoint.port}") for number in range(40)]
    calls += [resolve(GrpcAddress("silent.invalid", endpoint.port, False), True) for _ in range(16)]
    waiting = list(map(asyncio.create_task, calls))
    await until(lambda: len(set(stuck)) == 41)
    assert await get(f"quick.invalid:{endpoint.port}") == 200
    assert len(stuck) == 41
    for call in waiting:
        call.cancel()
    await asyncio.wait(waiting)


async def test_an_unknown_name_is_the_cause(get, endpoint):
    with pytest.raises(NoReply) as failure:
        await get(f"other.invalid:{endpoint.port}")
    assert isinstance(failure.value.error, socket.gaierror)


async def test_a_server_that_is_down_is_not_taken_for_its_refused_second_address(get):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(NoReply) as failure:
            await get(f"mixed.invalid:{closed.getsockname()[1]}")
    assert isinstance(failure.value.error, ConnectionRefusedError)
