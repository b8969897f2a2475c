"""Connects to PostgreSQL by a URL as libpq reads it, where asyncpg would read it differently."""

from typing import Any
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

import asyncpg

from waypost.errors import Unavailable

FAILURES = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError)

_CONNECT_SECONDS = 10
_TRY_THE_NEXT = (OSError, asyncpg.CannotConnectNowError, asyncpg.TargetServerAttributeNotMatched)
_FILES = ("sslrootcert", "sslcert", "sslkey", "sslcrl")
_ADVICE = {
    "unsupported startup parameter": "Behind pgbouncer, set storage.transaction_pooling.",
    "unrecognized configuration parameter": "The driver does not support it, so remove it from the URL.",
    "permission denied for schema": "Make the URL's role the owner of the database.",
}


class Connector:
    def __init__(self, url: str, **options: Any) -> None:
        """`options` are those of `asyncpg.connect`. Raises Unavailable for a URL that cannot be read."""
        try:
            parts = urlsplit(url)
            query = dict(parse_qsl(parts.query, strict_parsing=True))
            # asyncpg would send it to the server as a setting.
            seconds = int(query.pop("connect_timeout", 0))
        except ValueError as error:
            raise unusable(error) from None
        user, at, hosts = parts.netloc.rpartition("@")
        if "@" in user:
            raise unusable(ValueError())
        self._options: dict[str, Any] = options | {"timeout": seconds if seconds > 0 else _CONNECT_SECONDS}
        if query.get("sslrootcert") == "system":
            # As in libpq, this means OpenSSL's own authorities, and a check of the host's name.
            if "sslcert" in query:
                raise Unavailable("With sslcert in the database's URL, sslrootcert must name a file.")
            self._options["ssl"] = True
            del query["sslrootcert"]
        self._files = [query[name] for name in _FILES if query.get(name)]
        # asyncpg has one timeout for all hosts, so a silent one would keep it from the next.
        rest = f"{parts.path}?{urlencode(query, quote_via=quote)}"
        each = [host for host in hosts.split(",") if host] or [""]
        self._urls = [f"{parts.scheme}://{user}{at}{host}{rest}" for host in each]

    async def connect(self, *_: Any, **__: Any) -> "asyncpg.Connection[asyncpg.Record]":
        """To the first host that will do, starting with the last that did. A pool passes more arguments."""
        failures = []
        for url in tuple(self._urls):
            try:
                connection: asyncpg.Connection[asyncpg.Record] = await asyncpg.connect(url, **self._options)
            except _TRY_THE_NEXT as error:
                failures.append(error)
            except (ValueError, OverflowError) as error:
                raise unusable(error) from None
            else:
                self._urls.sort(key=lambda other: other != url)
                return connection
        # That a host is a standby says least about why none will do.
        failures.sort(key=lambda error: isinstance(error, asyncpg.TargetServerAttributeNotMatched))
        if isinstance(failures[0], FileNotFoundError) and self._files:
            raise FileNotFoundError(f"a file is missing among {', '.join(self._files)}")
        raise failures[0]


def unusable(error: Exception) -> Unavailable:
    # The URL's parser quotes the piece that it cannot read, which is often part of a password.
    if not isinstance(error, FAILURES):
        return Unavailable(
            "The database's URL must read postgresql://USER[:PASSWORD]@HOST[:PORT]/DATABASE[?NAME=VALUE]."
            " Percent-encode any / ? # @ in the password."
        )
    if isinstance(error, asyncpg.TargetServerAttributeNotMatched):
        return Unavailable("PostgreSQL cannot be used: it is a standby. Give the primary, or list all hosts.")
    message = f"PostgreSQL cannot be used: {str(error) or 'it did not answer'}."
    return Unavailable(" ".join([message, *(text for cause, text in _ADVICE.items() if cause in message)]))
