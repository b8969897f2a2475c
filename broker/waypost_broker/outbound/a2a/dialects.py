"""How A2A 1.0 writes a call in HTTP, as JSON-RPC and as HTTP+JSON."""

from typing import Any, ClassVar, NamedTuple, Protocol
from urllib.parse import quote, urlsplit

from a2a.types import a2a_pb2 as a2a

from waypost_broker.a2a import json_form
from waypost_broker.outbound.a2a.binding import Operation, as_update, garbage

# A task that was streamed token by token comes back as that many parts.
MAX_NODES = 300_000

_REPLY_TYPES: dict[Operation, Any] = {"send": a2a.SendMessageResponse, "get": a2a.Task, "cancel": a2a.Task}


class HttpCall(NamedTuple):
    verb: str
    url: str
    body: Any = None


class Dialect(Protocol):
    def write(self, url: str, operation: Operation, request: Any) -> HttpCall: ...

    def read(self, operation: Operation, reply: dict[str, Any]) -> a2a.StreamResponse:
        """Of a reply that is not an error."""


class JsonRpc:
    methods: ClassVar[dict[Operation, str]] = {
        "send": "SendMessage",
        "stream": "SendStreamingMessage",
        "get": "GetTask",
        "subscribe": "SubscribeToTask",
        "cancel": "CancelTask",
    }

    def write(self, url: str, operation: Operation, request: Any) -> HttpCall:
        call = {"method": self.methods[operation], "params": self.params(request)}
        return HttpCall("POST", url, {"jsonrpc": "2.0", "id": 1, **call})

    def read(self, operation: Operation, reply: dict[str, Any]) -> a2a.StreamResponse:
        if not isinstance(result := reply.get("result"), dict):
            raise garbage("it has no JSON-RPC result.")
        return self.result(operation, result)

    def params(self, request: Any) -> Any:
        return json_form.plain(request)

    def result(self, operation: Operation, result: dict[str, Any]) -> a2a.StreamResponse:
        return _read(operation, result)


class Rest:
    def write(self, url: str, operation: Operation, request: Any) -> HttpCall:
        prefix = f"/{quote(request.tenant, safe='')}" if request.tenant else ""
        place = route(url, prefix, operation, request)
        # To subscribe, the proto says GET. The spec's text says POST, and the official client sends that.
        return (
            HttpCall("GET", place)
            if operation == "get"
            else HttpCall("POST", place, json_form.plain(request))
        )

    def read(self, operation: Operation, reply: dict[str, Any]) -> a2a.StreamResponse:
        return _read(operation, reply)


def route(url: str, prefix: str, operation: Operation, request: Any) -> str:
    parts = urlsplit(url)
    if operation in ("send", "stream"):
        path = f"/message:{operation}"
    else:
        path = f"/tasks/{quote(request.id, safe='')}" + ("" if operation == "get" else f":{operation}")
    query = "&".join(filter(None, (parts.query, "historyLength=0" if operation == "get" else "")))
    return parts._replace(path=parts.path.rstrip("/") + prefix + path, query=query).geturl()


def _read(operation: Operation, reply: dict[str, Any]) -> a2a.StreamResponse:
    reply_type = _REPLY_TYPES.get(operation, a2a.StreamResponse)
    return as_update(json_form.parse(json_form.pack(reply, max_nodes=MAX_NODES), reply_type))
