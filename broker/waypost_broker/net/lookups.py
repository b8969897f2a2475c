"""Looks each name up on a thread of its own.

The event loop runs two lookups at a time, so two names whose servers are silent would hold up all others.
"""

import asyncio
import ipaddress
import socket
import threading
from concurrent.futures import Future

_under_way: dict[str, Future[list[str]]] = {}


async def look_up(host: str) -> list[str]:
    """The host's addresses. Calls for one name share a lookup, since a timeout cannot stop its thread."""
    try:
        return [str(ipaddress.ip_address(host))]
    except ValueError:
        pass
    if (lookup := _under_way.get(host)) is None:
        lookup = _under_way[host] = Future()
        lookup.set_running_or_notify_cancel()
        try:
            threading.Thread(target=_ask, args=(host, lookup), name="lookup", daemon=True).start()
        except RuntimeError:
            del _under_way[host]
            raise OSError("there is no thread to look its name up on") from None
    return await asyncio.wrap_future(lookup)


def _ask(host: str, lookup: Future[list[str]]) -> None:
    try:
        try:
            found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM, flags=socket.AI_ADDRCONFIG)
        finally:
            del _under_way[host]
    except Exception as error:
        lookup.set_exception(error)
    else:
        # A link-local IPv6 address needs its interface.
        hosts = (f"{place[0]!s}%{place[-1]!s}" if any(place[3:]) else str(place[0]) for *_, place in found)
        lookup.set_result(list(dict.fromkeys(hosts)))
