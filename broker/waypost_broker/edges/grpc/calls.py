"""The plain unary and server-streaming RPCs, which any generated stub can call."""

from contextlib import aclosing
from typing import Any

import grpc

from waypost_broker.api import Method
from waypost_broker.edges.grpc.wire import CLIENT_LEFT, Context, abort, parse
from waypost_broker.gate.call import ANYONE, Arrival, Proof, arrive
from waypost_broker.gate.gate import Gate


async def admit(
    gate: Gate, method: Method, body: bytes, context: Context, arrival: Arrival
) -> tuple[Any, Proof]:
    """Handlers take a request as bytes, because a signature covers them as they were sent."""
    metadata: Any = context.invocation_metadata()
    arrival.headers = metadata
    proof = ANYONE
    if not method.is_public:
        proof = await gate.authenticator.grpc(method.path, dict(metadata), body, context.auth_context)
    return parse(method.request_type, body), proof


def plain_handler(gate: Gate, method: Method) -> "grpc.RpcMethodHandler[Any, Any]":
    async def unary(body: bytes, context: Context) -> Any:
        arrival = arrive("grpc")
        try:
            request, proof = await admit(gate, method, body, context, arrival)
            return await gate.call(method, request, proof, arrival)
        except Exception as error:
            await abort(context, gate.refusal(error, method, arrival))

    async def stream(body: bytes, context: Context) -> None:
        arrival = arrive("grpc")
        try:
            request, proof = await admit(gate, method, body, context, arrival)
            async with aclosing(await gate.open_stream(method, request, proof, arrival)) as items:
                await context.send_initial_metadata(())
                async for item in items:
                    await context.write(item)
        except CLIENT_LEFT:
            return
        except Exception as error:
            await abort(context, gate.refusal(error, method, arrival))

    serialize = method.response_type.SerializeToString
    if method.streams:
        return grpc.unary_stream_rpc_method_handler(stream, None, serialize)
    return grpc.unary_unary_rpc_method_handler(unary, None, serialize)
