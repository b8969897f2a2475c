"""An outside provider's public keys, fetched on first use and kept fresh without ever flooding it."""

import asyncio
import math
import time
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import msgspec

from waypost.errors import Unavailable
from waypost_broker import checks, metrics
from waypost_broker.background import Background
from waypost_broker.config import Identity, Provider
from waypost_broker.jwts.loading import load_jose
from waypost_broker.lazy import load
from waypost_broker.logs import log
from waypost_broker.loopback import is_loopback
from waypost_broker.net.loading import LazyHttpClient

if TYPE_CHECKING:
    from waypost_broker.jwts.jose import Key


_FETCH_SECONDS = 3
_DOCUMENT_BYTES = 2**18
_MAX_KEYS = 100


class _Discovery(msgspec.Struct):
    issuer: str
    jwks_uri: str


class _Keys(msgspec.Struct):
    keys: list[Any]


class _Unusable(Exception):
    pass


def discovery_url(provider: Provider) -> str:
    return f"{provider.issuer.rstrip('/')}/.well-known/openid-configuration"


def is_protected(url: str) -> bool:
    """Whether nobody on the network can change what is fetched from it."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    return (parts.scheme == "https" and bool(parts.hostname)) or (
        parts.scheme == "http" and is_loopback(parts.netloc)
    )


class KeySet:
    def __init__(
        self, name: str, provider: Provider, settings: Identity, http: LazyHttpClient, background: Background
    ) -> None:
        self._name = name
        self._provider = provider
        self._settings = settings
        self._http = http
        self._background = background
        self._keys: list[Key] = []
        self._fetched_at = self._tried_at = -math.inf
        self._fetching: asyncio.Task[None] | None = None
        self._is_down = False

    async def named(self, key_id: str) -> "list[Key]":
        """The keys that a token with this `kid` may be signed with."""
        keys, now, period = self._trusted(key_id), time.monotonic(), self._settings.keys_refresh_seconds
        is_due = not keys or now - self._fetched_at > period
        if is_due and not self._fetching and now - self._tried_at >= self._settings.keys_retry_seconds:
            self._fetching = self._background.spawn(self._refresh())
        # After a quiet spell, the provider may long since have withdrawn the key.
        if self._fetching and (not keys or now - self._tried_at > 2 * period):
            await asyncio.wait([self._fetching])
            keys = self._trusted(key_id)
        if not keys and self._is_down:
            raise Unavailable(
                f"The keys of the identity provider {self._name} cannot be fetched. Try again.",
                retry_after_seconds=self._settings.keys_retry_seconds,
            )
        return keys

    def _trusted(self, key_id: str) -> "list[Key]":
        if time.monotonic() - self._fetched_at > self._settings.keys_max_age_seconds:
            return []
        # OpenID Connect lets a token leave `kid` out only if the provider has one key.
        return [key for key in self._keys if key.kid == key_id or not (key_id or self._keys[1:])]

    async def _refresh(self) -> None:
        self._is_down = True
        try:
            self._keys = await self._fetch()
            self._fetched_at, self._is_down = time.monotonic(), False
        except _Unusable as problem:
            log.warning("provider_keys_not_fetched", provider=self._name, cause=str(problem))
        finally:
            self._tried_at, self._fetching = time.monotonic(), None
            metrics.KEY_FETCHES.labels(self._name, "failed" if self._is_down else "ok").inc()

    async def _fetch(self) -> "list[Key]":
        if not (url := self._provider.jwks_url):
            found: _Discovery = await self._get(discovery_url(self._provider), _Discovery)
            if found.issuer != self._provider.issuer:
                raise _Unusable(f"Its discovery document names the issuer {checks.quoted(found.issuer)}.")
            url = found.jwks_uri
            if not is_protected(url) or (self._provider.issuer.startswith("https:") and url[:6] != "https:"):
                raise _Unusable(f"Its jwks_uri {checks.quoted(url)} is not HTTPS.")
        listed: _Keys = await self._get(url, _Keys)
        if len(listed.keys) > _MAX_KEYS:
            raise _Unusable(f"It has over {_MAX_KEYS} keys.")
        jose = await load_jose()
        return await asyncio.to_thread(lambda: [key for key in map(jose.provider_key, listed.keys) if key])

    async def _get(self, url: str, shape: type) -> Any:
        client, http = await self._http.get(), await load("net.http")
        try:
            status, body = await client.send(
                "GET",
                url,
                {"Accept": "application/json"},
                b"",
                allow_private=True,
                seconds=_FETCH_SECONDS,
                max_bytes=_DOCUMENT_BYTES,
            )
            if status != 200:
                raise _Unusable(f"{url} answered {status}.")
            if len(body) > _DOCUMENT_BYTES:
                raise _Unusable(f"{url} is over {_DOCUMENT_BYTES} bytes.")
            return msgspec.json.decode(body.decode("utf-8-sig"), type=shape)
        except (http.NoReply, ValueError, RecursionError) as error:
            raise _Unusable(f"{url}: {error}") from None
