"""Keeps sessions that are not in use, within a number and a time."""

import asyncio
from collections.abc import Hashable

from waypost_broker.outbound.mcp.sessions import Session


class Shelf:
    def __init__(self, capacity: int, seconds: float) -> None:
        self._capacity = capacity
        self._seconds = seconds
        self._by_key: dict[Hashable, list[Session]] = {}
        self._by_age: dict[Session, tuple[Hashable, asyncio.TimerHandle]] = {}

    @property
    def is_full(self) -> bool:
        return len(self._by_age) >= self._capacity

    def put(self, key: Hashable, session: Session) -> None:
        if self.is_full:
            self._discard(next(iter(self._by_age)))
        self._by_key.setdefault(key, []).append(session)
        self._by_age[session] = (
            key,
            asyncio.get_running_loop().call_later(self._seconds, self._discard, session),
        )

    def take(self, key: Hashable) -> Session | None:
        return self._remove(self._by_key[key][-1]) if key in self._by_key else None

    def clear(self) -> None:
        for session in list(self._by_age):
            self._discard(session)

    def _discard(self, session: Session) -> None:
        self._remove(session).close()

    def _remove(self, session: Session) -> Session:
        key, timer = self._by_age.pop(session)
        timer.cancel()
        self._by_key[key].remove(session)
        if not self._by_key[key]:
            del self._by_key[key]
        return session
