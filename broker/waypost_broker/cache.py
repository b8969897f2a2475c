"""A bounded map that forgets what has not been written for longest."""

from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class BoundedCache(Generic[K, V]):
    """Two generations of plain dicts: a lookup costs no bookkeeping, and eviction drops the older one."""

    def __init__(self, capacity: int) -> None:
        self._generation_capacity = capacity // 2
        self._young: dict[K, V] = {}
        self._old: dict[K, V] = {}
        self._weight = 0

    def get(self, key: K) -> V | None:
        value = self._young.get(key)
        return self._old.get(key) if value is None else value

    def put(self, key: K, value: V, weight: int = 1) -> None:
        self._weight += weight
        if self._weight > self._generation_capacity:
            self._old, self._young, self._weight = self._young, {}, weight
        self._young[key] = value

    def drop(self, key: K) -> None:
        self._young.pop(key, None)
        self._old.pop(key, None)
