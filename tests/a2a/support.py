"""Callers on the official A2A client, and on plain HTTP for what that client will not send."""

import asyncio
import json

import grpc
import httpx
import pytest
from a2a.client import AuthInterceptor, ClientCallContext, ClientConfig, ClientFactory, CredentialService
from a2a.client.card_resolver import A2ACardResolver
from a2a.helpers import new_data_part
from a2a.types import a2a_pb2 as a2a
from google.protobuf.json_format import MessageToDict

import waypost
from tests.tasks.raw_session import PATIENCE_SECONDS
from tests.tasks.support import Stage, collect, unique, until

DEFAULT_AGENT = "front_desk"
EXTENSION = "urn:waypost:a2a:handoff:v1"
BINDINGS = ("JSONRPC", "HTTP+JSON", "GRPC")

each_binding = pytest.mark.parametrize("binding", BINDINGS)
each_version = pytest.mark.parametrize("version", ["1.0", "0.3"])


async def echo(task):
    """Says the latest message back. It asks first if that is "ask", and never ends if it is "hang"."""
    heard = (task.answer or task.messages[0]).text
    await task.progress("thinking")
    if heard == "ask":
        raise waypost.InputRequired("which?")
    if heard == "hang":
        await asyncio.Event().wait()
    return heard or task.input


def message(content, **fields):
    part = a2a.Part(text=content) if isinstance(content, str) else new_data_part(content)
    return a2a.Message(**{"message_id": unique("message"), "role": a2a.ROLE_USER, "parts": [part]} | fields)


def state(holder):
    """That of a task or a status update, in the native API's words."""
    return a2a.TaskState.Name(holder.status.state).removeprefix("TASK_STATE_").lower().replace("_", "-")


def text(holder):
    return "".join(part.text for part in holder.parts)


def outline(updates):
    """A stream in a few words for each update."""
    words = {
        "task": lambda task: f"task {state(task)}",
        "status_update": lambda change: f"{state(change)} {text(change.status.message)}".strip(),
        "artifact_update": lambda change: f"artifact {text(change.artifact)}",
    }
    return [words[kind := update.WhichOneof("payload")](getattr(update, kind)) for update in updates]


def handoff(holder):
    return MessageToDict(holder.metadata).get(EXTENSION)


class _Token(CredentialService):
    def __init__(self, token):
        self._token = token

    async def get_credentials(self, security_scheme_name, context):
        return self._token


class Caller:
    """The official client, which learns from the card alone where to call and how to authenticate."""

    def __init__(self, card, config, token, headers):
        self._config = config
        self._headers = headers
        self.client = ClientFactory(config).create(card, [AuthInterceptor(_Token(token))])

    def _context(self, **headers):
        return ClientCallContext(timeout=PATIENCE_SECONDS, service_parameters=self._headers | headers)

    def _sending(self, content, streaming, **request):
        self._config.streaming = streaming
        sent = content if isinstance(content, a2a.Message) else message(content)
        return self.client.send_message(
            a2a.SendMessageRequest(message=sent, **request), context=self._context()
        )

    async def send(self, content, **request):
        """The task or the message that came back."""
        [response] = await collect(self._sending(content, False, **request))
        return getattr(response, response.WhichOneof("payload"))

    async def start(self, content, **request):
        return await self.send(content, configuration={"return_immediately": True}, **request)

    def stream(self, content, **request):
        return self._sending(content, True, **request)

    def subscribe(self, task_id, after=None):
        self._config.streaming = True
        cursor = {} if after is None else {"Last-Event-ID": str(after)}
        return self.client.subscribe(a2a.SubscribeToTaskRequest(id=task_id), context=self._context(**cursor))

    async def call(self, method, request):
        return await getattr(self.client, method)(request, context=self._context())

    async def get(self, task_id, **request):
        return await self.call("get_task", a2a.GetTaskRequest(id=task_id, **request))

    async def cancel(self, task_id):
        return await self.call("cancel_task", a2a.CancelTaskRequest(id=task_id))

    async def list(self, **request):
        return await self.call("list_tasks", a2a.ListTasksRequest(**request))

    async def sees(self, task_id, expected):
        async def has_state():
            return state(await self.get(task_id)) == expected

        await until(has_state)


class Lobby(Stage):
    async def echoing(self, name=None, handler=echo, **registration):
        """The name of an SDK agent that is running."""
        name = name or unique("agent")
        await self.admin.register_agent(name, **registration)
        await self.serve(name, handler)
        return name

    async def reachable(self, binding, version, handler=echo):
        """0.3 has no tenant, so on gRPC it reaches only the default agent."""
        return await self.echoing(DEFAULT_AGENT if (binding, version) == ("GRPC", "0.3") else None, handler)

    async def stranger(self):
        """A new caller's token."""
        return await self.token(await self.agent())

    def http(self, agent="", token=None, version="1.0"):
        """Plain HTTP, with paths that start at the agent's address. A token of "" sends none."""
        token = self.broker.admin_token if token is None else token
        headers = {"Authorization": token and f"Bearer {token}", "A2A-Version": version}
        client = httpx.AsyncClient(
            base_url=f"{self.broker.url}/a2a/{agent}" if agent else self.broker.url,
            headers={name: value for name, value in headers.items() if value},
            timeout=PATIENCE_SECONDS,
            trust_env=False,
            verify=False,
        )
        self.push_async_callback(client.aclose)
        return client

    async def dial(self, agent, binding="JSONRPC", version="1.0", token=None, headers=()):
        """A new caller, unless `token` names one."""
        http = self.http(token="", version=version)
        card = await A2ACardResolver(http, f"{self.broker.url}/a2a/{agent}").get_agent_card()
        spoken = [offer for offer in card.supported_interfaces if offer.protocol_version == version]
        del card.supported_interfaces[:]
        card.supported_interfaces.extend(spoken)
        config = ClientConfig(
            httpx_client=http,
            grpc_channel_factory=grpc.aio.insecure_channel,
            supported_protocol_bindings=[binding],
        )
        caller = Caller(card, config, await self.stranger() if token is None else token, dict(headers))
        self.push_async_callback(caller.client.close)
        return caller


def rpc(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def sending(content="hello", **fields):
    """The JSON of a SendMessage request."""
    part = {"text": content} if isinstance(content, str) else {"data": content}
    return {"message": {"messageId": unique("message"), "role": "ROLE_USER", "parts": [part], **fields}}


def reasons(response):
    """A2A's reason for a refusal, if it has one, and then the broker's."""
    error = response.json()["error"]
    return list(dict.fromkeys(info["reason"] for info in error.get("details") or error["data"]))


def frames(response):
    """The id and data of each event in a stream that has ended."""
    blocks = [
        dict(line.split(": ", 1) for line in block.splitlines()) for block in response.text.split("\n\n")
    ]
    return [(block.get("id"), json.loads(block["data"])) for block in blocks if "data" in block]
