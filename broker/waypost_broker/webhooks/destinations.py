"""Where a webhook may point. Callers supply these URLs, so no role or mode widens the operator's list."""

import functools
import ipaddress
import re
from urllib.parse import urlsplit

from waypost.errors import InvalidRequest
from waypost_broker import checks
from waypost_broker.config import Webhooks
from waypost_broker.net.addresses import check_url, is_public

ALLOWLIST_KEY = "webhooks.allowed_private_hosts"

_NAME = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
# Narrow enough that no two URL parsers could find different hosts in it.
_AUTHORITY = re.compile(r"([A-Za-z0-9_.-]{1,254}|\[[0-9A-Fa-f:.]+\])(:[0-9]*)?")
# Resolvers read 2130706433, 127.1 and 0x7f.0.0.1 as addresses.
_NUMBER = re.compile(r"[0-9]+|0x[0-9a-f]*")


class Destinations:
    def __init__(self, settings: Webhooks) -> None:
        self._allow_public = settings.allow_public
        self._names: set[str] = set()
        self._networks: list[ipaddress.IPv4Network | ipaddress.IPv6Network] = []
        for place, entry in enumerate(settings.allowed_private_hosts, 1):
            try:
                if _is_name(name := entry.lower().removesuffix(".")):
                    self._names.add(name)
                else:
                    self._networks.append(ipaddress.ip_network(entry))
            except ValueError:
                raise InvalidRequest(
                    f"Entry {place} of {ALLOWLIST_KEY} is not a host name, an address or a network such as"
                    " 10.0.0.0/8. It takes no scheme, port or wildcard."
                ) from None

    @staticmethod
    @functools.cache
    def of(settings: Webhooks) -> "Destinations":
        return Destinations(settings)

    def admit(self, url: str, field: str) -> str:
        """The URL's host and port. Refuses what is plainly private, and looks no name up."""
        check_url(url, field, allow_private=True)
        parts, host = urlsplit(url), _host(url)
        if not (_AUTHORITY.fullmatch(parts.netloc) and (_is_name(host) or _is_address(host))):
            raise checks.invalid(field, "must have a host name in ASCII, or an address in its usual form")
        if _is_localhost(host):
            usable = host in self._names or self._lists("127.0.0.1") or self._lists("::1")
        else:
            usable = _is_name(host) or is_public(host) or self._lists(host)
        if not usable:
            raise checks.invalid(
                field, f"is a private, loopback or link-local address that {ALLOWLIST_KEY} does not list"
            )
        port = parts.port or (443 if parts.scheme == "https" else 80)
        return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"

    def lists_name(self, url: str) -> bool:
        """Whether the operator vouches for the URL's host, whatever it resolves to."""
        return _host(url) in self._names

    def may_try(self, url: str) -> bool:
        """Whether the URL's host may even be looked up."""
        host = _host(url)
        return self._allow_public or host in self._names or host == "localhost" or self._lists(host)

    def may_connect(self, address: str) -> bool:
        return self._lists(address) or (self._allow_public and is_public(address))

    def _lists(self, host: str) -> bool:
        return _is_address(host) and any(ipaddress.ip_address(host) in network for network in self._networks)


def _host(url: str) -> str:
    host = urlsplit(url).hostname or ""
    return name if _is_name(name := host.removesuffix(".")) else host


def _is_name(host: str) -> bool:
    return bool(_NAME.fullmatch(host)) and not _NUMBER.fullmatch(host.rpartition(".")[2])


def _is_localhost(host: str) -> bool:
    return host.rpartition(".")[2] == "localhost"


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
