import asyncio
import contextlib
import socket
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import grpc
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

import waypost
from tests.sdk.support import MAX_CALLS
from tests.tasks.support import collect, until
from waypost import _pending, errors
from waypost.testing import Broker
from waypost.v1 import contexts_pb2, errors_pb2, session_pb2, session_pb2_grpc


async def note(client):
    return (await client.create_context("note_v1", {"count": 0})).context_id


async def test_a_write_whose_reply_is_lost_is_applied_once(shared_broker, admin, proxy):
    async with shared_broker.client(address=proxy.address) as client:
        context_id = await note(client)
        proxy.deaf = True
        writing = asyncio.create_task(client.replace_context(context_id, {"count": 1}, version=1))
        await anext(admin.watch_context(context_id, after=1))
        proxy.cut()
        assert (await writing).version == 2
    assert (await admin.get_context(context_id)).version == 2


async def test_a_token_whose_reply_is_lost_is_replaced(shared_broker, admin, proxy, name):
    async with shared_broker.client(address=proxy.address) as client:
        await client.register_agent(name)
        proxy.deaf = True
        creating = asyncio.create_task(client.create_token("agent-token", name))
        while not await collect(admin.list_credentials(principal=name)):
            pass
        proxy.cut()
        issued = await creating
    assert issued.token
    assert [c async for c in admin.list_credentials(principal=name) if not c.revoked_at] == [
        issued.credential
    ]


async def test_a_silent_broker_is_hung_up_on(shared_broker, proxy):
    async with shared_broker.client(address=proxy.address) as client:
        await client.get_caller()
        proxy.deaf = True
        asking = asyncio.create_task(client.get_caller())
        await until(lambda: not client._session.connected)
        proxy.cut()
        await asking


async def test_a_watch_resumes_with_no_gap_or_repeat(shared_broker, admin, proxy):
    context_id = await note(admin)
    async with shared_broker.client(address=proxy.address) as client:
        versions = client.watch_context(context_id)
        seen = [(await anext(versions)).version]
        for version in range(1, 10, 3):
            proxy.deaf = True
            for step in range(3):
                await admin.replace_context(context_id, {"count": 0}, version=version + step)
            proxy.cut()
            seen += [(await anext(versions)).version for _ in range(3)]
    assert seen == [*range(1, 11)]


async def test_a_slow_reader_is_set_aside_and_misses_nothing(admin, monkeypatch):
    monkeypatch.setattr(_pending, "FEED_BYTES", 1000)
    context_id = await note(admin)
    versions = admin.watch_context(context_id)
    await anext(versions)
    for version in range(1, 40):
        await admin.replace_context(context_id, {"count": version}, version=version)
    await until(lambda: not admin._session._sent)
    assert [(await anext(versions)).version for _ in range(39)] == [*range(2, 41)]


async def test_calls_beyond_the_limit_wait_and_abandoned_ones_free_their_place(admin):
    context_id = await note(admin)
    watches = [admin.watch_context(context_id) for _ in range(MAX_CALLS)]
    await asyncio.gather(*map(anext, watches))
    waiting = asyncio.gather(*(admin.get_caller() for _ in range(3 * MAX_CALLS)))
    await until(lambda: len(admin._session._unsent) == 3 * MAX_CALLS)
    await watches.pop().aclose()
    await waiting


async def test_a_call_waits_for_places_that_abandoned_changes_still_hold(admin, name):
    await admin.register_agent(name)
    context_id = await note(admin)
    executions = [admin.execute(name, context_id, deadline_seconds=0.5) for _ in range(MAX_CALLS)]
    abandoned = asyncio.gather(*executions, return_exceptions=True)
    await until(lambda: len(admin._session._sent) == MAX_CALLS)
    abandoned.cancel()
    await asyncio.wait([abandoned])
    assert abandoned.exception()
    await admin.get_caller()


async def test_big_requests_are_split_over_frames_and_one_too_big_fails_alone(admin):
    sizes = [900_000] * 3 + [5_000_000] + [900_000] * 3
    results = await asyncio.gather(
        *(admin.create_context("anything_v1", {"text": "x" * size}) for size in sizes), return_exceptions=True
    )
    refusal = results.pop(3)
    assert isinstance(refusal, errors.TooLarge)
    assert str(refusal.details["maximum"]) in refusal.message
    assert [write.version for write in results] == [1] * 6


async def test_an_unknown_key_fails_every_call_until_it_is_registered(shared_broker, admin, name):
    key = waypost.generate_key()
    async with shared_broker.client(key=key) as client:
        results = await asyncio.gather(*(client.get_caller() for _ in range(5)), return_exceptions=True)
        assert {type(result) for result in results} == {errors.Unauthenticated}
        await admin.register_agent(name, public_key=key.public_key)
        assert (await client.get_caller()).principal == name


async def test_revocation_ends_an_open_watch(shared_broker, admin, name):
    key = shared_broker.enrol(name)
    async with shared_broker.client(key=key) as client:
        versions = client.watch_context(await note(client))
        await anext(versions)
        await admin.revoke_credential(key.key_id)
        with pytest.raises(errors.CredentialRevoked):
            await anext(versions)


async def test_an_unreachable_broker_is_named_when_the_call_times_out():
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unlistening.getsockname()[1]}"
        async with waypost.Client(address, timeout=0.2) as client:
            with pytest.raises(errors.Unavailable, match=address) as refusal:
                await client.generate_context_id()
            assert refusal.value.details["idempotency_key"]
            with pytest.raises(errors.Unavailable):
                await anext(client.watch_task("t"))


async def test_closing_ends_the_calls_that_wait(admin):
    versions = admin.watch_context(await note(admin))
    await anext(versions)
    await admin.close()
    with pytest.raises(errors.Unavailable, match="closed"):
        await anext(versions)


MANY_LOOPS = """
import asyncio, sys, waypost

async def call_once():
    async with waypost.Client(sys.argv[1], token=sys.argv[2]) as client:
        await client.get_caller()

for _ in range(300):
    asyncio.run(call_once())
"""


def test_closing_leaves_nothing_for_a_loop_that_has_ended(shared_broker):
    """In a process of its own, because gRPC has one queue for every test's loops."""
    command = [sys.executable, "-c", MANY_LOOPS, shared_broker.address, shared_broker.admin_token]
    assert "Traceback" not in subprocess.run(command, capture_output=True, text=True, check=True).stderr


async def test_closing_does_not_wait_for_a_silent_broker(shared_broker, proxy):
    async with asyncio.timeout(5), waypost.Client(proxy.address, token=shared_broker.admin_token) as client:
        await client.get_caller()
        proxy.deaf = True


def test_a_ca_file_with_no_certificate_is_refused_at_once(tmp_path):
    waypost.generate_key().save(tmp_path / "key.pem")
    with pytest.raises(ValueError, match="no PEM certificate"):
        waypost.Client(ca_file=tmp_path / "key.pem")


async def test_a_client_outlives_a_crash(waypost_broker):
    async with waypost_broker.client() as client:
        await client.register_schema({"type": "object"}, type="note_v1")
        context_id = await note(client)
        versions = client.watch_context(context_id)
        await anext(versions)
        waypost_broker.kill()
        updates = asyncio.gather(*(client.update(context_id, lambda data: data) for _ in range(3)))
        await asyncio.to_thread(waypost_broker.start)
        await updates
        assert [(await anext(versions)).version for _ in range(3)] == [2, 3, 4]


async def test_tls_trusts_only_the_given_authority(tmp_path):
    key = ec.generate_private_key(ec.SECP256R1())
    subject, now = x509.Name.from_rfc4514_string("CN=broker"), datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    cert_file, key_file = tmp_path / "cert.pem", tmp_path / "key.pem"
    cert_file.write_bytes(certificate.public_bytes(serialization.Encoding.PEM))
    waypost.PrivateKey(key).save(key_file)
    with Broker(
        config={"server": {"tls": {"cert_file": str(cert_file), "key_file": str(key_file)}}}
    ) as broker:
        async with broker.client(ca_file=cert_file) as trusting, broker.client(tls=True, timeout=0.3) as wary:
            await trusting.get_caller()
            with pytest.raises(errors.Unavailable):
                await wary.get_caller()


class Scripted(session_pb2_grpc.SessionServiceServicer):
    """Refuses calls for the given reasons in turn, and then answers them."""

    def __init__(self, *reasons):
        self.reasons = list(reasons)
        self.batches = []

    async def Session(self, frames, context):
        welcome = session_pb2.Welcome(heartbeat_seconds=60, max_calls=100, max_frame_bytes=2**20)
        yield session_pb2.BrokerFrame(welcome=welcome)
        async for frame in frames:
            if calls := session_pb2.ClientBatch.FromString(frame.body).calls:
                self.batches.append([call.request for call in calls])
            yield session_pb2.BrokerFrame(replies=map(self.reply, calls))

    def reply(self, call):
        if self.reasons:
            return session_pb2.SessionReply(id=call.id, error=errors_pb2.Error(reason=self.reasons.pop(0)))
        response = contexts_pb2.GenerateContextIdResponse(context_id="c")
        return session_pb2.SessionReply(id=call.id, response=response.SerializeToString())

    @contextlib.asynccontextmanager
    async def client(self):
        server = grpc.aio.server()
        session_pb2_grpc.add_SessionServiceServicer_to_server(self, server)
        port = server.add_insecure_port("127.0.0.1:0")
        await server.start()
        try:
            async with waypost.Client(f"127.0.0.1:{port}") as client:
                yield client
        finally:
            await server.stop(None)


async def test_an_unavailable_reply_is_retried_with_the_same_request():
    async with (broker := Scripted("UNAVAILABLE", "UNAVAILABLE")).client() as client:
        assert await client.generate_context_id() == "c"
    assert broker.batches == [broker.batches[0]] * 3


async def test_a_reason_from_a_newer_broker_is_kept():
    async with Scripted("NEW_REASON").client() as client:
        with pytest.raises(errors.WaypostError) as refusal:
            await client.generate_context_id()
    assert refusal.value.reason == "NEW_REASON"


async def test_calls_that_wait_together_share_a_frame():
    async with (broker := Scripted()).client() as client:
        await asyncio.gather(*(client.generate_context_id() for _ in range(50)))
    assert [len(set(batch)) for batch in broker.batches] == [50]
