"""Finds out who is calling, from a signature, a token or a client certificate, on every edge."""

import binascii
import functools
import re
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from hashlib import sha256

from waypost import signing
from waypost._http_signature import HttpSignature
from waypost.errors import InvalidSignature, Replayed, Unauthenticated
from waypost.keys import PublicKey, load_public_key
from waypost_broker import checks, clock
from waypost_broker.config import Config
from waypost_broker.gate.call import ADMIN, AGENT, DEFAULT_TENANT, Caller, HttpRequest, Proof
from waypost_broker.gate.nonces import SeenNonces
from waypost_broker.gate.paths import RESOURCE_METADATA_PATH, resource_of, url_as_called
from waypost_broker.gate.terms import check_usable
from waypost_broker.store.rows import CredentialRow, UserRow
from waypost_broker.store.store import Store

USER_ROLES = ("admin", "author", "approver", "auditor", "agent")
CLIENT_CERTIFICATE = ":client-certificate"
"""The header in which the HTTP server gives a verified PEM certificate. No client can send such a name."""

AuthContext = Callable[[], Mapping[str, Iterable[bytes]]]
"""The method of that name of a gRPC call's context."""

_ROLES = {
    "key": AGENT,
    "agent_token": AGENT,
    "certificate": AGENT,
    "admin_token": ADMIN,
    "enrolment_token": frozenset({"enrolment"}),
}
_NONCE = re.compile(r"[!-~]{16,128}")

_public_key = functools.lru_cache(maxsize=20_000)(load_public_key)


def token_id(token: str) -> str:
    """A token's id is its hash, which is all that the database keeps of it."""
    return f"tok_{sha256(token.encode()).hexdigest()[:40]}"


def replayed() -> Replayed:
    return Replayed("This signed request was received before. Sign each request with a new nonce.")


class Authenticator:
    def __init__(
        self,
        store: Store,
        config: Config,
        own_url: Callable[[], str],
        jwt_caller: Callable[[str, str], Awaitable[Caller | None]],
        certified: Callable[[str], Awaitable[CredentialRow]],
    ) -> None:
        self._store = store
        self._own_url = own_url
        self._jwt_caller = jwt_caller
        self._certified = certified
        self._dev = config.server.dev
        self._public_url = config.server.public_url.rstrip("/")
        self._max_age = config.limits.signature_age_seconds
        self._nonces = SeenNonces()

    async def grpc(self, path: str, metadata: Mapping[str, str], body: bytes, peer: AuthContext) -> Proof:
        if "waypost-signature" not in metadata and "waypost-key-id" not in metadata:
            return await self._unsigned(metadata, "", lambda: _certificate_of(peer))
        try:
            key_id, nonce = metadata["waypost-key-id"], metadata["waypost-nonce"]
            created = int(metadata["waypost-created"])
            signature = binascii.a2b_base64(metadata["waypost-signature"], strict_mode=True)
        except KeyError as missing:
            raise InvalidSignature(f"The signed call lacks the metadata key {missing}.") from None
        except ValueError:
            message = "waypost-created must be Unix seconds, and waypost-signature standard base64."
            raise InvalidSignature(message) from None
        caller, key = await self.signer(key_id)
        if not key.verify(signature, signing.call_payload(path, key_id, created, nonce, body)):
            raise InvalidSignature("The signature does not match the request and the key that it names.")
        return self._fresh(caller, created, nonce)

    async def http(self, request: HttpRequest) -> Proof:
        headers = request.headers
        if "signature" not in headers and "signature-input" not in headers:
            resource = _resource_of(request)
            try:
                return await self._unsigned(headers, resource, lambda: headers.get(CLIENT_CERTIFICATE, ""))
            except Unauthenticated as refusal:
                url = url_as_called(self._own_url(), self._public_url, headers.get("host", ""))
                refusal.details["resource_metadata"] = url + RESOURCE_METADATA_PATH + resource
                if headers.get("authorization", "").lower().startswith("bearer "):
                    refusal.details["oauth_error"] = "invalid_token"
                raise
        signature = HttpSignature(request.headers)
        caller, key = await self.signer(signature.key_id)
        try:
            signature.verify(key, request.method, request.url, request.body, request.acted_on)
        except InvalidSignature:
            if not self._public_url:
                raise
            # A proxy may have changed the scheme and the host, and taken off a prefix.
            as_sent = f"{self._public_url}/{request.url.split('/', 3)[-1]}"
            signature.verify(key, request.method, as_sent, request.body, request.acted_on)
        return self._fresh(caller, signature.created, signature.nonce)

    async def signer(self, key_id: str) -> tuple[Caller, PublicKey]:
        """Whose key this is. The caller is proven only once a signature has been verified with it."""
        await self._store.follower.catch_up()
        credential = self._store.peek(CredentialRow, key_id)
        if credential is None and checks.is_key_id(key_id):
            credential = await self._store.get(CredentialRow, key_id)
        if credential is None or credential.kind != "key":
            raise Unauthenticated(f"No agent has the key {checks.quoted(key_id)}. Register it first.")
        return _caller(credential), _public_key(credential.public_key)

    async def session(self, token: str, peer: AuthContext) -> Caller:
        """Of a session that does not sign."""
        return await (self.bearer(token) if token else self._tokenless(_certificate_of(peer), ""))

    async def bearer(self, token: str, resource: str = "") -> Caller:
        """`resource` is the path of the part of the broker that is called, if tokens can be limited to it."""
        await self._store.follower.catch_up()
        if token.count(".") == 2 and (caller := await self._jwt_caller(token, resource)):
            return caller
        if credential := await self._store.cached(CredentialRow, token_id(token)):
            return await self._user(credential) if credential.kind == "user_token" else _caller(credential)
        raise Unauthenticated("The broker does not know this token.")

    async def _tokenless(self, certificate: str, dev_user: str) -> Caller:
        await self._store.follower.catch_up()
        if certificate:
            return _caller(await self._certified(certificate))
        if not self._dev:
            raise Unauthenticated("The call has no credential. Sign it, or send a bearer token.")
        return Caller(DEFAULT_TENANT, checks.principal(f"user:{dev_user or 'dev'}", "X-Dev-User"), ADMIN)

    async def _user(self, token: CredentialRow) -> Caller:
        check_usable(token)
        user = await self._store.cached(UserRow, token.tenant, token.principal.removeprefix("user:"))
        if not user or user.disabled:
            raise Unauthenticated("The token's account is disabled.")
        return Caller(
            token.tenant, token.principal, frozenset(user.roles), token.credential_id, grants=user.grants
        )

    async def _unsigned(
        self, headers: Mapping[str, str], resource: str, certificate: Callable[[], str]
    ) -> Proof:
        scheme, _, token = headers.get("authorization", "").strip().partition(" ")
        if scheme and (scheme.lower() != "bearer" or not token):
            raise Unauthenticated("The authorization header must read `Bearer TOKEN`.")
        if token:
            return Proof(await self.bearer(token.strip(), resource))
        return Proof(await self._tokenless(certificate(), headers.get("x-dev-user", "")))

    def _fresh(self, caller: Caller, created: int, nonce: str) -> Proof:
        now = int(time.time())
        if abs(now - created) > self._max_age:
            message = (
                f"The signature was not made within {self._max_age:g} s of now. Check the signer's clock."
            )
            raise InvalidSignature(message, broker_time=now)
        if not _NONCE.fullmatch(nonce):
            raise InvalidSignature("The signature's nonce must be 16 to 128 printable ASCII characters.")
        if not self._nonces.add(caller.credential_id, nonce, created, now - self._max_age):
            raise replayed()
        # Kept for twice as long as the signature is good, in case the nodes' clocks differ.
        return Proof(caller, nonce, int((created + 2 * self._max_age + 1) * clock.SECOND))


def _certificate_of(peer: AuthContext) -> str:
    return next(iter(peer().get("x509_pem_cert", ())), b"").decode()


def _resource_of(request: HttpRequest) -> str:
    # The Host header may hold a slash, so it is taken off whole.
    return resource_of(request.url.partition("://")[2].removeprefix(request.headers.get("host", "")))


def _caller(credential: CredentialRow) -> Caller:
    check_usable(credential)
    roles = _ROLES[credential.kind]
    name = f"enrolment:{credential.credential_id}" if "enrolment" in roles else credential.principal
    return Caller(credential.tenant, name, roles, credential.credential_id, credential.kind == "key")
