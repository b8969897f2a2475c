"""Everything under /a2a/: an agent's card and its two HTTP bindings."""

import asyncio
from collections.abc import Coroutine, Mapping
from typing import Any
from urllib.parse import unquote

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from waypost.errors import InvalidRequest, MethodNotAllowed
from waypost_broker.a2a import extension
from waypost_broker.a2a.versions import extensions_header
from waypost_broker.config import Config
from waypost_broker.edges.a2a import parameters as service_parameters
from waypost_broker.edges.a2a.discovery import CARD_PATHS, Discovery
from waypost_broker.edges.a2a.errors import ContentTypeNotSupported, Fault
from waypost_broker.edges.a2a.json_rpc import JsonRpc
from waypost_broker.edges.a2a.parameters import read_parameters
from waypost_broker.edges.a2a.rest import Rest
from waypost_broker.edges.a2a.sending import Update
from waypost_broker.edges.a2a.service import A2AService, perform
from waypost_broker.edges.rest import intake
from waypost_broker.edges.rest.events import EventStream
from waypost_broker.edges.rest.replies import refusal_headers
from waypost_broker.gate.call import Arrival, HttpRequest, arrive
from waypost_broker.gate.paths import KEYS_PATH

_ACTED_ON = (*service_parameters.HEADERS, "x-dev-user")
# The last is what curl sends unless it is told otherwise.
_READABLE = ("", "application/json", "application/a2a+json", "application/x-www-form-urlencoded")


def http_routes(service: A2AService, config: Config) -> list[Route]:
    discovery = Discovery(service.gate, service.cards, config)
    prefixes = ("", "/a2a", "/a2a/{agent_type}")
    return [
        *(Route(f"{prefix}{path}", discovery) for prefix in prefixes for path in CARD_PATHS),
        Route(KEYS_PATH, discovery),
        Route("/a2a/{rest:path}", _Endpoint(service, config)),
    ]


class _Endpoint:
    def __init__(self, service: A2AService, config: Config) -> None:
        self._service = service
        self._config = config

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, headers, limits = Request(scope, receive), intake.joined_headers(scope), self._config.limits
        name, _, path = scope["raw_path"].decode("latin-1").removeprefix("/a2a/").partition("/")
        agent_type = unquote(name)
        binding: JsonRpc | Rest = (
            Rest(
                limits,
                agent_type,
                request.method,
                f"/{path}",
                request.query_params,
                headers.get("accept", ""),
            )
            if path
            else JsonRpc(limits)
        )
        arrival = None
        try:
            if self._config.server.dev:
                intake.refuse_foreign_site(scope["scheme"], headers)
            if not path and request.method != "POST":
                message = f"JSON-RPC takes POST. The card is at {CARD_PATHS[0]} under this address."
                raise MethodNotAllowed(message, allowed=["POST"])
            body = await intake.read_body(request, headers, limits.request_bytes)
            arrival = arrive(binding.edge, headers.items())
            response = await self._serve(binding, agent_type, request, headers, body, arrival)
        except Exception as error:
            arrival = arrival or arrive(binding.edge)
            fault = Fault(self._service.gate.refusal(error, None, arrival))
            status, content = binding.write_fault(fault)
            response = Response(content, status, refusal_headers(fault.error), binding.media_type)
        response.raw_headers.append((b"x-trace-id", arrival.trace_id.encode()))
        await response(scope, receive, send)

    async def _serve(
        self,
        binding: JsonRpc | Rest,
        agent_type: str,
        http: Request,
        headers: Mapping[str, str],
        body: bytes,
        arrival: Arrival,
    ) -> Response:
        gate, acted_on = self._service.gate, tuple(name for name in _ACTED_ON if name in headers)
        url = intake.url_as_written(http.scope, headers)
        proof = await gate.authenticator.http(HttpRequest(http.method, url, headers, body, acted_on))
        if body and headers.get("content-type", "").partition(";")[0].strip().lower() not in _READABLE:
            raise ContentTypeNotSupported("The body must be application/json or application/a2a+json.")
        parameters = read_parameters(headers, http.query_params.get("A2A-Version", ""))
        operation, request = await binding.read(body, parameters)
        exchange = await self._service.open(agent_type, proof, arrival, parameters, packed=True)
        work = perform(exchange, operation, request)
        result = await (_unless_client_leaves(work, http) if operation.name == "SendMessage" else work)

        def frame(update: Update) -> bytes:
            cursor = b"id: %d\n" % update.event_number if update.event_number else b""
            return b"%bdata: %b\n\n" % (cursor, binding.write(update.response, request))

        response: Response
        if operation.streams:
            response = EventStream(
                result,
                frame,
                lambda error: binding.last_frame(Fault(gate.refusal(error, None, arrival))),
                self._config.server.keepalive_seconds,
            )
        else:
            response = Response(binding.write(result, request), media_type=binding.media_type)
        if exchange.parameters.extended:
            response.headers[extensions_header(parameters.version)] = extension.URI
        return response


async def _unless_client_leaves(work: Coroutine[Any, Any, Any], http: Request) -> Any:
    """A task may take days, and the server does not stop a handler whose connection has closed."""
    waits = (asyncio.create_task(work), asyncio.ensure_future(http.receive()))
    try:
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for wait in waits:
            wait.cancel()
    if not waits[0].done():
        raise InvalidRequest("The connection closed before the task had ended. The task goes on.")
    return waits[0].result()
