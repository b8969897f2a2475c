"""Versioned documents that are written in turn, the same for Waypost and its peers."""

import json
from collections import deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Self

from perf.load import Operation, closed_loop
from perf.workload import document

Document = dict[str, Any]
Replace = Callable[[str, int, Document], Awaitable[object]]
"""Stores a document under a name, over the given version, or raises."""

_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def encode(data: Document) -> bytes:
    return _to_json(data).encode()


class Documents:
    def __init__(self, names: Sequence[str]) -> None:
        """Each is stored, at version 1."""
        self.versions = dict.fromkeys(names, 1)
        self.written: dict[str, Document] = {}
        self._free = deque(enumerate(names))

    @classmethod
    async def create(cls, create: Callable[[Document], Awaitable[str]], count: int) -> Self:
        names = []

        async def add(number: int) -> None:
            names.append(await create(document(number, 0)))

        await closed_loop(add, range(count), 64)
        return cls(names)

    def writer(self, replace: Replace, make: Callable[[int, int], Document] = document) -> Operation:
        """It writes the document that has waited longest, so no two writes in flight are on the same one."""

        async def write() -> None:
            number, name = turn = self._free.popleft()
            data = make(number, self.versions[name])
            await replace(name, self.versions[name], data)
            self.versions[name] += 1
            self.written[name] = data
            self._free.append(turn)

        return write

    def check(self, server: str, stored: Mapping[str, int]) -> None:
        if lost := sum(stored.get(name) != version for name, version in self.versions.items()):
            raise RuntimeError(f"{server} holds another version than it acknowledged of {lost} documents")
