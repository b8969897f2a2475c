"""Passwords, kept as scrypt hashes."""

import asyncio
import hashlib
import hmac
import secrets
import unicodedata

from waypost.errors import RateLimited

_COST = (2**15, 8, 3)
"""N, r and p. A hash takes 32 MB."""
_MAX_WAITING = 16


class Passwords:
    """One hash at a time, so that a flood of guesses cannot take the broker's cores."""

    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._waiting = 0

    async def hash(self, password: str) -> str:
        return await self._derive(password, ["scrypt", *map(str, _COST), secrets.token_hex(16)])

    async def matches(self, password: str, stored: str) -> bool:
        """It takes as long with no hash, so the time does not tell which names exist."""
        derived = await (self._derive(password, stored.split("$")[:-1]) if stored else self.hash(password))
        return hmac.compare_digest(derived, stored)

    async def _derive(self, password: str, terms: list[str]) -> str:
        if self._waiting >= _MAX_WAITING:
            message = "Too many passwords are being checked. Try again."
            raise RateLimited(message, limit="waiting_sign_ins", maximum=_MAX_WAITING, retry_after_seconds=2)
        (n, r, p), salt = map(int, terms[1:4]), bytes.fromhex(terms[4])
        typed = unicodedata.normalize("NFKC", password).encode()
        self._waiting += 1
        try:
            async with self._turn:
                key = await asyncio.to_thread(hashlib.scrypt, typed, salt=salt, n=n, r=r, p=p, maxmem=2**27)
        finally:
            self._waiting -= 1
        return "$".join([*terms, key.hex()])
