"""The one way in: every edge's calls come here, and leave as a domain function's result or a refusal."""

import re
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable
from contextlib import aclosing
from hashlib import blake2b
from typing import Any

from msgspec.structs import replace

from waypost.errors import (
    IdempotencyKeyReused,
    Internal,
    Overloaded,
    PermissionDenied,
    TenantSuspended,
    Unavailable,
    WaypostError,
)
from waypost_broker import checks, metrics
from waypost_broker.api import METHODS, Method
from waypost_broker.config import Config
from waypost_broker.gate.admission import Admission
from waypost_broker.gate.call import DEFAULT_TENANT, Arrival, Call, Caller, Proof, Repeated
from waypost_broker.gate.freezes import Freezes
from waypost_broker.gate.identity import Authenticator, replayed
from waypost_broker.gate.intents import Intents
from waypost_broker.gate.tenancy import find_tenant, suspended
from waypost_broker.gate.turnstile import Turnstile
from waypost_broker.logs import log
from waypost_broker.secret_fields import holds_secret
from waypost_broker.store.change import Change, Conflict
from waypost_broker.store.rows import Nonce, Receipt, TenantRow
from waypost_broker.store.store import Store

_MAX_KEY_LENGTH = 255
_requests = metrics.REQUESTS.counts


class Gate:
    """An RPC is served by the service's method with its name in snake_case.

    A method `finish_NAME(call, request, response)` then runs on the result, a repeated call's stored one too.
    """

    def __init__(
        self,
        store: Store,
        config: Config,
        authenticator: Authenticator,
        admission: Admission,
        intents: Intents,
        freezes: Freezes,
        fingerprint_key: Callable[[], Awaitable[bytes]],
        services: Iterable[object],
    ) -> None:
        self.authenticator = authenticator
        self.turnstile = Turnstile(store.backlog, config.limits)
        self.lull = store.lull
        self._store = store
        self._intents = intents
        self._freezes = freezes
        self._fingerprint_key = fingerprint_key
        self._admission = admission
        self._receipt_seconds = config.limits.idempotency_seconds
        self._handlers: dict[Method, Callable[..., Awaitable[Any]]] = {}
        self._finishers: dict[Method, Callable[..., Awaitable[Any]]] = {}
        for method in METHODS.values():
            name = re.sub(r"(?<!^)(?=[A-Z])", "_", method.name).lower()
            [service] = [service for service in services if hasattr(service, name)]
            self._handlers[method] = getattr(service, name)
            if finisher := getattr(service, f"finish_{name}", None):
                self._finishers[method] = finisher

    async def call(
        self,
        method: Method,
        request: Any,
        proof: Proof,
        arrival: Arrival,
        rest: AsyncIterator[bytes] | None = None,
    ) -> Any:
        """Raises only WaypostError. Once its change is queued, a call ignores being cancelled."""
        call = Call(self._store, proof.caller, arrival, rest_of_content=rest)
        try:
            if turn := self.turnstile.enter(proof.caller, method, request, arrival):
                await turn
            if method.mutates:
                response = await self._change(call, method, request, proof)
            else:
                response = await self._serve(call, method, request)
            if method in self._finishers:
                response = await self._finishers[method](call, request, response)
        except Exception as error:
            raise self.refusal(error, method, arrival, call) from None
        _requests[arrival.edge, method.name, "OK"] += 1
        if call.intent_name:
            metrics.INTENT_REQUESTS.labels(call.intent_name, "OK").inc()
        return response

    async def open_stream(
        self, method: Method, request: Any, proof: Proof, arrival: Arrival
    ) -> AsyncGenerator[Any, None]:
        return self._relay(await self.call(method, request, proof, arrival), method, arrival)

    async def check_tenant(self, caller: Caller) -> None:
        """For what an edge serves without a call, such as a session's deliveries."""
        if (await find_tenant(self._store, caller.tenant)).suspended:
            raise suspended(caller.tenant)

    def waits_after(self, method: Method, request: Any) -> bool:
        """Whether a call may wait for an agent or a person after its change is stored."""
        return method in self._finishers and (not method.waits_if_asked or bool(request.wait_seconds))

    def count_shed(self, method: Method, edge: str, calls: int) -> None:
        """For an edge that refuses calls on the turnstile's word, without bringing each one here."""
        _requests[edge, method.name, Overloaded.reason] += calls

    def refusal(
        self, error: Exception, method: Method | None, arrival: Arrival, call: Call | None = None
    ) -> WaypostError:
        """Log and count a failure, and return what the caller may know of it."""
        name = method.name if method else ""
        facts = {"trace_id": arrival.trace_id, "edge": arrival.edge, "method": name}
        if call:
            facts |= {"tenant": call.caller.tenant, "caller": call.caller.name}
        if not isinstance(error, WaypostError):
            log.error("request_failed", exc_info=error, **facts)
            error = Internal("The broker failed. Its log has the cause under the trace id.")
        elif error.trace_id:
            return error
        elif not isinstance(error, Overloaded):
            log.info("request_refused", reason=error.reason, **facts)
        error.trace_id = arrival.trace_id
        _requests[arrival.edge, name, error.reason] += 1
        if call and call.intent_name:
            metrics.INTENT_REQUESTS.labels(call.intent_name, error.reason).inc()
        return error

    async def _relay(
        self, items: AsyncGenerator[Any, None], method: Method, arrival: Arrival
    ) -> AsyncGenerator[Any, None]:
        try:
            async with aclosing(items):
                async for item in items:
                    yield item
        except Exception as error:
            raise self.refusal(error, method, arrival) from None

    async def _serve(self, call: Call, method: Method, request: Any) -> Any:
        roles, name = call.caller.roles, call.caller.tenant
        tenant = self._store.peek(TenantRow, name) or await find_tenant(self._store, name)
        if tenant.suspended or tenant.calls_per_second:
            await self._admission.admit(tenant, method, call.trace_id)
        if roles.isdisjoint(method.roles) and not method.is_public:
            needed = sorted(method.roles)
            raise PermissionDenied(f"{method.name} needs the role {' or '.join(needed)}.", roles=needed)
        if method.broker_wide and call.caller.tenant != DEFAULT_TENANT:
            raise PermissionDenied(
                f"{method.name} concerns the whole broker, so it is for the default tenant."
            )
        self._freezes.check(call.caller.tenant, call.caller.name)
        if "auditor" in roles and "auditor" in method.roles and not method.mutates:
            call.caller = replace(call.caller, oversees=True)
        if method.takes_intent:
            if request.intent:
                await self._intents.admit(call, request.intent, method.mutates)
            if method.mutates and request.context_id:
                await self._intents.count_context_call(call, request.context_id)
        return await self._handlers[method](call, request)

    async def _change(self, call: Call, method: Method, request: Any, proof: Proof) -> Any:
        """A repeat shows itself as a conflict or a refusal, so a first request never pays for a lookup."""
        if proof.nonce:
            call.nonce = Nonce(
                proof.nonce, call.caller.credential_id, call.caller.tenant, proof.nonce_expires_at
            )
        try:
            hash_key = b""
            if method.secret_fields and holds_secret(request, method.secret_fields):
                hash_key = await self._fingerprint_key()
            self._take_keys(call, method, request, hash_key)
            response = await self._serve(call, method, request)
            if not call.committed and (call.keys or call.nonce):
                await call.commit(Change(), response)
        except (WaypostError, Repeated) as refusal:
            if call.committed or isinstance(refusal, Unavailable):
                raise
            await self._spend_nonce(call)
            if isinstance(refusal, TenantSuspended):
                raise
            if (first := await self._first_response(call, method)) is not None:
                return first
            if isinstance(refusal, Repeated):
                raise Unavailable("The idempotency key expired just now. Try again.") from None
            raise
        return response

    def _take_keys(self, call: Call, method: Method, request: Any, hash_key: bytes) -> None:
        keys: tuple[str, ...] = ()
        if key := request.idempotency_key:
            keys = (checks.text(key, "idempotency_key", _MAX_KEY_LENGTH),)
            request.idempotency_key = ""
        if method.takes_message and (message_id := request.message.message_id):
            # Scoped to the task or the agent that it is for. No header can hold the line break.
            field = "task_id" if hasattr(request, "task_id") else "agent_type"
            scope = checks.text(getattr(request, field), field, _MAX_KEY_LENGTH)
            call.message_key = f"{scope}\n{checks.text(message_id, 'message_id', _MAX_KEY_LENGTH)}"
            keys = tuple(dict.fromkeys((*keys, call.message_key)))
        if keys:
            call.keys = keys
            # A narrower token must not get the reply that a wider one got.
            scopes = " ".join(sorted(call.caller.scopes))
            content = _without_wait(request) if method.waits_if_asked else request.SerializeToString()
            call.fingerprint = blake2b(
                (method.name + scopes).encode() + content, digest_size=16, key=hash_key
            ).digest()
            call.receipt_seconds = self._receipt_seconds

    async def _spend_nonce(self, call: Call) -> None:
        """A refused request must not be able to succeed when it is replayed later."""
        if call.nonce:
            try:
                await self._store.commit(Change([call.nonce]))
            except Conflict:
                raise replayed() from None

    async def _first_response(self, call: Call, method: Method) -> Any:
        for key in call.keys:
            if receipt := await self._store.get(Receipt, key, call.caller.receipt_name, call.caller.tenant):
                if receipt.fingerprint != call.fingerprint:
                    raise IdempotencyKeyReused(
                        "The idempotency key or message id was used for another request."
                    )
                return method.response_type.FromString(receipt.response)
        return None


def _without_wait(request: Any) -> bytes:
    """A repeat may wait for longer or shorter than the first request did."""
    seconds, request.wait_seconds = request.wait_seconds, 0
    content: bytes = request.SerializeToString()
    request.wait_seconds = seconds
    return content
