"""What a request says outside its message, in HTTP headers or gRPC metadata."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from waypost_broker import checks
from waypost_broker.a2a import extension
from waypost_broker.a2a.versions import CURRENT, LEGACY
from waypost_broker.edges.a2a.errors import VersionNotSupported

HEADERS = ("a2a-version", "a2a-extensions", "x-a2a-extensions", "idempotency-key", "last-event-id")

_VERSION = re.compile(r"([0-9]+\.[0-9]+)(\.[0-9]+)?")


class Parameters(NamedTuple):
    version: str
    """Major and minor. It may be one that the broker does not speak."""
    extended: bool
    idempotency_key: str
    last_event: str

    def require(self, version: str, what: str) -> None:
        if self.version == version:
            return
        if self.version in (CURRENT, LEGACY):
            unsaid = " A request with no version is 0.3." if version == CURRENT else ""
            message = f"{what} is A2A {version}, so send `A2A-Version: {version}`.{unsaid}"
        else:
            message = f"This broker speaks A2A {CURRENT} and {LEGACY}, not {checks.quoted(self.version)}."
        raise VersionNotSupported(message, supported_versions=[CURRENT, LEGACY])


def read_parameters(headers: Mapping[str, str], version_in_query: str = "") -> Parameters:
    version = headers.get("a2a-version", "").strip() or version_in_query or LEGACY
    asked = f"{headers.get('a2a-extensions', '')},{headers.get('x-a2a-extensions', '')}"
    return Parameters(
        known[1] if (known := _VERSION.fullmatch(version)) else version,
        extension.URI in map(str.strip, asked.split(",")),
        headers.get("idempotency-key", ""),
        headers.get("last-event-id", ""),
    )
