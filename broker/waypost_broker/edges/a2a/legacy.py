"""A2A 0.3 as a translation of 1.0, on the official SDK's conversions. Load it with `dialects.load_legacy`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from a2a.compat.v0_3 import a2a_v0_3_pb2 as old
from a2a.compat.v0_3 import conversions, types
from a2a.compat.v0_3.proto_utils import FromProto, ToProto
from a2a.types import a2a_pb2 as a2a
from a2a.utils.errors import A2AError
from google.protobuf.empty_pb2 import Empty
from google.protobuf.json_format import ParseError
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass
from pydantic import ValidationError

from waypost.errors import InvalidRequest
from waypost_broker import checks
from waypost_broker.a2a import json_form
from waypost_broker.a2a.legacy import plain
from waypost_broker.a2a.legacy_files import with_encoded_files

_METHODS = old.DESCRIPTOR.services_by_name["A2AService"].methods_by_name
_FINAL = (types.TaskState.input_required, types.TaskState.auth_required)


class _Form(NamedTuple):
    """One operation. The model is the request as JSON-RPC has it."""

    model: Any
    model_to_current: Callable[[Any], Message]
    params_from_proto: Callable[[Any], Any]
    result_to_model: Callable[[Any], Any]
    model_to_proto: Callable[[Any], Message]


def _named(name: str) -> dict[str, str]:
    match name.split("/"):
        case ["tasks", task_id]:
            return {"id": task_id}
        case ["tasks", task_id, "pushNotificationConfigs", config_id]:
            return {"id": task_id, "pushNotificationConfigId": config_id}
    raise checks.invalid("name", "must be tasks/ID or tasks/ID/pushNotificationConfigs/ID")


def _new_config(request: old.CreateTaskPushNotificationConfigRequest) -> types.TaskPushNotificationConfig:
    config = FromProto.task_push_notification_config_request(request)
    config.push_notification_config.id = config.push_notification_config.id or request.config_id
    return config


def _answer(response: a2a.SendMessageResponse) -> types.Task | types.Message:
    if response.HasField("task"):
        return conversions.to_compat_task(response.task)
    return conversions.to_compat_message(response.message)


def _update(response: a2a.StreamResponse) -> Any:
    update = conversions.to_compat_stream_response(response).result
    if isinstance(update, types.TaskStatusUpdateEvent) and update.status.state in _FINAL:
        update.final = True
    return update


_FORMS = {
    "SendMessage": _Form(
        types.SendMessageRequest,
        conversions.to_core_send_message_request,
        FromProto.message_send_params,
        _answer,
        ToProto.task_or_message,
    ),
    "SendStreamingMessage": _Form(
        types.SendMessageRequest,
        conversions.to_core_send_message_request,
        FromProto.message_send_params,
        _update,
        ToProto.stream_response,
    ),
    "SubscribeToTask": _Form(
        types.TaskResubscriptionRequest,
        conversions.to_core_subscribe_to_task_request,
        lambda request: _named(request.name),
        _update,
        ToProto.stream_response,
    ),
    "GetTask": _Form(
        types.GetTaskRequest,
        conversions.to_core_get_task_request,
        FromProto.task_query_params,
        conversions.to_compat_task,
        ToProto.task,
    ),
    "CancelTask": _Form(
        types.CancelTaskRequest,
        conversions.to_core_cancel_task_request,
        lambda request: _named(request.name),
        conversions.to_compat_task,
        ToProto.task,
    ),
    "GetExtendedAgentCard": _Form(
        types.GetAuthenticatedExtendedCardRequest,
        conversions.to_core_get_extended_agent_card_request,
        lambda _: None,
        conversions.to_compat_agent_card,
        ToProto.agent_card,
    ),
    "CreateTaskPushNotificationConfig": _Form(
        types.SetTaskPushNotificationConfigRequest,
        conversions.to_core_create_task_push_notification_config_request,
        _new_config,
        conversions.to_compat_task_push_notification_config,
        ToProto.task_push_notification_config,
    ),
    "GetTaskPushNotificationConfig": _Form(
        types.GetTaskPushNotificationConfigRequest,
        lambda request: a2a.GetTaskPushNotificationConfigRequest(
            task_id=request.params.id, id=getattr(request.params, "push_notification_config_id", None)
        ),
        lambda request: _named(request.name),
        conversions.to_compat_task_push_notification_config,
        ToProto.task_push_notification_config,
    ),
    "ListTaskPushNotificationConfigs": _Form(
        types.ListTaskPushNotificationConfigRequest,
        conversions.to_core_list_task_push_notification_config_request,
        lambda request: _named(request.parent),
        lambda page: list(map(conversions.to_compat_task_push_notification_config, page.configs)),
        lambda configs: old.ListTaskPushNotificationConfigResponse(
            configs=map(ToProto.task_push_notification_config, configs)
        ),
    ),
    "DeleteTaskPushNotificationConfig": _Form(
        types.DeleteTaskPushNotificationConfigRequest,
        conversions.to_core_delete_task_push_notification_config_request,
        lambda request: _named(request.name),
        lambda _: None,
        lambda _: Empty(),
    ),
}


def request_type(grpc_method: str) -> Any:
    return GetMessageClass(_METHODS[grpc_method].input_type)


def read_params(operation: str, params: Any) -> Message:
    form = _FORMS[operation]
    with _refusing():
        return form.model_to_current(form.model.model_validate({"id": 0, "params": params}))


def read_proto(operation: str, request: Message) -> Message:
    with _refusing():
        return read_params(operation, _FORMS[operation].params_from_proto(with_encoded_files(request)))


def write_json_rpc(operation: str, result: Message) -> Any:
    model = _FORMS[operation].result_to_model(result)
    return list(map(plain, model)) if isinstance(model, list) else model and plain(model)


def write_proto(operation: str, result: Message) -> Message:
    form = _FORMS[operation]
    return form.model_to_proto(form.result_to_model(result))


def write_rest(operation: str, result: Message) -> Any:
    if isinstance(result, a2a.AgentCard):
        return write_json_rpc(operation, result)
    return json_form.plain(write_proto(operation, result), objects_only=True)


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        raise checks.invalid(".".join(map(str, first["loc"]))[:200], f"is wrong: {first['msg']}") from None
    except (A2AError, ParseError, ValueError, KeyError) as error:
        raise InvalidRequest(f"That is not an A2A 0.3 request: {checks.quoted(str(error))}") from None
