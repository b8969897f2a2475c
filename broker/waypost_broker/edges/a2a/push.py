"""The operations on push notification configs, which are a task's webhooks."""

from a2a.types import a2a_pb2 as a2a
from google.protobuf.empty_pb2 import Empty

from waypost.errors import NotFound
from waypost.v1 import webhooks_pb2 as pb
from waypost_broker.edges.a2a.errors import TaskNotFound, recast
from waypost_broker.edges.a2a.exchange import Exchange

_Config = a2a.TaskPushNotificationConfig
# In 0.3 a task has one config unless the caller gives ids.
_LEGACY_ID = "default"


def read_config(exchange: Exchange, config: _Config) -> pb.Webhook:
    return pb.Webhook(
        webhook_id=_config_id(exchange, config.id),
        url=config.url,
        token=config.token,
        auth_scheme=config.authentication.scheme,
        auth_credentials=config.authentication.credentials,
        format=pb.WEBHOOK_FORMAT_A2A_LEGACY if exchange.is_legacy else pb.WEBHOOK_FORMAT_A2A,
    )


async def create_config(exchange: Exchange, config: _Config) -> _Config:
    await exchange.task(config.task_id, as_of_event=1)
    creation = pb.CreateWebhookRequest(task_id=config.task_id, webhook=read_config(exchange, config))
    return _view(await exchange.call(creation))


async def get_config(exchange: Exchange, request: a2a.GetTaskPushNotificationConfigRequest) -> _Config:
    await exchange.task(request.task_id, as_of_event=1)
    naming = pb.GetWebhookRequest(task_id=request.task_id, webhook_id=_config_id(exchange, request.id))
    try:
        return _view(await exchange.call(naming))
    except NotFound as error:
        raise recast(error, TaskNotFound) from None


async def list_configs(
    exchange: Exchange, request: a2a.ListTaskPushNotificationConfigsRequest
) -> a2a.ListTaskPushNotificationConfigsResponse:
    await exchange.task(request.task_id, as_of_event=1)
    page: pb.ListWebhooksResponse = await exchange.call(
        pb.ListWebhooksRequest(
            task_id=request.task_id, page_size=request.page_size, page_token=request.page_token
        )
    )
    return a2a.ListTaskPushNotificationConfigsResponse(
        configs=map(_view, page.webhooks), next_page_token=page.next_page_token
    )


async def delete_config(exchange: Exchange, request: a2a.DeleteTaskPushNotificationConfigRequest) -> Empty:
    await exchange.task(request.task_id, as_of_event=1)
    await exchange.call(pb.DeleteWebhookRequest(task_id=request.task_id, webhook_id=request.id))
    return Empty()


def _config_id(exchange: Exchange, given: str) -> str:
    return given or (_LEGACY_ID if exchange.is_legacy else "")


def _view(webhook: pb.Webhook) -> _Config:
    config = _Config(id=webhook.webhook_id, task_id=webhook.task_id, url=webhook.url, token=webhook.token)
    if webhook.auth_scheme:
        config.authentication.scheme = webhook.auth_scheme
        config.authentication.credentials = webhook.auth_credentials
    return config
