"""Loads the JOSE library on first use, off the loop."""

from typing import TYPE_CHECKING

from waypost_broker.lazy import load

if TYPE_CHECKING:
    from waypost_broker.jwts.jose import Jose


async def load_jose() -> "type[Jose]":
    kind: type[Jose] = (await load("jwts.jose")).Jose
    return kind
