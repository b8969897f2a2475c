"""The OAuth routes. None needs a credential but the client's own."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from waypost.errors import (
    InvalidRequest,
    MethodNotAllowed,
    PermissionDenied,
    Unauthenticated,
    WaypostError,
)
from waypost.v1.credentials_pb2 import AccessToken
from waypost_broker import clock, payloads
from waypost_broker.api import METHODS
from waypost_broker.config import Config
from waypost_broker.edges.oauth.metadata import AUTHORIZE_PATH, resource_metadata, server_metadata
from waypost_broker.edges.oauth.token_request import read_token_request
from waypost_broker.edges.rest import intake
from waypost_broker.edges.rest.replies import JSON, refusal_headers, refusal_reply
from waypost_broker.gate.call import ANYONE, arrive
from waypost_broker.gate.gate import Gate
from waypost_broker.gate.paths import (
    MCP_PATH,
    RESOURCE_METADATA_PATH,
    SERVER_METADATA_PATH,
    TOKEN_PATH,
    resource_of,
    url_as_called,
)

_EDGE = "oauth"
_CREATE = METHODS["/waypost.v1.CredentialService/CreateAccessToken"]
_FORM_BYTES = 2**15
_NO_STORE = {"Cache-Control": "no-store", "Pragma": "no-cache"}
_CODES_BY_FIELD = {
    "grant_type": "unsupported_grant_type",
    "response_type": "unsupported_response_type",
    "scope": "invalid_scope",
    "resource": "invalid_target",
}
_NOT_IN_A_DESCRIPTION = re.compile(r"[^ !#-\[\]-~]")


def oauth_routes(gate: Gate, url: str, config: Config) -> list[Route]:
    routes = []
    # The RFCs put a URL's own path after the well-known one, where a proxy passes it on.
    for prefix in dict.fromkeys(("", urlsplit(url).path)):
        routes.append(Route(SERVER_METADATA_PATH + prefix, _Document(gate, url, config, None)))
        for resource in ("", MCP_PATH, f"{MCP_PATH}/{{server}}"):
            routes.append(
                Route(RESOURCE_METADATA_PATH + prefix + resource, _Document(gate, url, config, resource))
            )
    endpoint = _Endpoint(gate, url, config)
    return [*routes, Route(TOKEN_PATH, endpoint), Route(AUTHORIZE_PATH, endpoint)]


def _admit(request: Request, config: Config, *verbs: str) -> Mapping[str, str]:
    headers = intake.joined_headers(request.scope)
    if config.server.dev:
        intake.refuse_foreign_site(request.scope["scheme"], headers)
    if request.method not in verbs:
        raise MethodNotAllowed(f"This route takes {verbs[0]}, not {request.method}.", allowed=list(verbs))
    return headers


class _Document:
    def __init__(self, gate: Gate, url: str, config: Config, resource: str | None) -> None:
        """`resource` is the route of the one that it describes. With none, it describes the token server."""
        self._gate = gate
        self._url = url
        self._config = config
        self._resource = resource

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            host = _admit(Request(scope), self._config, "GET", "HEAD").get("host", "")
            content = payloads.encode(self._content(host, scope["path_params"]))
            response = Response(content, 200, {"Cache-Control": "public, max-age=60"}, JSON)
        except WaypostError as error:
            response = refusal_reply(self._gate.refusal(error, None, arrive(_EDGE)))
        await response(scope, receive, send)

    def _content(self, host: str, path_params: Mapping[str, str]) -> dict[str, Any]:
        """Any server's name gets a document, so that a stranger does not learn which there are."""
        url = url_as_called(self._url, self._config.server.public_url, host)
        if self._resource is None:
            return server_metadata(url)
        return resource_metadata(
            url, resource_of(self._resource.format_map(path_params)), self._config.identity
        )


class _Endpoint:
    def __init__(self, gate: Gate, url: str, config: Config) -> None:
        self._gate = gate
        self._url = url
        self._config = config

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, arrival = Request(scope, receive), arrive(_EDGE)
        try:
            if scope["path"] == AUTHORIZE_PATH:
                message = f"The broker has only the client credentials grant, at {TOKEN_PATH}."
                raise InvalidRequest(message, field="response_type")
            headers = _admit(request, self._config, "POST")
            asked = read_token_request(headers, await intake.read_body(request, headers, _FORM_BYTES))
            asked.resource = self._under_own_url(asked.resource)
            response = _granted(await self._gate.call(_CREATE, asked, ANYONE, arrival))
        except Exception as error:
            response = _refused(self._gate.refusal(error, _CREATE, arrival))
        response.headers["X-Trace-ID"] = arrival.trace_id
        await response(scope, receive, send)

    def _under_own_url(self, resource: str) -> str:
        host = resource.partition("://")[2].partition("/")[0]
        alias = url_as_called(self._url, self._config.server.public_url, host)
        return self._url + resource.removeprefix(alias) if resource.startswith(alias) else resource


def _granted(made: AccessToken) -> Response:
    content = {
        "access_token": made.token,
        "token_type": "Bearer",
        "expires_in": int(clock.seconds_until(clock.moment(made.expires_at))),
        "scope": " ".join(made.scopes),
    }
    return Response(payloads.encode(content), 200, _NO_STORE, JSON)


def _refused(error: WaypostError) -> Response:
    status, headers = error.http_status, refusal_headers(error) | _NO_STORE
    if isinstance(error, Unauthenticated):
        code, headers["WWW-Authenticate"] = "invalid_client", 'Basic realm="waypost"'
    elif isinstance(error, PermissionDenied) and "scopes" in error.details:
        code, status, headers = "invalid_scope", 400, _NO_STORE
    elif status >= 500 or status == 429:
        code = "server_error" if status == 500 else "temporarily_unavailable"
    else:
        code = _CODES_BY_FIELD.get(error.details.get("field", ""), "invalid_request")
    content = {"error": code, "error_description": _NOT_IN_A_DESCRIPTION.sub("?", error.message)}
    return Response(payloads.encode(content), status, headers, JSON)
