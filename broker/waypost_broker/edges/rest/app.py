"""The ASGI application: it routes each request to the gate or to a probe."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Protocol

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from waypost.errors import MethodNotAllowed, NotFound, Unavailable, WaypostError
from waypost_broker.config import Config
from waypost_broker.edges.rest import intake
from waypost_broker.edges.rest.bindings import BINDINGS, Binding
from waypost_broker.edges.rest.events import EventStream
from waypost_broker.edges.rest.openapi import openapi_json
from waypost_broker.edges.rest.replies import JSON, event_frame, refusal_frame, refusal_reply, result_reply
from waypost_broker.edges.rest.router import PrefixRouter
from waypost_broker.edges.rest.transfers import TransferRoutes
from waypost_broker.gate.call import ANYONE, Arrival, HttpRequest, arrive
from waypost_broker.gate.gate import Gate

_EDGE = "rest"
_PROMETHEUS_TEXT = "text/plain; version=0.0.4"

_Page = Callable[[], Awaitable[Response]]
_Verbs = dict[str, Binding | _Page]


class Probes(Protocol):
    async def is_ready(self) -> bool: ...

    async def metrics(self) -> bytes:
        """In Prometheus's text format."""


def create_app(
    gate: Gate, config: Config, probes: Probes, transfers: TransferRoutes, others: list[BaseRoute]
) -> ASGIApp:
    """The application, to be run by HttpServer. `others` are the routes of other edges."""
    paths: dict[str, _Verbs] = {path: {"GET": page, "HEAD": page} for path, page in _pages(probes).items()}
    # The first match wins, so /v1/tasks/events must come before /v1/tasks/{task_id}.
    for binding in sorted(BINDINGS, key=lambda binding: len(binding.path_fields)):
        paths.setdefault(binding.path, {})[binding.verb] = binding
        if binding.is_download:
            paths[binding.path]["HEAD"] = binding
    routes = [Route(path, _Resource(gate, config, transfers, verbs)) for path, verbs in paths.items()]
    return PrefixRouter([*routes, *others], _Resource(gate, config, transfers, {}))


def _pages(probes: Probes) -> dict[str, _Page]:
    """The routes that need no credential."""

    async def health() -> Response:
        return Response(b'{"status":"ok"}', media_type=JSON)

    async def readiness() -> Response:
        if not await probes.is_ready():
            raise Unavailable("The broker is not ready.")
        return Response(b'{"status":"ready"}', media_type=JSON)

    async def metrics() -> Response:
        return Response(await probes.metrics(), media_type=_PROMETHEUS_TEXT)

    async def openapi() -> Response:
        return Response(openapi_json(), media_type=JSON)

    return {"/healthz": health, "/readyz": readiness, "/metrics": metrics, "/openapi.json": openapi}


class _Resource:
    """Serves every HTTP method of one path. With no methods, it answers for unknown paths."""

    def __init__(self, gate: Gate, config: Config, transfers: TransferRoutes, verbs: _Verbs) -> None:
        self._gate = gate
        self._config = config
        self._transfers = transfers
        self._verbs = verbs

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        headers = intake.joined_headers(scope)
        target = self._verbs.get(request.method)
        arrival = None
        try:
            if self._config.server.dev:
                intake.refuse_foreign_site(scope["scheme"], headers)
            if target is None:
                raise self._no_route(request)
            is_transfer = isinstance(target, Binding) and target.method.is_transfer
            maximum = self._config.limits.request_bytes
            body = b"" if is_transfer else await intake.read_body(request, headers, maximum)
            arrival = arrive(_EDGE, headers.items())
            if isinstance(target, Binding) and is_transfer:
                response = await self._transfers.serve(target, request, headers, arrival)
            elif isinstance(target, Binding):
                response = await self._call(target, scope, headers, body, arrival)
            else:
                response = await target()
        except Exception as exception:
            arrival = arrival or arrive(_EDGE)
            method = target.method if isinstance(target, Binding) else None
            response = refusal_reply(self._gate.refusal(exception, method, arrival))
        response.raw_headers.append((b"x-trace-id", arrival.trace_id.encode()))
        await response(scope, receive, send)

    def _no_route(self, request: Request) -> WaypostError:
        if not self._verbs:
            return NotFound("There is no such route. /openapi.json lists them all.")
        allowed = sorted(self._verbs)
        return MethodNotAllowed(
            f"This route takes {', '.join(allowed)}, not {request.method}.", allowed=allowed
        )

    async def _call(
        self, binding: Binding, scope: Scope, headers: Mapping[str, str], body: bytes, arrival: Arrival
    ) -> Response:
        gate, method = self._gate, binding.method
        url = intake.url_as_written(scope, headers)
        request = HttpRequest(binding.verb, url, headers, body, binding.acted_on(headers))
        proof = ANYONE if method.is_public else await gate.authenticator.http(request)
        message = binding.read(scope["path_params"], scope["query_string"], headers, body)
        if not method.streams:
            return result_reply(binding, await gate.call(method, message, proof, arrival))
        return EventStream(
            await gate.open_stream(method, message, proof, arrival),
            lambda item: event_frame(binding, item),
            lambda fault: refusal_frame(gate.refusal(fault, method, arrival)),
            self._config.server.keepalive_seconds,
        )
