"""Keeps a URL that a caller supplied from reaching into the broker's own network."""

import ipaddress
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import urlsplit

from waypost.errors import PermissionDenied
from waypost_broker import checks
from waypost_broker.net.lookups import look_up

_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ipaddress.ip_network("2000::/3")
# Not routed on the internet, though some versions of Python call them global.
_SPECIAL = tuple(map(ipaddress.ip_network, ("192.0.0.0/24", "192.88.99.0/24", "3fff::/20")))


Guard = Callable[[str], bool]
"""Says whether a connection may use an address."""


class PrivateAddress(OSError):
    def __init__(self) -> None:
        super().__init__(0, "it resolves to a private address")

    def __str__(self) -> str:
        return str(self.strerror)


def check_url(url: str, field: str, allow_private: bool) -> None:
    """A name is judged later, by the address that each connection is about to use."""
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not url.isprintable() or " " in url:
        raise checks.invalid(field, "must be an http or https URL")
    if "@" in parts.netloc:
        raise checks.invalid(field, "must not hold a user name or password")
    host = str(parts.hostname)
    is_address = ":" in host or host.replace(".", "").isdigit()
    if not allow_private and (host == "localhost" or (is_address and not is_public(host))):
        raise PermissionDenied(
            f"Only an administrator may give a private or loopback address as `{field}`, and only in the"
            " default tenant or one with `private_network`."
        )


def origin(url: str) -> tuple[str, str]:
    """Of a checked URL, or of gRPC's host:port."""
    parts = urlsplit(url if "://" in url else f"//{url}")
    return parts.scheme, parts.netloc.lower()


def is_public(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return False
    if isinstance(address, ipaddress.IPv6Address):
        translated = ipaddress.IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    # `is_global` passes any IPv6 range that it does not know, such as site-local ones and ::10.0.0.1.
    if address.version == 6 and address not in _GLOBAL_UNICAST:
        return False
    return address.is_global and not address.is_multicast and not any(address in block for block in _SPECIAL)


async def usable_addresses(host: str, guard: Guard | None) -> list[str]:
    """One address that is refused must not stand in the way of the others."""
    if not (allowed := [address for address in await look_up(host) if guard is None or guard(address)]):
        raise PrivateAddress
    return allowed


class GrpcAddress(NamedTuple):
    host: str
    port: int
    tls: bool

    @property
    def authority(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def grpc_address(url: str, field: str, allow_private: bool) -> GrpcAddress:
    """A card gives host:port or a URL. Without a scheme, only port 443 means TLS."""
    scheme, _, place = url.rpartition("://")
    if scheme not in ("", "http", "https", "grpc", "grpcs"):
        raise checks.invalid(field, "must be host:port, or an http or https URL")
    check_url(f"http://{place}", field, allow_private)
    parts = urlsplit(f"http://{place}")
    tls = scheme.endswith("s") if scheme else parts.port in (None, 443)
    return GrpcAddress(str(parts.hostname), parts.port or (443 if tls else 80), tls)


async def resolve(address: GrpcAddress, allow_private: bool) -> list[str]:
    """For gRPC, which cannot be asked about each connection, and so is given addresses in place of a name."""
    return await usable_addresses(address.host, None if allow_private else is_public)
