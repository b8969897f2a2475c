"""What each binding and version calls the operations."""

from typing import Any

from waypost_broker.lazy import load

LEGACY_SERVICE = "a2a.v1.A2AService"

_LEGACY_NAMES = [
    ("SendMessage", "SendMessage", "message/send"),
    ("SendStreamingMessage", "SendStreamingMessage", "message/stream"),
    ("SubscribeToTask", "TaskSubscription", "tasks/resubscribe"),
    ("GetTask", "GetTask", "tasks/get"),
    ("CancelTask", "CancelTask", "tasks/cancel"),
    ("GetExtendedAgentCard", "GetAgentCard", "agent/getAuthenticatedExtendedCard"),
    (
        "CreateTaskPushNotificationConfig",
        "CreateTaskPushNotificationConfig",
        "tasks/pushNotificationConfig/set",
    ),
    ("GetTaskPushNotificationConfig", "GetTaskPushNotificationConfig", "tasks/pushNotificationConfig/get"),
    (
        "ListTaskPushNotificationConfigs",
        "ListTaskPushNotificationConfig",
        "tasks/pushNotificationConfig/list",
    ),
    (
        "DeleteTaskPushNotificationConfig",
        "DeleteTaskPushNotificationConfig",
        "tasks/pushNotificationConfig/delete",
    ),
]
LEGACY_GRPC_METHODS = {operation: grpc for operation, grpc, _ in _LEGACY_NAMES}
LEGACY_JSON_RPC_OPERATIONS = {json_rpc: operation for operation, _, json_rpc in _LEGACY_NAMES}


async def load_legacy() -> Any:
    """The module `legacy`, which takes about a second to import."""
    return await load("edges.a2a.legacy")
