"""The plain RPCs that carry an artifact's content."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any

import grpc

from waypost.errors import InvalidRequest, Unavailable
from waypost_broker.api import Method
from waypost_broker.edges.grpc.calls import admit
from waypost_broker.edges.grpc.wire import CLIENT_LEFT, Context, abort, parse
from waypost_broker.gate.call import arrive
from waypost_broker.gate.gate import Gate


def transfer_handler(gate: Gate, method: Method, idle_seconds: float) -> "grpc.RpcMethodHandler[Any, Any]":
    async def read(context: Context) -> bytes:
        # A stream that is cancelled reads like one that was closed, so only a message can end an upload.
        if not isinstance(body := await context.read(), bytes):
            raise InvalidRequest("The stream ended before a message without `more`, so nothing was stored.")
        return body

    async def rest(context: Context) -> AsyncIterator[bytes]:
        await context.send_initial_metadata((("waypost-continue", "1"),))
        more = True
        while more:
            piece = parse(method.request_type, await read(context))
            more = piece.more
            yield piece.content

    async def upload(_: Any, context: Context) -> Any:
        arrival = arrive("grpc")
        try:
            try:
                async with asyncio.timeout(idle_seconds):
                    first = await read(context)
            except TimeoutError:
                raise InvalidRequest(f"The upload sent nothing for {idle_seconds:g} seconds.") from None
            request, proof = await admit(gate, method, first, context, arrival)
            return await gate.call(method, request, proof, arrival, rest(context))
        except CLIENT_LEFT:
            return None
        except Exception as error:
            await abort(context, gate.refusal(error, method, arrival))

    async def download(body: bytes, context: Context) -> None:
        arrival = arrive("grpc")
        try:
            request, proof = await admit(gate, method, body, context, arrival)
            async with aclosing(await gate.open_stream(method, request, proof, arrival)) as pieces:
                async for piece in pieces:
                    async with asyncio.timeout(idle_seconds):
                        await context.write(piece)
        except CLIENT_LEFT:
            return
        except TimeoutError:
            stalled = Unavailable(
                f"The download was not read for {idle_seconds:g} seconds. Ask for the rest."
            )
            await abort(context, gate.refusal(stalled, method, arrival))
        except Exception as error:
            await abort(context, gate.refusal(error, method, arrival))

    serialize = method.response_type.SerializeToString
    if method.streams:
        return grpc.unary_stream_rpc_method_handler(download, None, serialize)
    return grpc.stream_unary_rpc_method_handler(upload, None, serialize)
