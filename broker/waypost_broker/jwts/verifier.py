"""Turns a JWT into a caller. One kind of token is never held to the keys or the rules of another."""

from typing import TYPE_CHECKING

from waypost.errors import InvalidSignature, Unauthenticated
from waypost_broker import checks, clock
from waypost_broker.cache import BoundedCache
from waypost_broker.gate.call import AGENT, TASK, Caller, Term
from waypost_broker.gate.terms import check_term
from waypost_broker.jwts.issuer import ACCESS_TOKEN, TASK_TOKEN
from waypost_broker.jwts.loading import load_jose
from waypost_broker.jwts.providers import Providers
from waypost_broker.store.rows import CredentialRow
from waypost_broker.store.store import Store

if TYPE_CHECKING:
    from waypost_broker.jwts.jose import Jwt, Key

_MAX_TOKEN_LENGTH = 2**16
_REMEMBERED_BYTES = 2**25
_REMEMBERED_KEYS = 1000


class Verifier:
    def __init__(self, store: Store, providers: Providers) -> None:
        self._store = store
        self._providers = providers
        # Saves only the parsing and the arithmetic. All else is checked for every call.
        self._accepted: BoundedCache[str, Jwt] = BoundedCache(_REMEMBERED_BYTES)
        self._keys: BoundedCache[str, Key] = BoundedCache(_REMEMBERED_KEYS)

    async def caller(self, token: str, resource: str) -> Caller | None:
        """None if the token is not a JWT."""
        if len(token) > _MAX_TOKEN_LENGTH:
            raise Unauthenticated(f"The token is over {_MAX_TOKEN_LENGTH} characters.")
        known = self._accepted.get(token)
        if not (jwt := known or (await load_jose()).read(token)):
            return None
        if not jwt.is_asymmetric:
            raise InvalidSignature(f"A JWT needs a public-key signature, not {checks.quoted(jwt.algorithm)}.")
        if jwt.kind != TASK_TOKEN and self._providers.has_issuer(jwt):
            caller = await self._providers.caller(jwt)
        else:
            caller = await self._own(jwt, resource)
        await check_term(self._store, caller)
        if not known:
            self._accepted.put(token, jwt, 2000 + 4 * len(token))
        return caller

    async def _own(self, jwt: "Jwt", resource: str) -> Caller:
        """The key proves the issuer. Its URL may be another node's."""
        if not (key := await self._broker_key(jwt.key_id)):
            issuer = checks.quoted(str(jwt.claims.get("iss", "")))
            raise Unauthenticated(f"The token's issuer {issuer} is not one that this broker trusts.")
        if jwt.kind not in (TASK_TOKEN, ACCESS_TOKEN):
            raise Unauthenticated("This is neither an access token nor a task's token.")
        if not jwt.is_signed_by(key):
            raise InvalidSignature("The token's signature does not match the key that it names.")
        claims = jwt.claims
        scopes, term = tuple(claims["scope"].split()), Term(claims["exp"] * clock.SECOND, jwt.key_id)
        if jwt.kind == TASK_TOKEN:
            return Caller(
                claims["tenant"],
                claims["act"]["sub"],
                TASK,
                claims["credential_id"],
                scopes=scopes,
                task_id=claims["task_id"],
                attempt=claims["attempt"],
                context_id=claims["context_id"],
                term=term,
            )
        if not f"{claims['iss']}{resource}/".startswith(f"{claims['aud']}/"):
            raise Unauthenticated(f"The token works only at {claims['aud']}.")
        return Caller(claims["tenant"], claims["sub"], AGENT, claims["client_id"], scopes=scopes, term=term)

    async def _broker_key(self, key_id: str) -> "Key | None":
        if not (key := self._keys.get(key_id)) and checks.is_key_id(key_id):
            row = await self._store.cached(CredentialRow, key_id)
            if row and row.kind == "broker_key":
                self._keys.put(key_id, key := (await load_jose()).broker_key(row.public_key))
        return key
