"""The gRPC server, with health and reflection."""

import codecs
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import grpc
from cryptography import x509
from google.protobuf import descriptor_pool
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from waypost.errors import InvalidKey, Unavailable
from waypost.v1 import session_pb2
from waypost_broker.api import METHODS
from waypost_broker.config import Config, Limits
from waypost_broker.edges.grpc.calls import plain_handler
from waypost_broker.edges.grpc.convoy import Convoy
from waypost_broker.edges.grpc.session import Session
from waypost_broker.edges.grpc.transfers import transfer_handler
from waypost_broker.edges.grpc.wire import Context
from waypost_broker.gate.gate import Gate

_SESSION_SERVICE = session_pb2.DESCRIPTOR.services_by_name["SessionService"].full_name
_LONGEST_KEEPALIVE_SECONDS = 7200


class GrpcServer:
    def __init__(
        self,
        gate: Gate,
        new_session: Callable[[Context], Session],
        others: dict[str, dict[str, Any]],
        config: Config,
    ) -> None:
        """`others` has the handlers of services that the protos do not declare, by service and method."""
        self._config = config.server
        keepalive_seconds = min(max(config.server.keepalive_seconds, 1), _LONGEST_KEEPALIVE_SECONDS)
        # For all connections together, so a lower limit on each must not lower it.
        waiting_calls = max(config.limits.session_calls, Limits().session_calls)
        logging.getLogger("grpc._cython.cygrpc").addFilter(_quotes_no_metadata)
        self._server = grpc.aio.server(
            interceptors=[Convoy()],
            options=[
                # Otherwise a second broker would bind the same port and take half of the calls.
                ("grpc.so_reuseport", int(config.server.workers > 1)),
                ("grpc.max_receive_message_length", config.limits.request_bytes),
                # As much as HTTP's head. A JWT that lists many groups can be over the usual 8 KB.
                ("grpc.max_metadata_size", 2**16),
                ("grpc.absolute_max_metadata_size", 2**16),
                ("grpc.max_concurrent_streams", config.limits.session_calls),
                # grpcio would cancel part of a burst that is within that limit, from 1000 waiting calls on.
                ("grpc.server.max_pending_requests", waiting_calls),
                ("grpc.server.max_pending_requests_hard_limit", waiting_calls),
                ("grpc.keepalive_time_ms", int(keepalive_seconds * 1000)),
                ("grpc.http2.max_pings_without_data", 0),
                ("grpc.keepalive_permit_without_calls", 1),
                # Go's and Java's clients ping at most every 10 s. The default would hang up on them.
                ("grpc.http2.min_ping_interval_without_data_ms", 5000),
            ],
        )

        async def session(_: Any, context: Context) -> None:
            await new_session(context).run()

        serialize = session_pb2.BrokerFrame.SerializeToString
        services: dict[str, dict[str, Any]] = {
            _SESSION_SERVICE: {"Session": grpc.stream_stream_rpc_method_handler(session, None, serialize)},
            **others,
        }
        for method in METHODS.values():
            service = services.setdefault(method.descriptor.containing_service.full_name, {})
            service[method.name] = (
                transfer_handler(gate, method, config.artifacts.idle_seconds)
                if method.is_transfer
                else plain_handler(gate, method)
            )
        self._server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(name, handlers) for name, handlers in services.items()]
        )
        self._names = list(services)
        self._health: Any = health.aio.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        reflection.enable_server_reflection(
            [*filter(_is_described, services), health.SERVICE_NAME, reflection.SERVICE_NAME], self._server
        )

    def bind(self, host: str) -> dict[str, int]:
        """The ports that were bound: `grpc`, and `grpc_mtls` if only that one takes client certificates."""
        port, tls = self._config.grpc_port, self._config.tls
        if not tls:
            return {"grpc": self._listen(f"{host}:{port}", None, "--grpc-port")}
        pairs = [(_read(tls.key_file), _read(tls.cert_file))]
        plain = mutual = grpc.ssl_server_credentials(pairs)
        if tls.client_ca_file:
            mutual = grpc.ssl_server_credentials(pairs, _authorities(tls.client_ca_file), True)
        if tls.require_client_cert or not tls.client_ca_file:
            return {"grpc": self._listen(f"{host}:{port}", mutual, "--grpc-port")}
        # grpcio either demands a client certificate or never asks for one, so each way needs its own port.
        return {
            "grpc": self._listen(f"{host}:{port}", plain, "--grpc-port"),
            "grpc_mtls": self._listen(f"{host}:{tls.mtls_grpc_port}", mutual, "server.tls.mtls_grpc_port"),
        }

    def bind_socket(self, address: str) -> None:
        try:
            self._server.add_insecure_port(address)
        except RuntimeError:
            raise Unavailable(f"Cannot listen for gRPC on {address}.") from None

    def _listen(self, address: str, tls: grpc.ServerCredentials | None, setting: str) -> int:
        try:
            return (
                self._server.add_secure_port(address, tls) if tls else self._server.add_insecure_port(address)
            )
        except RuntimeError:
            raise Unavailable(
                f"Cannot listen for gRPC on {address}. Choose another port with {setting}."
            ) from None

    async def start(self) -> None:
        await self.set_ready(True)
        await self._server.start()

    async def set_ready(self, ready: bool) -> None:
        statuses = health_pb2.HealthCheckResponse
        for name in ("", *self._names):
            await self._health.set(name, statuses.SERVING if ready else statuses.NOT_SERVING)

    async def stop(self) -> None:
        await self._health.enter_graceful_shutdown()
        await self._server.stop(self._config.shutdown_seconds)


def _quotes_no_metadata(record: logging.LogRecord) -> bool:
    """grpcio logs, as an error, any value that is not UTF-8. It may be a token."""
    return not str(record.msg).startswith("Invalid encoding on")


def _read(file: str) -> bytes:
    try:
        return Path(file).read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise InvalidKey(f"{file}, in server.tls, cannot be read: {error.strerror}.") from None


def _authorities(file: str) -> bytes:
    """gRPC would only say that it cannot listen."""
    try:
        x509.load_pem_x509_certificates(pem := _read(file))
    except ValueError:
        raise InvalidKey(
            f"{file} holds no PEM certificate, so it cannot be server.tls.client_ca_file."
        ) from None
    return pem


def _is_described(service: str) -> bool:
    """A service whose protos are loaded on first use cannot be shown by reflection."""
    try:
        return bool(descriptor_pool.Default().FindServiceByName(service))
    except KeyError:
        return False
