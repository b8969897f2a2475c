"""A2A over gRPC, by the SDK's transports on a channel that keeps to the broker's limits."""

import asyncio
import functools
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing
from typing import Any, cast

import grpc
from a2a.client.client import ClientCallContext
from a2a.client.transports.base import ClientTransport
from a2a.client.transports.grpc import GrpcTransport
from a2a.compat.v0_3.grpc_transport import CompatGrpcTransport
from a2a.types import a2a_pb2 as a2a
from a2a.utils.errors import A2AError
from google.protobuf import json_format, message

from waypost_broker.a2a.legacy_files import with_encoded_files
from waypost_broker.a2a.versions import LEGACY
from waypost_broker.net.addresses import grpc_address, resolve
from waypost_broker.outbound.a2a.binding import (
    STREAMING,
    NotFound,
    Operation,
    as_update,
    garbage,
    oversized,
    timely,
)
from waypost_broker.outbound.target import CallFailed, Target

_METHODS: dict[Operation, str] = {
    "send": "send_message",
    "stream": "send_message_streaming",
    "get": "get_task",
    "subscribe": "subscribe",
    "cancel": "cancel_task",
}
_REFUSALS = (
    "INVALID_ARGUMENT",
    "FAILED_PRECONDITION",
    "UNIMPLEMENTED",
    "UNAUTHENTICATED",
    "PERMISSION_DENIED",
)


class GrpcBinding:
    packed = False

    def __init__(self, target: Target) -> None:
        self._target = target
        self._transport: ClientTransport | None = None

    def call(
        self, operation: Operation, request: Any, headers: Mapping[str, str]
    ) -> AsyncGenerator[a2a.StreamResponse, None]:
        return timely(self._replies(operation, request, headers), self._target.seconds)

    async def _replies(
        self, operation: Operation, request: Any, headers: Mapping[str, str]
    ) -> AsyncGenerator[a2a.StreamResponse, None]:
        if not self._transport:
            kind = CompatGrpcTransport if self._target.agent.protocol_version == LEGACY else GrpcTransport
            self._transport = kind(cast(grpc.aio.Channel, _Lenient(await _open_channel(self._target))), None)
        context = ClientCallContext(service_parameters=dict(headers))
        result = getattr(self._transport, _METHODS[operation])(request, context=context)
        try:
            if operation not in STREAMING:
                yield as_update(await result)
                return
            async with aclosing(result) as updates:
                async for update in updates:
                    yield update
        except A2AError as error:
            raise self._failure(error) from None
        except (ValueError, TypeError, json_format.Error, message.Error) as problem:
            raise garbage(problem) from None

    async def close(self) -> None:
        if self._transport:
            await self._transport.close()

    def _failure(self, error: A2AError) -> Exception:
        if not isinstance(status := error.__cause__, grpc.aio.AioRpcError):
            return garbage(error)
        code, details = status.code().name, status.details() or ""
        if code == "RESOURCE_EXHAUSTED" and f"vs. {self._target.config.limits.task_bytes})" in details:
            return oversized(self._target.config.limits)
        cause = f"The endpoint's call ended with {code}: {details}"
        return NotFound(cause) if code == "NOT_FOUND" else CallFailed(cause, permanent=code in _REFUSALS)


class _Lenient:
    """A channel that reads garbage as an empty reply. gRPC would log an error and give None."""

    def __init__(self, channel: grpc.aio.Channel) -> None:
        self.close = channel.close
        self.unary_unary = functools.partial(self._method, channel.unary_unary)
        self.unary_stream = functools.partial(self._method, channel.unary_stream)

    @staticmethod
    def _method(
        make: Callable[..., Any], path: str, response_deserializer: Callable[[bytes], Any], **rest: Any
    ) -> Any:
        def read(reply: bytes) -> Any:
            try:
                return with_encoded_files(response_deserializer(reply))
            except message.DecodeError:
                return response_deserializer(b"")

        return make(path, response_deserializer=read, **rest)


async def accepts_connections(target: Target, seconds: float) -> bool:
    try:
        async with asyncio.timeout(seconds), await _open_channel(target) as channel:
            state = channel.get_state(try_to_connect=True)
            while state in (grpc.ChannelConnectivity.IDLE, grpc.ChannelConnectivity.CONNECTING):
                await channel.wait_for_state_change(state)
                state = channel.get_state()
            return state == grpc.ChannelConnectivity.READY
    except (CallFailed, TimeoutError):
        return False


async def _open_channel(target: Target) -> grpc.aio.Channel:
    address = grpc_address(target.agent.endpoint, "endpoint", allow_private=True)
    try:
        hosts = await resolve(address, target.allows_private)
    except (OSError, ValueError) as error:
        raise CallFailed(f"The endpoint could not be called: {error}") from None
    # One target takes one family of addresses, and IPv6's form can hold the other's.
    if any(":" in host for host in hosts):
        name = "ipv6:" + ",".join(
            f"[{'' if ':' in host else '::ffff:'}{host}]:{address.port}" for host in hosts
        )
    else:
        name = "ipv4:" + ",".join(f"{host}:{address.port}" for host in hosts)
    options: list[tuple[str, Any]] = [
        ("grpc.default_authority", address.authority),
        ("grpc.max_receive_message_length", target.config.limits.task_bytes),
        ("grpc.enable_http_proxy", 0),
        # A shared connection would bring the backoff of an earlier attempt's failure.
        ("grpc.use_local_subchannel_pool", 1),
    ]
    if not address.tls:
        return grpc.aio.insecure_channel(name, options)
    options.append(("grpc.ssl_target_name_override", address.host))
    return grpc.aio.secure_channel(name, grpc.ssl_channel_credentials(), options)
