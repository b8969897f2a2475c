"""The JSON-RPC binding."""

from typing import Any

from google.protobuf.message import Message

from waypost.errors import MalformedInput
from waypost_broker import checks, payloads
from waypost_broker.a2a import json_form
from waypost_broker.a2a.versions import CURRENT, LEGACY
from waypost_broker.config import Limits
from waypost_broker.edges.a2a import dialects, json_messages
from waypost_broker.edges.a2a.errors import Fault, MethodNotFound, NotJson, NotJsonRpc, recast
from waypost_broker.edges.a2a.parameters import Parameters
from waypost_broker.edges.a2a.service import OPERATIONS, Operation

# Proxies and HTTP clients act on these, so they are not hidden in a 200.
_HTTP_STATUSES = (401, 403, 405, 413, 429, 503)


class JsonRpc:
    """One request, and the replies to it."""

    edge = "a2a-json-rpc"
    media_type = "application/json"

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._id: Any = None
        self._operation = ""
        self._legacy: Any = None

    async def read(self, body: bytes, parameters: Parameters) -> tuple[Operation, Message]:
        try:
            envelope = json_form.load(body, self._limits)
        except MalformedInput as error:
            raise recast(error, NotJson) from None
        if not isinstance(envelope, dict):
            raise NotJsonRpc("The body must be one JSON-RPC request object. Batches are not served.")
        if isinstance(given_id := envelope.get("id"), bool | list | dict):
            raise NotJsonRpc("`id` must be a string or a number.")
        self._id, method = given_id, envelope.get("method")
        if envelope.get("jsonrpc") != "2.0" or not isinstance(method, str):
            raise NotJsonRpc('A request needs "jsonrpc": "2.0" and a `method`.')
        is_legacy = method in dialects.LEGACY_JSON_RPC_OPERATIONS
        self._operation = dialects.LEGACY_JSON_RPC_OPERATIONS.get(method, method)
        if not (operation := OPERATIONS.get(self._operation)):
            raise MethodNotFound(f"A2A has no method {checks.quoted(method)}.")
        parameters.require(LEGACY if is_legacy else CURRENT, method)
        params = json_form.pack({} if envelope.get("params") is None else envelope["params"])
        if not is_legacy:
            return operation, json_messages.read(operation, params)
        self._legacy = await dialects.load_legacy()
        return operation, self._legacy.read_params(operation.name, params)

    def write(self, result: Message, request: Message) -> bytes:
        if self._legacy:
            return self._envelope(result=self._legacy.write_json_rpc(self._operation, result))
        return self._envelope(result=json_messages.write(result, request))

    def write_fault(self, fault: Fault) -> tuple[int, bytes]:
        status = fault.http_status if fault.http_status in _HTTP_STATUSES else 200
        return status, self._envelope(error=fault.json_rpc())

    def last_frame(self, fault: Fault) -> bytes:
        return b"data: %b\n\n" % self.write_fault(fault)[1]

    def _envelope(self, **outcome: Any) -> bytes:
        return payloads.encode({"jsonrpc": "2.0", "id": self._id, **outcome})
