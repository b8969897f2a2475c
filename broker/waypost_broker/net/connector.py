"""Opens the HTTP client's connections, only to the addresses that a guard allows."""

import functools
import os
import socket
import ssl
from typing import Any

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult

from waypost_broker.net.addresses import Guard, PrivateAddress, usable_addresses


def connector(guard: Guard | None, idle_seconds: float = 15) -> aiohttp.TCPConnector:
    open_socket = functools.partial(_open_socket, guard) if guard else None
    return aiohttp.TCPConnector(
        limit=0, resolver=_Resolver(guard), socket_factory=open_socket, keepalive_timeout=idle_seconds
    )


def why_unreachable(error: aiohttp.ClientConnectorError) -> str:
    """Without the address, which is not for an agent's or a tool's callers to know."""
    if isinstance(error.os_error, PrivateAddress):
        return str(error.os_error)
    if isinstance(error, ssl.SSLError | aiohttp.ClientSSLError):
        verdict = getattr(error.os_error, "verify_message", "")
        return "its TLS certificate or handshake was refused" + (
            f" ({verdict.rstrip('.')})" if verdict else ""
        )
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "its name does not resolve"
    return os.strerror(error.errno).lower() if error.errno else "no address of it takes connections"


def _open_socket(guard: Guard, address_info: Any) -> socket.socket:
    """Judges the very address that a connection uses. One that is written in the URL meets no resolver."""
    family, kind, protocol, _, (address, *_) = address_info
    if not guard(address):
        raise PrivateAddress
    return socket.socket(family, kind, protocol)


class _Resolver(AbstractResolver):
    def __init__(self, guard: Guard | None) -> None:
        self._guard = guard

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_UNSPEC
    ) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=socket.IPPROTO_TCP,
                flags=socket.AI_NUMERICHOST | socket.AI_NUMERICSERV,
            )
            for address in await usable_addresses(host, self._guard)
        ]

    async def close(self) -> None:
        """It holds nothing."""
