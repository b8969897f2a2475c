"""Opens the HTTP port first, so that one which is taken stops a start before anything is stored."""

import socket

from waypost.errors import Unavailable
from waypost_broker.config import Server
from waypost_broker.logs import log
from waypost_broker.workers.worker import Ports

_LOOPBACK = ("127.0.0.1", "localhost", "::1")


def listen(server: Server) -> Ports:
    host, port = server.host.strip("[]"), server.port
    if server.dev:
        host = host if host in _LOOPBACK else _LOOPBACK[0]
        log.warning("dev_mode", warning=f"Unsigned calls act as an administrator, so only {host} is served.")
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, UnicodeError, TypeError) as error:
        raise Unavailable(
            f"Cannot listen for HTTP on {host}:{port}: {error}. Choose another port with --port."
        ) from None
    return Ports(f"[{host}]" if ":" in host else host, listener)
