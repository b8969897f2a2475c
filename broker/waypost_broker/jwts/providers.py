"""Who the holder of an outside provider's JWT is here, and what they may do."""

import re
import time
from typing import TYPE_CHECKING, Any

from waypost.errors import (
    CredentialExpired,
    InvalidRequest,
    InvalidSignature,
    PermissionDenied,
    Unauthenticated,
)
from waypost_broker import checks, clock
from waypost_broker.background import Background
from waypost_broker.config import Config, Identity, Provider
from waypost_broker.gate import grants
from waypost_broker.gate.call import AGENT, Caller, Term
from waypost_broker.jwts.key_sets import KeySet, is_protected
from waypost_broker.net.loading import LazyHttpClient

if TYPE_CHECKING:
    from waypost_broker.jwts.jose import Jwt

_PROVIDER_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,31}")
_ESCAPED = re.compile(rb"[^a-z0-9_.@-]")
_KINDS = ("", "jwt", "at+jwt")
_CLOCK_SKEW_SECONDS = 60
_LAST_SECOND = 2**40


def check_providers(config: Config) -> None:
    settings = config.identity
    if settings.keys_max_age_seconds < max(settings.keys_refresh_seconds, settings.keys_retry_seconds):
        raise InvalidRequest("identity.keys_max_age_seconds must be at least the other two times for keys.")
    for name, provider in settings.providers.items():
        key = f"identity.providers.{name}"
        if not _PROVIDER_NAME.fullmatch(name):
            raise InvalidRequest(f"{key}: a name takes up to 32 lower-case letters, digits, '_' and '-'.")
        checks.required(provider.issuer, f"{key}.issuer")
        checks.required(provider.audience and all(provider.audience), f"{key}.audience")
        checks.required(provider.user_claim, f"{key}.user_claim")
        checks.name(provider.tenant, f"{key}.tenant")
        if not is_protected(provider.jwks_url or provider.issuer):
            field = "jwks_url" if provider.jwks_url else "issuer"
            raise InvalidRequest(f"{key}.{field} must be an https:// URL, or http:// on loopback.")
        for group_name, group in provider.groups.items():
            grants.admit(group.grants, config.all_intents, f"{key}.groups.{group_name}.grants")
        for agent_type in provider.agents.values():
            checks.name(agent_type, f"{key}.agents")


class Providers:
    def __init__(self, settings: Identity, http: LazyHttpClient) -> None:
        self._background = Background()
        self._by_issuer: dict[str, dict[str, Provider]] = {}
        self._keys: dict[str, KeySet] = {}
        for name, provider in settings.providers.items():
            self._by_issuer.setdefault(provider.issuer, {})[name] = provider
            self._keys[name] = KeySet(name, provider, settings, http, self._background)

    async def close(self) -> None:
        await self._background.close()

    def has_issuer(self, jwt: "Jwt") -> bool:
        issuer = jwt.claims.get("iss")
        return isinstance(issuer, str) and issuer in self._by_issuer

    async def caller(self, jwt: "Jwt") -> Caller:
        claims = jwt.claims
        if jwt.kind not in _KINDS or "events" in claims:
            raise Unauthenticated("The token is not an access token.")
        if "cnf" in claims:
            raise Unauthenticated("The token is bound to a key, and the broker takes only bearer tokens.")
        name, provider = self._meant(claims)
        term = _term(claims)
        if not (keys := await self._keys[name].named(jwt.key_id)):
            raise InvalidSignature(f"The identity provider {name} has no key {checks.quoted(jwt.key_id)}.")
        if not any(map(jwt.is_signed_by, keys)):
            raise InvalidSignature("The token's signature does not match the key that it names.")
        scopes: tuple[str, ...] = grants.EVERYTHING
        if provider.scopes_claim:
            listed = {word for text in _texts(claims, provider.scopes_claim) for word in text.split()}
            scopes = tuple(sorted(filter(grants.is_scope, listed)))
        if isinstance(subject := claims.get("sub"), str) and subject in provider.agents:
            return Caller(provider.tenant, provider.agents[subject], AGENT, scopes=scopes, term=term)
        user, joined = _user(name, provider, claims), {"*", *_texts(claims, provider.groups_claim)}
        groups = [group for group_name, group in provider.groups.items() if group_name in joined]
        if not (roles := frozenset(role for group in groups for role in group.roles)):
            raise PermissionDenied(f"No group in the token's `{provider.groups_claim}` gives {user} a role.")
        granted = tuple(dict.fromkeys(grant for group in groups for grant in group.grants))
        return Caller(provider.tenant, user, roles, grants=granted, scopes=scopes, term=term)

    def _meant(self, claims: dict[str, Any]) -> tuple[str, Provider]:
        """One issuer may serve several tenants, told apart by audience or by other claims."""
        audiences, problem = set(_texts(claims, "aud")), "is for another audience"
        for name, provider in self._by_issuer[claims["iss"]].items():
            if not audiences.isdisjoint(provider.audience):
                required = provider.required_claims.items()
                if not (unmet := [claim for claim, value in required if value not in _texts(claims, claim)]):
                    return name, provider
                problem = f"lacks the required value of `{unmet[0]}`"
        raise Unauthenticated(f"The token {problem}.")


def _term(claims: dict[str, Any]) -> Term:
    expiry, start = claims.get("exp"), claims.get("nbf", 0)
    if not all(type(moment) in (int, float) for moment in (expiry, start)):
        raise Unauthenticated("The token needs an `exp`, and that and any `nbf` must be numbers.")
    if start > time.time() + _CLOCK_SKEW_SECONDS:
        raise CredentialExpired("The token is not valid yet.")
    if claims["exp"] <= time.time():
        raise CredentialExpired("The token has expired.")
    return Term(int(min(claims["exp"], _LAST_SECOND) * clock.SECOND))


def _user(provider_name: str, provider: Provider, claims: dict[str, Any]) -> str:
    claim = provider.user_claim
    given = _claim(claims, claim)
    if not isinstance(given, str) or not 0 < len(given.encode()) <= 255:
        raise Unauthenticated(f"The token's `{claim}` must be text of 1 to 255 bytes.")
    if claim == "email" and claims.get("email_verified") not in (True, "true"):
        raise Unauthenticated("The provider has not verified the token's `email`.")
    # As bytes, so that no other letter can fold into an ASCII one.
    name = given.encode().lower() if claim == "email" or provider.local_names else given.encode()
    if provider.local_names:
        if b":" in name or not checks.is_principal(local := f"user:{name.decode()}"):
            raise Unauthenticated(f"The token's `{claim}` cannot be the name of a local account.")
        return local
    # Names here ignore letter case and a `sub` does not, so capitals are escaped too.
    return f"user:{provider_name}:{_ESCAPED.sub(lambda found: b'%%%02x' % found[0][0], name).decode()}"


def _claim(claims: dict[str, Any], name: str) -> Any:
    """A name with dots is a path, unless a claim has that very name."""
    if name in claims:
        return claims[name]
    found: Any = claims
    for step in name.split("."):
        found = found.get(step) if isinstance(found, dict) else None
    return found


def _texts(claims: dict[str, Any], name: str) -> list[str]:
    found = _claim(claims, name)
    return [item for item in (found if isinstance(found, list) else [found]) if isinstance(item, str)]
