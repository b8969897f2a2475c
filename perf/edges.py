"""The same signed write on each of the broker's edges. Each has an idempotency key, as the SDK's has."""

import contextlib
import secrets
from collections.abc import AsyncIterator

import aiohttp
import grpc

from perf.broker import Waypost
from perf.documents import Document, Replace, encode
from waypost import PrivateKey
from waypost.signing import sign_call, sign_http
from waypost.v1.contexts_pb2 import ReplaceContextRequest
from waypost.v1.contexts_pb2_grpc import ContextServiceStub

_REPLACE = "/waypost.v1.ContextService/ReplaceContext"


@contextlib.asynccontextmanager
async def open_edges(waypost: Waypost) -> AsyncIterator[dict[str, Replace]]:
    async with (
        open_stub(waypost.broker.address, waypost.key) as unary,
        _open_rest(waypost.broker.url, waypost.key) as rest,
    ):
        yield {"grpc": unary, "rest": rest, "session": waypost.replace}


@contextlib.asynccontextmanager
async def open_stub(address: str, key: PrivateKey) -> AsyncIterator[Replace]:
    async with grpc.aio.insecure_channel(address) as channel:
        stub = ContextServiceStub(channel)

        async def replace(context_id: str, version: int, data: Document) -> None:
            request = ReplaceContextRequest(
                context_id=context_id, version=version, data=encode(data), idempotency_key=_new_key()
            )
            await stub.ReplaceContext(request, metadata=tuple(sign_call(key, _REPLACE, request)))

        yield replace


@contextlib.asynccontextmanager
async def _open_rest(base_url: str, key: PrivateKey) -> AsyncIterator[Replace]:
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar()) as http:

        async def replace(context_id: str, version: int, data: Document) -> None:
            url, body = f"{base_url}/v1/contexts/{context_id}", encode(data)
            headers = {
                "Content-Type": "application/json",
                "X-Context-Version": str(version),
                "Idempotency-Key": _new_key(),
            }
            headers |= sign_http(key, "PUT", url, headers, body)
            async with http.put(url, headers=headers, data=body) as response:
                reply = await response.read()
            if response.status != 200:
                raise RuntimeError(f"a write over REST got {response.status}: {reply.decode()}")

        yield replace


def _new_key() -> str:
    return secrets.token_hex(16)
