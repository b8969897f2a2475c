"""A grpc.aio server whose one handler parses nothing and only counts its calls. It runs as a child."""

import asyncio
from typing import Any

import grpc
import uvloop

from perf.child import answer, next_request
from waypost.v1.contexts_pb2 import ContextWrite


async def serve(context_id: str) -> None:
    calls, reply = 0, ContextWrite(context_id=context_id, version=1).SerializeToString()

    async def handle(request: bytes, context: Any) -> bytes:
        nonlocal calls
        calls += 1
        return reply

    server = grpc.aio.server()
    handler: grpc.RpcMethodHandler[bytes, bytes] = grpc.unary_unary_rpc_method_handler(handle)
    handlers = {"ReplaceContext": handler}
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler("waypost.v1.ContextService", handlers)]
    )
    server.add_registered_method_handlers("waypost.v1.ContextService", handlers)
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    await server.start()
    answer("ready")
    while await asyncio.to_thread(next_request) is not None:
        answer({"address": address, "calls": calls})


if __name__ == "__main__":
    uvloop.run(serve(**next_request()))
