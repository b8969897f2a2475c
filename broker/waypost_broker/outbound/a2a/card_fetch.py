"""Finds an A2A server's card from a URL that a person would give."""

from collections.abc import Mapping
from urllib.parse import urlsplit

from waypost_broker import checks
from waypost_broker.a2a.versions import CURRENT
from waypost_broker.agents.cards import MAX_CARD_BYTES
from waypost_broker.net.http import HttpClient, NoReply

_SECONDS = 5
_WELL_KNOWN = ("/.well-known/agent-card.json", "/.well-known/agent.json")


async def fetch_card(client: HttpClient, url: str, headers: Mapping[str, str], allow_private: bool) -> bytes:
    parts = urlsplit(url)
    under = [parts._replace(path=parts.path.rstrip("/") + path).geturl() for path in _WELL_KNOWN]
    headers = {"Accept": "application/json", "A2A-Version": CURRENT, **headers}
    outcomes = []
    for place in [url] if parts.path.endswith(".json") else [*under, url]:
        try:
            status, body = await client.send(
                "GET",
                place,
                headers,
                b"",
                allow_private=allow_private,
                seconds=_SECONDS,
                max_bytes=MAX_CARD_BYTES,
            )
        except NoReply as error:
            raise checks.invalid("card_url", f"could not be read. {error}".rstrip(".")) from None
        # Some sites answer every path with a web page.
        if status == 200 and not body.lstrip().startswith(b"<"):
            return body
        note = (
            " with a web page" if status == 200 else ", and no redirect is followed" * (300 <= status < 400)
        )
        outcomes.append(f"{urlsplit(place).path or '/'} answered {status}{note}")
    raise checks.invalid("card_url", f"has no card: {'; '.join(outcomes)}")
