"""Rate limits, counted on each node apart."""

import time
from collections.abc import Hashable

from waypost_broker.cache import BoundedCache

_TRACKED_KEYS = 200_000


class RateLimiter:
    """Allows `at_once` calls, or else one second's, and then the steady rate."""

    def __init__(self, per_second: float, at_once: int = 0) -> None:
        self.per_second = per_second
        self._interval = 1 / per_second
        self._burst = max(0.0, (at_once or per_second) - 1) * self._interval + 1e-6
        self._paid_until: BoundedCache[Hashable, float] = BoundedCache(_TRACKED_KEYS)

    def wait_for(self, key: Hashable) -> float:
        """Count a call and return 0, or return how many seconds too early it is."""
        now = time.monotonic()
        paid_until = max(now, self._paid_until.get(key) or 0)
        if (early := paid_until - now - self._burst) > 0:
            return early
        self._paid_until.put(key, paid_until + self._interval)
        return 0
