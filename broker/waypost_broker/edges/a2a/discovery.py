"""The routes that need no credential: the default tenant's cards, and the keys that sign all cards."""

import contextlib
from collections.abc import Mapping
from hashlib import sha256

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from waypost.errors import MethodNotAllowed, NotFound, PermissionDenied, Unauthenticated
from waypost_broker import payloads
from waypost_broker.a2a.cards import Cards
from waypost_broker.a2a.versions import LEGACY
from waypost_broker.config import Config
from waypost_broker.edges.a2a.parameters import read_parameters
from waypost_broker.edges.rest import intake
from waypost_broker.edges.rest.replies import JSON, refusal_reply
from waypost_broker.gate.call import DEFAULT_TENANT, HttpRequest, arrive
from waypost_broker.gate.gate import Gate
from waypost_broker.gate.identity import CLIENT_CERTIFICATE
from waypost_broker.gate.paths import KEYS_PATH
from waypost_broker.store.rows import AgentRow

# Clients from before 0.3 ask for the second.
CARD_PATHS = ("/.well-known/agent-card.json", "/.well-known/agent.json")
_CACHING = {"Cache-Control": "public, max-age=60", "Vary": "A2A-Version"}


class Discovery:
    def __init__(self, gate: Gate, cards: Cards, config: Config) -> None:
        self._gate = gate
        self._cards = cards
        self._config = config

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, headers = Request(scope), intake.joined_headers(scope)
        try:
            if self._config.server.dev:
                intake.refuse_foreign_site(scope["scheme"], headers)
            if request.method not in ("GET", "HEAD"):
                raise MethodNotAllowed(
                    f"This route takes GET, not {request.method}.", allowed=["GET", "HEAD"]
                )
            if scope["path"] == KEYS_PATH:
                keys = payloads.encode(await self._cards.key_set())
                response = Response(keys, headers=_CACHING, media_type="application/jwk-set+json")
            else:
                response = await self._card(request, headers)
        except Exception as error:
            response = refusal_reply(self._gate.refusal(error, None, arrive("a2a-card")))
        await response(scope, receive, send)

    async def _card(self, request: Request, headers: Mapping[str, str]) -> Response:
        is_root = request.scope["path"] in CARD_PATHS
        agent_type = self._config.a2a.default_agent if is_root else request.path_params.get("agent_type")
        if not agent_type:
            # Resolving a relative URL drops the base's last segment, unless a slash follows it.
            raise NotFound(
                f"Each agent's card is at /a2a/AGENT_TYPE{CARD_PATHS[0]}. "
                "Give the client a URL that ends in /a2a/AGENT_TYPE/, with that last slash."
            )
        agent = await self._agent(request, headers, agent_type)
        version = read_parameters(headers, request.query_params.get("A2A-Version", "")).version
        card = await self._cards.public(agent, for_legacy=version == LEGACY)
        tag = f'"{sha256(card).hexdigest()[:32]}"'
        caching = {**_CACHING, "ETag": tag, "Last-Modified": self._cards.last_modified(agent)}
        caching["Vary"] += ", Authorization, Signature"
        if agent.tenant != DEFAULT_TENANT:
            caching["Cache-Control"] = "private, max-age=60"
        if tag in headers.get("if-none-match", ""):
            return Response(status_code=304, headers=caching)
        return Response(card, headers=caching, media_type=JSON)

    async def _agent(self, request: Request, headers: Mapping[str, str], agent_type: str) -> AgentRow:
        """A credential chooses the tenant. A stranger learns nothing of any but the default one."""
        if not any(name in headers for name in ("authorization", "signature", CLIENT_CERTIFICATE)):
            return await self._cards.agent(DEFAULT_TENANT, agent_type)
        url = intake.url_as_written(request.scope, headers)
        try:
            proof = await self._gate.authenticator.http(HttpRequest(request.method, url, headers, b"", ()))
        except (Unauthenticated, PermissionDenied) as refusal:
            # It may be meant for a proxy, and a public card needs none.
            with contextlib.suppress(NotFound):
                return await self._cards.agent(DEFAULT_TENANT, agent_type)
            raise refusal from None
        await self._gate.check_tenant(proof.caller)
        return await self._cards.agent(proof.caller.tenant, agent_type)
