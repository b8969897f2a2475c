"""An agent on the official A2A SDK's server, on loopback, whose card offers one binding.

    async with Remote("GRPC", "0.3") as remote:
        await admin.register_agent("name", card_url=remote.url)

A script is an async function of a Turn. The default one echoes, and asks first if the text is "ask".
"""

import asyncio
import contextlib
import socket

import grpc
import httpx
import uvicorn
from a2a.compat.v0_3 import a2a_v0_3_pb2_grpc, conversions
from a2a.compat.v0_3.grpc_handler import CompatGrpcHandler
from a2a.helpers import get_message_text, new_task_from_user_message, new_text_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler, GrpcHandler
from a2a.server.routes import create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import (
    BasePushNotificationSender,
    InMemoryPushNotificationConfigStore,
    InMemoryTaskStore,
    TaskUpdater,
)
from a2a.types import a2a_pb2 as a2a
from a2a.types import a2a_pb2_grpc
from google.protobuf.json_format import MessageToDict
from starlette.responses import JSONResponse
from starlette.routing import Route, Router

BINDINGS = [(binding, version) for version in ("1.0", "0.3") for binding in ("JSONRPC", "HTTP+JSON", "GRPC")]


class Turn(TaskUpdater):
    """One message to the agent, and the means to answer it."""

    def __init__(self, context, queue):
        super().__init__(queue, context.task_id, context.context_id)
        self.context = context
        self.message = context.message
        self.text = get_message_text(context.message)
        self.is_answer = context.current_task is not None

    def say(self, text):
        return self.new_agent_message([a2a.Part(text=text)])

    async def begin(self, progress=""):
        if not self.is_answer:
            await self.event_queue.enqueue_event(new_task_from_user_message(self.message))
        await self.start_work(self.say(progress) if progress else None)

    async def write(self, artifact_id, text, **options):
        await self.add_artifact([a2a.Part(text=text)], artifact_id, **options)

    async def reply(self, text):
        """A message in place of a task."""
        await self.event_queue.enqueue_event(new_text_message(text))


async def echo(turn):
    await turn.begin("thinking")
    if turn.text == "ask":
        await turn.requires_input(turn.say("which?"))
    else:
        await turn.add_artifact(list(turn.message.parts), "echo")
        await turn.complete()


class _Handler(DefaultRequestHandler):
    async def on_subscribe_to_task(self, params, context):
        async for event in super().on_subscribe_to_task(params, context):
            self.agent_executor.subscriptions += isinstance(event, a2a.Task)
            yield event


class _Recorder(grpc.aio.ServerInterceptor):
    def __init__(self, metadata):
        self._metadata = metadata

    async def intercept_service(self, continuation, details):
        self._metadata.update(details.invocation_metadata)
        return await continuation(details)


class Remote(AgentExecutor):
    def __init__(
        self,
        binding="JSONRPC",
        version="1.0",
        script=echo,
        *,
        streaming=True,
        push=False,
        tenant="",
    ):
        self.script = script
        self.turns = []
        self.canceled = []
        self.subscriptions = 0
        self.grpc_credentials = None
        self.grpc_metadata = {}
        self.card = a2a.AgentCard(
            name="Echo Agent",
            description="Says it back.",
            version="2.1",
            supported_interfaces=[
                {"protocol_binding": binding, "protocol_version": version, "tenant": tenant}
            ],
            capabilities={"streaming": streaming, "push_notifications": push},
            default_input_modes=["text/plain", "application/json"],
            default_output_modes=["text/plain"],
            skills=[{"id": "echo", "name": "Echo", "description": "Repeats a message.", "tags": ["test"]}],
        )
        self._stack = contextlib.AsyncExitStack()

    @property
    def card_json(self):
        if self.card.supported_interfaces[0].protocol_version == "1.0":
            return MessageToDict(self.card)
        return conversions.to_compat_agent_card(self.card).model_dump(mode="json", exclude_none=True)

    async def execute(self, context, event_queue):
        self.turns.append(Turn(context, event_queue))
        await self.script(self.turns[-1])

    async def cancel(self, context, event_queue):
        self.canceled.append(context.task_id)
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()

    async def state(self):
        """That of the task of the latest turn, as the server has stored it."""
        turn = self.turns[-1]
        return (await self._tasks.get(turn.task_id, turn.context.call_context)).status.state

    async def __aenter__(self):
        listener = self._stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        [interface] = self.card.supported_interfaces
        interface.url = self.url + ("/rpc" if interface.protocol_binding == "JSONRPC" else "")
        is_legacy = interface.protocol_version == "0.3"
        handler = await self._handler()
        if interface.protocol_binding == "GRPC":
            interface.url = await self._serve_grpc(handler, is_legacy)
        routes = [Route("/.well-known/agent-card.json", lambda _: JSONResponse(self.card_json))]
        routes += create_jsonrpc_routes(handler, "/rpc", enable_v0_3_compat=is_legacy)
        routes += create_rest_routes(handler, enable_v0_3_compat=is_legacy)
        await self._serve_http(Router(routes), listener)
        self._stack.push_async_callback(handler.aclose)
        return self

    async def __aexit__(self, *_):
        await self._stack.aclose()

    async def _handler(self):
        self._tasks, configs = InMemoryTaskStore(), InMemoryPushNotificationConfigStore()
        client = await self._stack.enter_async_context(httpx.AsyncClient(trust_env=False, verify=False))
        sender = BasePushNotificationSender(client, configs)
        return _Handler(self, self._tasks, self.card, push_config_store=configs, push_sender=sender)

    async def _serve_grpc(self, handler, is_legacy):
        server = grpc.aio.server(interceptors=[_Recorder(self.grpc_metadata)])
        if is_legacy:
            a2a_v0_3_pb2_grpc.add_A2AServiceServicer_to_server(CompatGrpcHandler(handler), server)
        else:
            a2a_pb2_grpc.add_A2AServiceServicer_to_server(GrpcHandler(handler), server)
        if self.grpc_credentials:
            address = f"https://localhost:{server.add_secure_port('localhost:0', self.grpc_credentials)}"
        else:
            address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        await server.start()
        self._stack.push_async_callback(server.stop, None)
        return address

    async def _serve_http(self, app, listener):
        """Without uvicorn's own loop, which takes over signals and is slow to stop."""
        config = uvicorn.Config(app, lifespan="off", log_config=None, ws="none")
        config.load()
        state = uvicorn.server.ServerState()
        server = await asyncio.get_running_loop().create_server(
            lambda: config.http_protocol_class(config=config, server_state=state, app_state={}), sock=listener
        )

        async def stop():
            server.close()
            for connection in list(state.connections):
                connection.transport.abort()
            if state.tasks:
                await asyncio.wait(state.tasks, timeout=5)

        self._stack.push_async_callback(stop)
