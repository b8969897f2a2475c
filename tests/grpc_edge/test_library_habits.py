"""What gRPC's libraries do unasked: proxies, retries and logging."""

import json
import socket

import grpc
import pytest

from tests.conftest import running_broker
from tests.tasks.support import Stage
from tests.trust.wire import PATIENCE, bearer, until
from waypost import errors
from waypost.v1 import contexts_pb2, contexts_pb2_grpc


@pytest.fixture(scope="module")
def lone():
    # The keep-alive is more milliseconds than gRPC can take.
    config = {"server": {"keepalive_seconds": 3e6}, "limits": {"context_calls_per_second": 2}}
    with running_broker(config=config) as broker:
        yield broker


async def test_the_environments_proxy_is_used_for_other_machines_only(lone, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        monkeypatch.setenv("grpc_proxy", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        monkeypatch.setenv("no_grpc_proxy", "")
        for host in ("127.0.0.1", "localhost", "dns:///localhost"):
            async with lone.client(address=f"{host}:{lone.grpc_port}", timeout=5) as client:
                assert await client.register_agent("near")
        async with lone.client(address="broker.invalid:50051", timeout=0.2) as client:
            with pytest.raises(errors.Unavailable):
                await client.get_agent("near")
            proxy.settimeout(PATIENCE)
            with proxy.accept()[0] as tunnel:
                assert tunnel.recv(100).startswith(b"CONNECT broker.invalid:50051 ")


async def test_a_stubs_retry_policy_waits_as_long_as_the_broker_says(lone):
    policy = {
        "maxAttempts": 2,
        "initialBackoff": "0.001s",
        "maxBackoff": "0.001s",
        "backoffMultiplier": 1,
        "retryableStatusCodes": ["RESOURCE_EXHAUSTED"],
    }
    service = json.dumps({"methodConfig": [{"name": [{}], "retryPolicy": policy}]})
    options = [("grpc.service_config", service), ("grpc.enable_http_proxy", 0)]
    async with Stage(lone) as stage, grpc.aio.insecure_channel(lone.address, options) as channel:
        context = await stage.context({})
        update, version = contexts_pb2_grpc.ContextServiceStub(channel).ReplaceContext, 1
        while not stage.metric("waypost_requests_total", outcome="RATE_LIMITED"):
            request = contexts_pb2.ReplaceContextRequest(context_id=context, version=version, data=b"{}")
            version = (await update(request, metadata=bearer(lone.admin_token))).version
            assert version < 50


def test_a_token_with_a_byte_that_is_not_utf8_stays_out_of_the_log(lone):
    """No gRPC library sends one, but a proxy passes it on."""
    headers = {
        b":method": b"POST",
        b":scheme": b"http",
        b":path": b"/waypost.v1.TaskService/ListTasks",
        b":authority": b"localhost",
        b"te": b"trailers",
        b"content-type": b"application/grpc",
        b"authorization": f"Bearer {lone.admin_token}\xff".encode("latin-1"),
    }
    block = b"".join(b"\0%c%b%c%b" % (len(name), name, len(value), value) for name, value in headers.items())
    settings, heading, data = _frame(4, 0, 0, b""), _frame(1, 4, 1, block), _frame(0, 1, 1, bytes(5))
    with socket.create_connection(("127.0.0.1", lone.grpc_port)) as connection:
        connection.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + settings + heading + data)
        until(lambda: "UNAUTHENTICATED" in lone.log_path.read_text())
    assert lone.admin_token not in lone.log_path.read_text()


def _frame(kind, flags, stream, payload):
    return len(payload).to_bytes(3) + bytes((kind, flags)) + stream.to_bytes(4) + payload
