"""The users' operations, spelt for protobuf, REST and A2A."""

import contextlib
import uuid
from collections.abc import Generator
from typing import Any, NamedTuple, TypeVar

from a2a.types import a2a_pb2
from google.protobuf import json_format
from google.protobuf.message import Message
from msgspec.json import decode, encode

from perf.swarm.wires import Http, Session, Unary
from waypost.v1 import contexts_pb2, tasks_pb2

Document = dict[str, Any]

_CONTEXTS = "/waypost.v1.ContextService/"
_TASKS = "/waypost.v1.TaskService/"
_A2A_SEND = f"/{a2a_pb2.DESCRIPTOR.services_by_name['A2AService'].full_name}/SendMessage"
_A2A_VERSION = {"a2a-version": "1.0"}


class Version(NamedTuple):
    number: int
    data: Document


Versions = Generator[Version, None, None]
_Response = TypeVar("_Response", bound=Message)


class TaskNews(NamedTuple):
    state: str
    output: Document | None
    event: int = 0


def _new_key() -> str:
    return uuid.uuid4().hex


def _state_word(name: str) -> str:
    return name.removeprefix("TASK_STATE_").lower().replace("_", "-")


class ProtobufEdge:
    def __init__(self, wire: Unary | Session) -> None:
        self._wire = wire

    def create(self, schema: str, data: Document) -> str:
        request = contexts_pb2.CreateContextRequest(
            schema_id=schema, data=encode(data), idempotency_key=_new_key()
        )
        return self._call(_CONTEXTS + "CreateContext", request, contexts_pb2.ContextWrite).context_id

    def replace(self, context_id: str, version: int, data: Document) -> int:
        request = contexts_pb2.ReplaceContextRequest(
            context_id=context_id, version=version, data=encode(data), idempotency_key=_new_key()
        )
        return self._call(_CONTEXTS + "ReplaceContext", request, contexts_pb2.ContextWrite).version

    def read(self, context_id: str) -> Version:
        request = contexts_pb2.GetContextRequest(context_id=context_id)
        context = self._call(_CONTEXTS + "GetContext", request, contexts_pb2.Context)
        return Version(context.version, decode(context.data))

    def watch_context(self, context_id: str, after: int) -> Versions:
        request = contexts_pb2.WatchContextRequest(context_id=context_id, after=after)
        with self._stream(_CONTEXTS + "WatchContext", request) as items:
            for item in map(contexts_pb2.ContextVersion.FromString, items):
                yield Version(item.version, decode(item.data))

    def submit(self, agent: str, data: Document) -> str:
        request = tasks_pb2.SubmitTaskRequest(
            agent_type=agent, input=encode(data), idempotency_key=_new_key()
        )
        return self._call(_TASKS + "SubmitTask", request, tasks_pb2.Task).task_id

    def wait(self, task_id: str, seconds: float) -> TaskNews:
        request = tasks_pb2.GetTaskRequest(task_id=task_id, wait_seconds=seconds)
        return self._news(self._call(_TASKS + "GetTask", request, tasks_pb2.Task))

    def watch_task(self, task_id: str) -> Generator[TaskNews, None, None]:
        with self._stream(_TASKS + "WatchTask", tasks_pb2.WatchTaskRequest(task_id=task_id)) as items:
            for event in map(tasks_pb2.TaskEvent.FromString, items):
                yield self._news(event, event.number)

    def _call(self, method: str, request: Message, response: type[_Response]) -> _Response:
        return response.FromString(self._wire.call(method, request.SerializeToString()))

    def _stream(self, method: str, request: Any) -> contextlib.closing[Generator[bytes, None, None]]:
        return contextlib.closing(self._wire.stream(method, request.SerializeToString()))

    @staticmethod
    def _news(task: Any, event: int = 0) -> TaskNews:
        return TaskNews(
            _state_word(tasks_pb2.TaskState.Name(task.state)), decode(task.output or b"null"), event
        )


class RestEdge:
    def __init__(self, http: Http) -> None:
        self._http = http

    def create(self, schema: str, data: Document) -> str:
        headers = {"X-Context-Schema-ID": schema, "Idempotency-Key": _new_key()}
        return str(self._http.call("POST", "/v1/contexts", data, headers)["context_id"])

    def replace(self, context_id: str, version: int, data: Document) -> int:
        headers = {"X-Context-Version": str(version), "Idempotency-Key": _new_key()}
        return int(self._http.call("PUT", f"/v1/contexts/{context_id}", data, headers)["version"])

    def read(self, context_id: str) -> Version:
        context = self._http.call("GET", f"/v1/contexts/{context_id}")
        return Version(context["version"], context["data"])

    def watch_context(self, context_id: str, after: int) -> Versions:
        path, headers = f"/v1/contexts/{context_id}/events", {"Last-Event-ID": str(after)}
        with contextlib.closing(self._http.events(path, headers)) as items:
            for item in items:
                yield Version(item["version"], item["data"])

    def submit(self, agent: str, data: Document) -> str:
        body = {"agent_type": agent, "input": data}
        return str(self._http.call("POST", "/v1/tasks", body, {"Idempotency-Key": _new_key()})["task_id"])

    def wait(self, task_id: str, seconds: float) -> TaskNews:
        task = self._http.call("GET", f"/v1/tasks/{task_id}?wait_seconds={seconds:g}")
        return TaskNews(task["state"], task.get("output"))

    def watch_task(self, task_id: str) -> Generator[TaskNews, None, None]:
        with contextlib.closing(self._http.events(f"/v1/tasks/{task_id}/events", {})) as events:
            for event in events:
                yield TaskNews(event["state"], event.get("output"), event["number"])


class A2aEdge:
    BINDINGS = ("jsonrpc", "http+json", "grpc")

    def __init__(self, http: Http, unary: Unary) -> None:
        self._http = http
        self._unary = unary

    def send(self, binding: str, agent: str, data: Document) -> tuple[str, TaskNews]:
        """`SendMessage`, which returns when the task has ended."""
        request = {"message": {"messageId": _new_key(), "role": "ROLE_USER", "parts": [{"data": data}]}}
        if binding == "jsonrpc":
            envelope = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": request}
            reply = self._http.call("POST", f"/a2a/{agent}", envelope, _A2A_VERSION)["result"]
        elif binding == "http+json":
            reply = self._http.call("POST", f"/a2a/{agent}/message:send", request, _A2A_VERSION)
        else:
            message = json_format.ParseDict(request, a2a_pb2.SendMessageRequest(tenant=agent))
            raw = self._unary.call(_A2A_SEND, message.SerializeToString(), *_A2A_VERSION.items())
            reply = json_format.MessageToDict(a2a_pb2.SendMessageResponse.FromString(raw))
        task = reply["task"]
        output = task["artifacts"][-1]["parts"][0]["data"] if task.get("artifacts") else None
        return task["id"], TaskNews(_state_word(task["status"]["state"]), output)
