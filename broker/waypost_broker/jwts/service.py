"""The RPCs that give out JWTs, and the one that makes the OAuth clients that ask for them."""

import hmac
import secrets
from hashlib import sha256

from waypost.errors import LeaseLost, PermissionDenied, Unauthenticated
from waypost.v1 import credentials_pb2 as pb
from waypost_broker import checks, clock
from waypost_broker.agents import credentials, keys
from waypost_broker.agents.registry import find_agent
from waypost_broker.gate import grants
from waypost_broker.gate.call import AGENT, Call, Caller
from waypost_broker.gate.paths import MCP_PATH, resource_of
from waypost_broker.gate.terms import check_usable
from waypost_broker.jwts.issuer import Holder, Issuer
from waypost_broker.store.rows import CredentialRow, TaskRow
from waypost_broker.store.store import Store
from waypost_broker.tasks import views
from waypost_broker.tasks.machine import TOOL


class TokenService:
    def __init__(self, store: Store, issuer: Issuer) -> None:
        self._store = store
        self._issuer = issuer

    async def create_task_token(self, call: Call, request: pb.CreateTaskTokenRequest) -> pb.AccessToken:
        """A change only so that a signed call spends its nonce. The stored reply must hold no token."""
        return pb.AccessToken()

    async def finish_create_task_token(
        self, call: Call, request: pb.CreateTaskTokenRequest, _: pb.AccessToken
    ) -> pb.AccessToken:
        caller, task_id = call.caller, checks.text(request.task_id, "task_id", 255)
        task = views.visible(caller, await self._store.get(TaskRow, caller.tenant, task_id), task_id)
        attempt = checks.required(request.attempt or caller.attempt, "attempt")
        views.check_works_on(caller, task, attempt)
        if task.agent_type.startswith(TOOL):
            raise PermissionDenied("A call to a tool has no token.")
        if not task.node or task.attempt != attempt:
            message = f"Attempt {attempt} does not hold the task, which is {task.state}."
            raise LeaseLost(message, state=task.state, attempt=task.attempt)
        scopes = grants.common(task.scopes, caller.scopes)
        if request.HasField("scope"):
            scopes = grants.narrowed(scopes, request.scope.split())
        await self._issuer.load()
        return self._issuer.task_token(task, Holder(caller.tenant, scopes, caller.credential_id))

    async def create_oauth_client(
        self, call: Call, request: pb.CreateOauthClientRequest
    ) -> pb.CreateOauthClientResponse:
        tenant, agent_type = call.caller.tenant, checks.required(request.agent_type, "agent_type")
        ttl = checks.within(request.ttl_seconds, "ttl_seconds", checks.MAX_TTL_SECONDS)
        if (await find_agent(self._store, tenant, agent_type)).is_flow:
            raise checks.invalid("agent_type", "names a flow, which has no credentials")
        secret = f"wps_{secrets.token_urlsafe(32)}"
        row = CredentialRow(_client_id(secret), 1, tenant, "oauth_client", agent_type, clock.now())
        row.expires_at = clock.after(ttl) if ttl else 0
        response = pb.CreateOauthClientResponse(credential=credentials.view(row), client_id=row.credential_id)
        await call.commit(keys.recorded(row, "added", call.caller.name), response)
        response.client_secret = secret
        return response

    async def create_access_token(self, call: Call, request: pb.CreateAccessTokenRequest) -> pb.AccessToken:
        client_id = _client_id(request.client_secret)
        is_pair = hmac.compare_digest(client_id.encode(), request.client_id.encode())
        await self._store.follower.catch_up()
        if not (is_pair and (client := await self._store.cached(CredentialRow, client_id))):
            raise Unauthenticated("The client's id or secret is wrong.")
        check_usable(client)
        scopes: tuple[str, ...] = grants.EVERYTHING
        if request.HasField("scope") and request.scope.strip() != "*":
            held = await grants.own_scopes(self._store, Caller(client.tenant, client.principal, AGENT))
            scopes = tuple(sorted(grants.narrowed(held, request.scope.split())))
        await self._issuer.load()
        return self._issuer.access_token(client, scopes, self._resource(request.resource))

    def _resource(self, asked: str) -> str:
        url = self._issuer.url
        path = asked[len(url) :].rstrip("/")
        if asked and (asked[: len(url)].lower() != url.lower() or path != resource_of(path)):
            known = f"{url}, {url}{MCP_PATH} or {url}{MCP_PATH}/SERVER"
            raise checks.invalid("resource", f"must be {known}, not {checks.quoted(asked)}")
        return path


def _client_id(secret: str) -> str:
    """It is the secret's hash, which is all that the database keeps. No bearer token has such an id."""
    return f"client_{sha256(secret.encode()).hexdigest()[:40]}"
