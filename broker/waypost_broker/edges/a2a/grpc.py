"""The gRPC binding. A request's tenant names the agent."""

from collections.abc import Callable
from contextlib import aclosing
from typing import Any, NoReturn

import grpc
from google.protobuf.message import Message

from waypost_broker import checks
from waypost_broker.a2a import extension
from waypost_broker.a2a.versions import CURRENT, LEGACY
from waypost_broker.edges.a2a import dialects
from waypost_broker.edges.a2a.errors import Fault
from waypost_broker.edges.a2a.exchange import Exchange
from waypost_broker.edges.a2a.parameters import read_parameters
from waypost_broker.edges.a2a.service import OPERATIONS, SERVICE, A2AService, Operation, perform
from waypost_broker.edges.grpc.wire import CLIENT_LEFT, Context, abort_with, parse
from waypost_broker.gate.call import Arrival, arrive

_EDGE = "a2a-grpc"
_ACTIVATED = (("a2a-extensions", extension.URI),)


def grpc_services(service: A2AService, default_agent: str) -> dict[str, dict[str, Any]]:
    """Handlers by service and method."""

    def handler(service_name: str, method: str, operation: str, version: str) -> Any:
        rpc = _Rpc(service, default_agent, service_name, method, OPERATIONS[operation], version)
        if rpc.operation.streams:
            return grpc.unary_stream_rpc_method_handler(rpc.stream)
        return grpc.unary_unary_rpc_method_handler(rpc.unary)

    return {
        SERVICE.full_name: {name: handler(SERVICE.full_name, name, name, CURRENT) for name in OPERATIONS},
        dialects.LEGACY_SERVICE: {
            method: handler(dialects.LEGACY_SERVICE, method, operation, LEGACY)
            for operation, method in dialects.LEGACY_GRPC_METHODS.items()
        },
    }


class _Rpc:
    """It takes the request as bytes, because a signature covers them as they were sent."""

    def __init__(
        self,
        service: A2AService,
        default_agent: str,
        service_name: str,
        method: str,
        operation: Operation,
        version: str,
    ) -> None:
        self._service = service
        self._default_agent = default_agent
        self._path = f"/{service_name}/{method}"
        self._method = method
        self.operation = operation
        self._version = version

    async def unary(self, body: bytes, context: Context) -> bytes:
        arrival = arrive(_EDGE)
        try:
            exchange, result, write = await self._perform(body, context, arrival)
            if exchange.parameters.extended:
                await context.send_initial_metadata(_ACTIVATED)
            return write(result).SerializeToString()
        except Exception as error:
            await self._abort(context, error, arrival)

    async def stream(self, body: bytes, context: Context) -> None:
        arrival = arrive(_EDGE)
        try:
            exchange, updates, write = await self._perform(body, context, arrival)
            async with aclosing(updates):
                if exchange.parameters.extended:
                    await context.send_initial_metadata(_ACTIVATED)
                async for update in updates:
                    await context.write(write(update.response).SerializeToString())
        except CLIENT_LEFT:
            return
        except Exception as error:
            await self._abort(context, error, arrival)

    async def _perform(
        self, body: bytes, context: Context, arrival: Arrival
    ) -> tuple[Exchange, Any, Callable[[Message], Message]]:
        operation, arrival.headers = self.operation, context.invocation_metadata() or ()
        metadata: dict[str, Any] = dict(arrival.headers)
        proof = await self._service.gate.authenticator.grpc(self._path, metadata, body, context.auth_context)
        parameters = read_parameters(metadata)
        parameters.require(self._version, self._path)
        if proof.caller.signs:
            # The signature covers no metadata. The message id, which it does cover, serves as the key.
            parameters = parameters._replace(idempotency_key="")
        legacy = await dialects.load_legacy() if self._version == LEGACY else None
        if legacy:
            request = legacy.read_proto(operation.name, parse(legacy.request_type(self._method), body))
        else:
            request = parse(operation.request_type, body)
        if not (agent_type := request.tenant or self._default_agent):
            raise checks.invalid(
                "tenant", "must name the agent, as its card says, unless a2a.default_agent is set"
            )
        exchange = await self._service.open(agent_type, proof, arrival, parameters, packed=False)
        result = await perform(exchange, operation, request)
        return exchange, result, lambda item: legacy.write_proto(operation.name, item) if legacy else item

    async def _abort(self, context: Context, error: Exception, arrival: Arrival) -> NoReturn:
        fault = Fault(self._service.gate.refusal(error, None, arrival))
        prefix = f"{fault.legacy_name()}: " if self._version == LEGACY and fault.kind else ""
        await abort_with(context, fault.grpc_code, prefix + fault.error.message, fault.infos(), fault.error)
