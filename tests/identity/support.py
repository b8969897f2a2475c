"""Gets credentials, tries one on every edge, and reads tokens as an agent would."""

import contextlib
import json

import grpc
import httpx
import jwt
from a2a.types import a2a_pb2, a2a_pb2_grpc

from tests.trust.wire import (
    PATIENCE,
    RPCS,
    RawSession,
    bearer,
    encoded,
    outcome,
    reason_of,
    refusal,
    session_call,
)
from waypost.errors import WaypostError
from waypost.v1.session_pb2 import Hello

EDGES = ("grpc", "session", "rest", "a2a-json-rpc", "a2a-rest", "a2a-grpc")
SCOPES = ["orders:read", "orders:refund", "mail"]
GRANTS = ["scope:orders:read", "scope:orders:refund"]
FORM = {"grant_type": "client_credentials"}
_A2A = {"A2A-Version": "1.0"}


def everywhere(result):
    return dict.fromkeys(EDGES, result)


def claims_of(broker, token, audience):
    """Verified by another library, with nothing but the broker's published keys."""
    keys = jwt.PyJWKSet.from_dict(
        httpx.get(f"{broker.url}/.well-known/jwks.json", trust_env=False, verify=False).json()
    )
    key = keys[jwt.get_unverified_header(token)["kid"]]
    return jwt.decode(token, key, ["ES256"], audience=audience, issuer=broker.url)


async def refused(call):
    """The reason of the refusal, or OK."""
    try:
        await call
    except WaypostError as error:
        return error.reason
    return "OK"


async def new_client(team, **options):
    return await team.admin.create_oauth_client(await team.agent(grants=GRANTS), **options)


def access_token(wire, client, **form):
    reply = wire.http.post("/oauth/token", data=FORM | form, auth=(client.client_id, client.client_secret))
    return reply.raise_for_status().json()["access_token"]


def login(client):
    return {"client_id": client.client_id, "client_secret": client.client_secret}


async def held(team, scopes=SCOPES, agent=None, **submission):
    """A worker, and its delivery of a task with these scopes."""
    agent = agent or await team.agent()
    worker = await team.worker(agent)
    await team.admin.submit_task(
        agent, None if "context_id" in submission else {}, scopes=scopes, **submission
    )
    return worker, await worker.delivery()


class Visitor(contextlib.ExitStack):
    """Shows a token, or with `tls` a client certificate."""

    def __init__(self, broker, token="", tls=None, address=None):
        super().__init__()
        self._token, self._metadata = token, bearer(token) if token else []
        options, address = [("grpc.enable_http_proxy", 0)], address or broker.address
        self._channel = self.enter_context(
            grpc.secure_channel(address, tls.for_grpc(), options)
            if tls
            else grpc.insecure_channel(address, options)
        )
        verify = tls.for_http() if tls else False
        self.http = self.enter_context(
            httpx.Client(
                base_url=broker.url, headers=self._metadata, verify=verify, trust_env=False, timeout=PATIENCE
            )
        )

    def reads(self, task):
        """What each edge says to a read of the task."""
        path, params = f"/a2a/{task.agent_type}", {"id": task.task_id}
        by_rpc = {"jsonrpc": "2.0", "id": 1, "method": "GetTask", "params": params}
        return {
            "grpc": outcome(self.call, "GetTask", task_id=task.task_id),
            "session": outcome(self._read_in_session, task),
            "rest": reason_of(self.http.get(f"/v1/tasks/{task.task_id}")),
            "a2a-json-rpc": _a2a_reason(self.http.post(path, json=by_rpc, headers=_A2A).text),
            "a2a-rest": _a2a_reason(self.http.get(f"{path}/tasks/{task.task_id}", headers=_A2A).text),
            "a2a-grpc": _a2a_status(self._a2a("GetTask", a2a_pb2.GetTaskRequest, task)),
        }

    def call(self, name, **fields):
        send = self._channel.unary_unary(RPCS[name].path, None, RPCS[name].response_type.FromString)
        try:
            return send(encoded(name, **fields), metadata=self._metadata, timeout=PATIENCE)
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.UNAVAILABLE and not error.trailing_metadata():
                raise ConnectionError(error.details()) from None
            raise refusal(error) from None

    def session(self):
        session = RawSession(self._channel)
        self.callback(session.close)
        session.send(session.frame(None, 1, hello=Hello(token=self._token)))
        next(frame for frame in session._frames if frame.principal)
        return session

    def watches(self, task):
        """Opens a stream on every edge. The function that it returns waits for their ends, and says why."""
        session = self.session()
        send = self._channel.unary_stream(RPCS["WatchTask"].path)
        native = send(encoded("WatchTask", task_id=task.task_id), metadata=self._metadata, timeout=PATIENCE)
        by_a2a = self._a2a("SubscribeToTask", a2a_pb2.SubscribeToTaskRequest, task)()
        next(native), next(by_a2a)
        path = f"/a2a/{task.agent_type}"
        by_rpc = {"jsonrpc": "2.0", "id": 1, "method": "SubscribeToTask", "params": {"id": task.task_id}}
        streams = {
            "rest": self.http.stream("GET", f"/v1/tasks/{task.task_id}/events"),
            "a2a-json-rpc": self.http.stream("POST", path, json=by_rpc, headers=_A2A),
            "a2a-rest": self.http.stream("GET", f"{path}/tasks/{task.task_id}:subscribe", headers=_A2A),
        }
        opened = {edge: self.enter_context(stream).raise_for_status() for edge, stream in streams.items()}

        def endings():
            last = {edge: reply.read().rpartition(b"data: ")[2] for edge, reply in opened.items()}
            return {
                "session": outcome(session.reply),
                "grpc": _a2a_status(lambda: list(native)),
                "a2a-grpc": _a2a_status(lambda: list(by_a2a)),
                "rest": json.loads(last.pop("rest"))["error"]["reason"],
                **{edge: _a2a_reason(data) for edge, data in last.items()},
            }

        return endings

    def _read_in_session(self, task):
        session = self.session()
        session.send(session.frame(None, 2, calls=[session_call(1, "GetTask", task_id=task.task_id)]))
        reply = session.reply()
        assert reply.HasField("response"), reply.error

    def _a2a(self, name, request_type, task):
        send = getattr(a2a_pb2_grpc.A2AServiceStub(self._channel), name)
        request = request_type(tenant=task.agent_type, id=task.task_id)
        return lambda: send(request, metadata=[*self._metadata, ("a2a-version", "1.0")], timeout=PATIENCE)


def _a2a_status(call):
    try:
        call()
    except grpc.RpcError as error:
        return refusal(error).reason
    return "OK"


def _a2a_reason(document):
    if not (error := json.loads(document).get("error")):
        return "OK"
    return next(
        info["reason"] for info in error.get("data") or error["details"] if info["domain"] == "waypost"
    )


def reads(broker, token, task):
    with Visitor(broker, token) as visitor:
        return visitor.reads(task)
