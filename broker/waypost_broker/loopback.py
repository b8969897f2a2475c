"""Tells whether a name can only mean this machine."""

import re

_LOOPBACK = re.compile(r"(localhost|127(\.[0-9]{1,3}){3}|\[::1\])(:[0-9]+)?", re.IGNORECASE)


def is_loopback(authority: str) -> bool:
    """`authority` is a host with an optional port, as in a Host header."""
    return _LOOPBACK.fullmatch(authority) is not None
