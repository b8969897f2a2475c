"""The same for A2A 0.3, through the SDK's conversions. Users' JSON stays packed on the way."""

import re
from typing import Any, ClassVar

from a2a.compat.v0_3 import a2a_v0_3_pb2 as old_pb
from a2a.compat.v0_3 import conversions
from a2a.compat.v0_3 import types as old
from a2a.compat.v0_3.proto_utils import FromProto, ToProto
from a2a.types import a2a_pb2 as a2a
from google.protobuf.json_format import MessageToDict

from waypost_broker.a2a import json_form, legacy
from waypost_broker.a2a.legacy_files import with_encoded_files
from waypost_broker.outbound.a2a.binding import Operation
from waypost_broker.outbound.a2a.dialects import MAX_NODES, HttpCall, JsonRpc, route

_NO_ZONE = re.compile(r"[0-9-]+T[0-9:.]+")


class LegacyJsonRpc(JsonRpc):
    methods: ClassVar[dict[Operation, str]] = {
        "send": "message/send",
        "stream": "message/stream",
        "get": "tasks/get",
        "subscribe": "tasks/resubscribe",
        "cancel": "tasks/cancel",
    }

    def params(self, request: Any) -> Any:
        return legacy.plain(_send_params(request)) if hasattr(request, "message") else {"id": request.id}

    def result(self, operation: Operation, result: dict[str, Any]) -> a2a.StreamResponse:
        # 0.3 allows a time with no zone, and protobuf does not.
        if isinstance(status := result.get("status"), dict) and _NO_ZONE.fullmatch(
            str(status.get("timestamp"))
        ):
            status["timestamp"] += "Z"
        return _update(json_form.pack(result, max_nodes=MAX_NODES))


class LegacyRest:
    def write(self, url: str, operation: Operation, request: Any) -> HttpCall:
        verb, place = (
            "GET" if operation in ("get", "subscribe") else "POST",
            route(url, "/v1", operation, request),
        )
        if not hasattr(request, "message"):
            return HttpCall(verb, place)
        params = _send_params(request)
        body = old_pb.SendMessageRequest(
            request=ToProto.message(params.message),
            configuration=ToProto.message_send_configuration(params.configuration),
            metadata=ToProto.metadata(params.metadata),
        )
        return HttpCall(verb, place, json_form.unpack(MessageToDict(body), objects_only=True))

    def read(self, operation: Operation, reply: dict[str, Any]) -> a2a.StreamResponse:
        if operation in ("get", "cancel"):
            reply = {"task": reply}
        packed = json_form.pack(reply, data_is_wrapped=True, max_nodes=MAX_NODES)
        update = with_encoded_files(json_form.parse(packed, old_pb.StreamResponse))
        return _update(FromProto.stream_response(update))


def _send_params(request: a2a.SendMessageRequest) -> old.MessageSendParams:
    return conversions.to_compat_send_message_request(request, 0).params


def _update(result: Any) -> a2a.StreamResponse:
    return conversions.to_core_stream_response(old.SendStreamingMessageSuccessResponse(result=result))
