"""Keeps a broker that gets generated requests from looking up or dialling any place that they name."""

import os
import re
import sys
from urllib.parse import urlsplit

_NAMES_A_PLACE = re.compile("url|endpoint|jku|://", re.IGNORECASE)
_NO_URL = "no URL"


def aimed_at(mock_url, value, is_place=False):
    """The generated value, with nothing left in it that a broker could dial but the mock's URL."""
    if isinstance(value, dict):
        return {
            key: aimed_at(mock_url, member, is_place or bool(_NAMES_A_PLACE.search(key)))
            for key, member in value.items()
        }
    if isinstance(value, list):
        return [aimed_at(mock_url, item, is_place) for item in value]
    if isinstance(value, str) and value and is_place:
        return mock_url
    # Text may be a whole document, with such a field inside.
    if isinstance(value, str | bytes) and _NAMES_A_PLACE.search(str(value)):
        return _NO_URL
    return value


def confine(urls):
    """Call in the broker's process. Any other lookup or connection fails, and is a fault in its log."""
    allowed = {(parts.hostname, parts.port) for parts in map(urlsplit, urls)}

    def check(event, arguments):
        is_stray_lookup = event == "socket.getaddrinfo" and arguments[0] != "127.0.0.1"
        if is_stray_lookup or (event == "socket.connect" and arguments[1] not in allowed):
            os.write(2, f"Traceback of {event} to {arguments[:2]}\n".encode())
            raise PermissionError("only the test's own mocks may be reached")

    sys.addaudithook(check)
