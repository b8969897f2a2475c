"""The official A2A SDK's gRPC server, with an agent that does the work of `author`. It runs as a child."""

import asyncio

import grpc
import uvloop
from a2a.helpers import get_data_parts, new_data_part, new_task_from_user_message
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler, GrpcHandler
from a2a.server.tasks import DatabaseTaskStore, InMemoryTaskStore, TaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill
from a2a.types.a2a_pb2_grpc import add_A2AServiceServicer_to_server
from sqlalchemy.ext.asyncio import create_async_engine

from perf.child import answer, next_request
from perf.workload import step


class Author(AgentExecutor):
    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.message
        task = new_task_from_user_message(context.message)
        await event_queue.enqueue_event(task)
        updater = TaskUpdater(event_queue, task.id, task.context_id)
        await updater.start_work()
        [given] = get_data_parts(context.message.parts)
        await updater.add_artifact([new_data_part(step(given))], "result", last_chunk=True)
        await updater.complete()

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.task_id and context.context_id
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


async def _store(url: str | None, connections: int) -> TaskStore:
    if url is None:
        return InMemoryTaskStore()
    engine = create_async_engine(
        url.replace("postgresql:", "postgresql+asyncpg:"),
        # Connections past the pool's size would be opened and closed for each use.
        pool_size=connections,
        max_overflow=0,
    )
    store = DatabaseTaskStore(engine)
    await store.initialize()
    return store


def _card(address: str) -> AgentCard:
    return AgentCard(
        name="author",
        description="Writes a document's next version.",
        version="1",
        supported_interfaces=[AgentInterface(url=address, protocol_binding="GRPC", protocol_version="1.0")],
        capabilities=AgentCapabilities(streaming=True),
        default_input_modes=["application/json"],
        default_output_modes=["application/json"],
        skills=[AgentSkill(id="step", name="Step", description="The next version.", tags=["documents"])],
    )


async def serve(url: str | None, connections: int) -> None:
    server = grpc.aio.server()
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    handler = DefaultRequestHandler(Author(), await _store(url, connections), _card(address))
    add_A2AServiceServicer_to_server(GrpcHandler(handler), server)
    await server.start()
    answer("ready")
    while await asyncio.to_thread(next_request) is not None:
        answer(address)


if __name__ == "__main__":
    uvloop.run(serve(**next_request()))
