"""Clients with no SDK in between, so that a test chooses every byte and nothing is retried."""

import asyncio
import contextlib
import json
import queue
import secrets
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import asyncpg
import grpc
import httpx
from google.rpc import error_details_pb2
from grpc_status import rpc_status

from waypost import signing
from waypost.errors import CATALOGUE, WaypostError
from waypost.v1 import session_pb2
from waypost_broker.api import METHODS
from waypost_broker.store.tables import TABLES

RPCS = {method.name: method for method in METHODS.values()}
PATIENCE = 30


def unique(stem):
    return f"{stem}_{secrets.token_hex(4)}"


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return result


def outcome(call, *arguments, **options):
    """OK, or the reason of the refusal."""
    try:
        call(*arguments, **options)
    except WaypostError as error:
        return error.reason
    return "OK"


def race(work, runners):
    """Call `work` for each runner, all released at once."""
    barrier = Barrier(len(runners))

    def run(runner):
        barrier.wait(PATIENCE)
        return work(runner)

    with ThreadPoolExecutor(len(runners)) as pool:
        return list(pool.map(run, runners))


def bearer(token):
    return [("authorization", f"Bearer {token}")]


def refusal(error):
    status = rpc_status.from_call(error)
    assert status, f"not a refusal of the broker's: {error}"
    info = error_details_pb2.ErrorInfo()
    status.details[0].Unpack(info)
    assert error.code() == CATALOGUE[info.reason].grpc_code
    return CATALOGUE[info.reason](status.message, **json.loads(info.metadata["details"]))


class Wire:
    """Plain gRPC, HTTP and sessions to one broker."""

    def __init__(self, broker):
        self.broker = broker
        options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
        self.channel = grpc.insecure_channel(broker.address, options)
        self.http = httpx.Client(base_url=broker.url, trust_env=False, timeout=PATIENCE, verify=False)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.channel.close()
        self.http.close()

    def send(self, name, body, metadata):
        """The response, or a stream's first item."""
        if RPCS[name].streams:
            with self.stream(name, body, metadata) as items:
                return next(items)
        call = self.channel.unary_unary(RPCS[name].path, None, RPCS[name].response_type.FromString)
        try:
            return call(body, metadata=metadata, timeout=PATIENCE, wait_for_ready=True)
        except grpc.RpcError as error:
            raise refusal(error) from None

    @contextlib.contextmanager
    def stream(self, name, body, metadata):
        call = self.channel.unary_stream(RPCS[name].path, None, RPCS[name].response_type.FromString)
        responses = call(body, metadata=metadata, timeout=PATIENCE)
        try:
            yield _items(responses)
        finally:
            responses.cancel()

    def call(self, name, credential=None, /, **fields):
        """As a key or a token, or else as the administrator."""
        return self.send(name, *prepared(name, credential or self.broker.admin_token, **fields))

    def rest(self, verb, path, body=b"", headers=None, credential=None):
        return self.http.send(self.http_request(verb, path, body, headers, credential))

    def http_request(self, verb, path, body=b"", headers=None, credential=None):
        credential, headers = credential or self.broker.admin_token, dict(headers or {})
        if isinstance(credential, str):
            headers |= dict(bearer(credential))
        else:
            headers |= signing.sign_http(credential, verb, self.broker.url + path, headers, body)
        return self.http.build_request(verb, path, content=body, headers=headers)

    def metric(self, series):
        lines = self.http.get("/metrics").text.splitlines()
        return sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith(series))

    @contextlib.contextmanager
    def session(self):
        session = RawSession(self.channel)
        try:
            yield session
        finally:
            session.close()


def encoded(name, /, **fields):
    return RPCS[name].request_type(**fields).SerializeToString()


def prepared(name, credential, /, **fields):
    """A call's body and metadata, as someone on the path would capture them."""
    body = encoded(name, **fields)
    if isinstance(credential, str):
        return body, bearer(credential)
    return body, signing.sign_call(credential, RPCS[name].path, body)


def reason_of(response):
    if response.is_success:
        return "OK"
    reason = response.json()["error"]["reason"]
    assert response.status_code == CATALOGUE[reason].http_status
    return reason


def _items(responses):
    try:
        yield from responses
    except grpc.RpcError as error:
        raise refusal(error) from None


class RawSession:
    def __init__(self, channel):
        self._outgoing = queue.SimpleQueue()
        self._call = channel.stream_stream(
            "/waypost.v1.SessionService/Session", None, session_pb2.BrokerFrame.FromString
        )(iter(self._outgoing.get, None), timeout=PATIENCE)
        self._frames = _items(self._call)
        self.challenge = next(self._frames).welcome.challenge

    def frame(self, key, number, **batch):
        body = session_pb2.ClientBatch(**batch).SerializeToString()
        signature = key.sign(signing.frame_payload(self.challenge, number, body)) if key else b""
        return session_pb2.ClientFrame(body=body, signature=signature).SerializeToString()

    def send(self, frame):
        self._outgoing.put(frame)

    def reply(self, call_id=None):
        """The next reply, or the next to one call. Raises the refusal that ends the session before it."""
        return next(reply for frame in self._frames for reply in frame.replies if call_id in (None, reply.id))

    def close(self):
        self._outgoing.put(None)
        self._call.cancel()


def session_call(number, name, /, **fields):
    return session_pb2.SessionCall(id=number, method=RPCS[name].path, request=encoded(name, **fields))


def sql(broker, statement):
    """Run a statement behind the broker's back."""
    if broker.database_url:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, _postgres_rows(broker.database_url, statement)).result()
    with contextlib.closing(sqlite3.connect(broker.data_dir / "waypost.db", PATIENCE)) as db, db:
        return db.execute(statement).fetchall()


async def _postgres_rows(url, statement):
    connection = await asyncpg.connect(url)
    try:
        return [tuple(record) for record in await connection.fetch(statement)]
    finally:
        await connection.close()


def stored_bytes(broker):
    """Every value in every table, run together."""
    rows = (row for table in TABLES.values() for row in sql(broker, f"SELECT * FROM {table.name}"))
    return b"\n".join(
        value if isinstance(value, bytes) else str(value).encode() for row in rows for value in row
    )
