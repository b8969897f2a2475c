"""The HTTP+JSON binding."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from google.protobuf.message import Message

from waypost.errors import InvalidRequest, MethodNotAllowed, NotFound
from waypost_broker import checks, payloads
from waypost_broker.a2a import json_form
from waypost_broker.a2a.versions import CURRENT, LEGACY
from waypost_broker.config import Limits
from waypost_broker.edges.a2a import dialects, json_messages
from waypost_broker.edges.a2a.errors import Fault
from waypost_broker.edges.a2a.parameters import Parameters
from waypost_broker.edges.a2a.service import OPERATIONS, Operation, check_tenant

_TASK = r"/tasks/(?P<id>[^/:]+)"
_CONFIGS = r"/tasks/(?P<task_id>[^/:]+)/pushNotificationConfigs"
_PATHS = {
    "/message:send": {"POST": "SendMessage"},
    "/message:stream": {"POST": "SendStreamingMessage"},
    "/tasks": {"GET": "ListTasks"},
    _TASK: {"GET": "GetTask"},
    f"{_TASK}:cancel": {"POST": "CancelTask"},
    # The spec's proto says GET, and its text says POST.
    f"{_TASK}:subscribe": {"GET": "SubscribeToTask", "POST": "SubscribeToTask"},
    _CONFIGS: {"POST": "CreateTaskPushNotificationConfig", "GET": "ListTaskPushNotificationConfigs"},
    f"{_CONFIGS}/(?P<id>[^/]+)": {
        "GET": "GetTaskPushNotificationConfig",
        "DELETE": "DeleteTaskPushNotificationConfig",
    },
    "/(extendedAgentCard|card)": {"GET": "GetExtendedAgentCard"},
}
# The segment before is 1.0's tenant or 0.3's "v1". A path is tried without one first.
_ROUTES = [
    (re.compile(f"{prefix}{path}/?"), verbs)
    for prefix in ("(?P<prefix>)", "/(?P<prefix>[^/]+)")
    for path, verbs in _PATHS.items()
]


class Rest:
    """One request, and the replies to it."""

    edge = "a2a-rest"

    def __init__(
        self, limits: Limits, agent_type: str, verb: str, path: str, query: Mapping[str, str], accept: str
    ) -> None:
        """`path` follows the agent's name, and is still percent-encoded."""
        self._limits = limits
        self._agent_type = agent_type
        self._verb, self._path, self._query = verb, path, query
        self._operation = ""
        self._legacy: Any = None
        wants_plain = "application/json" in accept and "a2a+json" not in accept
        self.media_type = "application/json" if wants_plain else "application/a2a+json"

    async def read(self, body: bytes, parameters: Parameters) -> tuple[Operation, Message]:
        operation, prefix, ids = self._route()
        is_legacy = (
            prefix == "v1"
            and operation.name in dialects.LEGACY_GRPC_METHODS
            and not (self._agent_type == "v1" and parameters.version == CURRENT)
        )
        parameters.require(LEGACY if is_legacy else CURRENT, "This route")
        given = json_form.load(body, self._limits) if body.strip() else self._from_query()
        packed = json_form.pack(given, data_is_wrapped=is_legacy)
        if is_legacy:
            return operation, await self._read_legacy(operation, packed, ids)
        check_tenant(prefix, self._agent_type)
        request = json_messages.read(operation, packed)
        for name, value in ids.items():
            if getattr(request, name) not in ("", value):
                raise checks.invalid(name, "disagrees with the path")
            setattr(request, name, value)
        return operation, request

    def write(self, result: Message, request: Message) -> bytes:
        if self._legacy:
            return payloads.encode(self._legacy.write_rest(self._operation, result))
        return payloads.encode(json_messages.write(result, request))

    def write_fault(self, fault: Fault) -> tuple[int, bytes]:
        legacy = {"type": fault.legacy_name(), "message": fault.error.message} if self._legacy else {}
        return fault.http_status, payloads.encode(fault.rest() | legacy)

    def last_frame(self, fault: Fault) -> bytes:
        return b"event: error\ndata: %b\n\n" % self.write_fault(fault)[1]

    def _route(self) -> tuple[Operation, str, dict[str, str]]:
        for pattern, verbs in _ROUTES:
            if found := pattern.fullmatch(self._path):
                if self._verb not in verbs:
                    message = f"This route takes {', '.join(verbs)}, not {self._verb}."
                    raise MethodNotAllowed(message, allowed=list(verbs))
                self._operation = verbs[self._verb]
                ids = {name: unquote(value) for name, value in found.groupdict().items()}
                return OPERATIONS[self._operation], ids.pop("prefix"), ids
        raise NotFound("A2A has no such route.")

    def _from_query(self) -> dict[str, Any]:
        fields: dict[str, Any] = {name: value for name, value in self._query.items() if value}
        for name in fields.keys() & {"includeArtifacts", "include_artifacts"}:
            if fields[name].lower() not in ("true", "false"):
                raise InvalidRequest(f"`{name}` must be true or false.", field=name)
            fields[name] = fields[name].lower() == "true"
        return fields

    async def _read_legacy(self, operation: Operation, packed: Any, ids: dict[str, str]) -> Any:
        self.media_type, self._legacy = "application/json", await dialects.load_legacy()
        request_type = self._legacy.request_type(dialects.LEGACY_GRPC_METHODS[operation.name])
        request = json_form.parse(packed, request_type)
        if ids:
            name = "tasks/" + "/pushNotificationConfigs/".join(ids.values())
            setattr(request, "name" if hasattr(request, "name") else "parent", name)
        return self._legacy.read_proto(operation.name, request)
