"""The broker's HTTP client: signed, bounded, and following no redirect."""

import asyncio
import contextlib
import ssl
from collections.abc import AsyncIterator, Mapping
from urllib.parse import urlsplit

import aiohttp
from yarl import URL

from waypost._http_signature import as_sent
from waypost.keys import PrivateKey
from waypost.signing import sign_http
from waypost_broker.net.addresses import Guard, is_public
from waypost_broker.net.connector import connector, why_unreachable

# Reading a short reply to its end lets the next call use the same connection.
_SKIPPED_BYTES = 4096
_SKIPPING_SECONDS = 0.5


class NoReply(Exception):
    """The message says why, and is fit for the task's caller to see."""

    def __init__(self, message: str, error: Exception) -> None:
        super().__init__(message)
        self.error = error
        """The timeout, or what the system or the library raised."""


class HttpClient:
    def __init__(self, key: PrivateKey, guard: Guard = is_public) -> None:
        """`guard` is for calls that do not `allow_private`."""
        self._key = key
        self._sessions = {
            private: aiohttp.ClientSession(
                connector=connector(None if private else guard),
                cookie_jar=aiohttp.DummyCookieJar(),
            )
            for private in (True, False)
        }

    async def send(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: bytes,
        *,
        allow_private: bool,
        seconds: float,
        max_bytes: int,
    ) -> tuple[int, bytes]:
        """The status and the body, of which one byte more than `max_bytes` is read at most."""
        async with self.open(
            method, url, headers, body, allow_private=allow_private, seconds=seconds
        ) as reply:
            return reply.status, await read_body(reply, max_bytes)

    async def status(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: bytes,
        *,
        allow_private: bool,
        seconds: float,
    ) -> int:
        """It stands whatever becomes of the reply's body."""
        async with self.open(
            method, url, headers, body, allow_private=allow_private, seconds=seconds
        ) as reply:
            with contextlib.suppress(aiohttp.ClientError, OSError):
                async with asyncio.timeout(_SKIPPING_SECONDS):
                    await read_body(reply, _SKIPPED_BYTES)
            return reply.status

    @contextlib.asynccontextmanager
    async def open(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: bytes,
        *,
        allow_private: bool,
        seconds: float | None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """The reply with its body unread. With no `seconds`, the caller must bound every wait."""
        try:
            # The signature must name the target as the receiver will rebuild it, so a host is in ASCII.
            signed_url = (
                urlsplit(as_sent(url))._replace(netloc=URL(url).host_port_subcomponent or "").geturl()
            )
            async with self._sessions[allow_private].request(
                method,
                URL(signed_url, encoded=True),
                headers={**headers, **sign_http(self._key, method, signed_url, headers, body)},
                data=body or None,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=seconds),
            ) as reply:
                yield reply
        except TimeoutError as error:
            limit = f"within {seconds:g} s" if seconds else "in time"
            raise NoReply(f"The endpoint did not answer {limit}.", error) from None
        except aiohttp.ClientConnectorError as error:
            # The library has one class for most connections that were not made. Those for TLS are SSLErrors.
            cause = error if isinstance(error, ssl.SSLError) else error.os_error
            raise NoReply(f"The endpoint could not be called: {why_unreachable(error)}.", cause) from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise NoReply(f"The endpoint could not be called: {error}", error) from None

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()


async def read_body(reply: aiohttp.ClientResponse, max_bytes: int) -> bytes:
    """One byte more than `max_bytes` at most."""
    content = bytearray()
    while len(content) <= max_bytes and (piece := await reply.content.read(max_bytes + 1 - len(content))):
        content += piece
    return bytes(content)
