"""The broker's HTTP client: signed, bounded, and following no redirect."""

import socket
from collections.abc import Callable, Mapping
from typing import Any

import aiohttp
from yarl import URL

from waypost.keys import PrivateKey
from waypost.signing import sign_http
from waypost_broker.outbound.addresses import public_socket


class NoReply(Exception):
    """The message says why, and is fit for the task's caller to see."""


class HttpClient:
    def __init__(self, key: PrivateKey, guard: Callable[[Any], socket.socket] = public_socket) -> None:
        """`guard` opens or refuses the sockets of calls that do not `allow_private`."""
        self._key = key
        self._sessions = {
            private: aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, socket_factory=None if private else guard),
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
        try:
            target = URL(url).with_fragment(None)
            # The signature must name the target as the receiver will rebuild it.
            signed_url = f"{target.scheme}://{target.host_port_subcomponent}{target.raw_path_qs}"
            async with self._sessions[allow_private].request(
                method,
                target,
                headers={**headers, **sign_http(self._key, method, signed_url, headers, body)},
                data=body or None,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=seconds),
            ) as reply:
                content = bytearray()
                while len(content) <= max_bytes and (
                    piece := await reply.content.read(max_bytes + 1 - len(content))
                ):
                    content += piece
                return reply.status, bytes(content)
        except TimeoutError:
            raise NoReply(f"The endpoint did not answer within {seconds:g} s.") from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise NoReply(f"The endpoint could not be called: {error}") from None

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()
