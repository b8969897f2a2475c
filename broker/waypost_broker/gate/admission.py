"""The gate's step for a tenant that is suspended, or has a quota of calls."""

from waypost.errors import QuotaExceeded
from waypost_broker import metrics
from waypost_broker.api import Method
from waypost_broker.cache import BoundedCache
from waypost_broker.gate.rates import RateLimiter, SharedCount
from waypost_broker.gate.tenancy import suspended
from waypost_broker.store.rows import TenantRow

_UNCOUNTED = ("ReportTask", "GetUsage")
"""Work that was let in must be able to end, and a tenant must be able to see why it is refused."""
_REQUESTS_REMEMBERED = 100_000


def exceeded(tenant: TenantRow, quota: str, wait_seconds: float) -> QuotaExceeded:
    maximum = getattr(tenant, quota)
    metrics.QUOTA_REFUSALS.labels(quota).inc()
    return QuotaExceeded(
        f"The tenant {tenant.name} has reached its quota of {maximum:.15g} {quota}.",
        limit=quota,
        maximum=maximum,
        retry_after_seconds=round(wait_seconds + 0.001, 3),
    )


class Admission:
    def __init__(self, shared: SharedCount | None) -> None:
        self._shared = shared
        self._limiters: dict[str, RateLimiter] = {}
        # One A2A request makes several calls, and must not be refused after the first has had its effect.
        self._admitted: BoundedCache[str, bool] = BoundedCache(_REQUESTS_REMEMBERED)

    async def admit(self, tenant: TenantRow, method: Method, trace_id: str) -> None:
        if tenant.suspended:
            raise suspended(tenant.name)
        # The default tenant must be able to lift a quota of its own.
        if (
            method.is_public
            or method.broker_wide
            or method.name in _UNCOUNTED
            or self._admitted.get(trace_id)
        ):
            return
        limiter = self._limiters.get(tenant.name)
        if not limiter or limiter.per_second != tenant.calls_per_second:
            limiter = self._limiters[tenant.name] = RateLimiter(
                "tenant", self._shared, tenant.calls_per_second
            )
        if wait := await limiter.wait_for(tenant.name):
            raise exceeded(tenant, "calls_per_second", wait)
        self._admitted.put(trace_id, True)
