"""Adds up the tokens that each tenant's agents report. Each node keeps rows of its own, so none is shared."""

import contextlib
import time
from collections import Counter, defaultdict
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from waypost.errors import Unavailable
from waypost_broker import clock
from waypost_broker.cache import BoundedCache
from waypost_broker.store.change import Change
from waypost_broker.store.rows import TokenTally
from waypost_broker.store.store import Store
from waypost_broker.tasks.machine import Step

SAVE_SECONDS = 1

_MAX_DAILY_TOKENS = 10**15
_TENANTS_REMEMBERED = 20_000


class Spent(NamedTuple):
    today: int
    this_month: int


class Period(NamedTuple):
    """Days are ISO dates, which sort as text."""

    today: str
    first_of_month: str
    seconds_left_today: float
    seconds_left_this_month: float


def period_at(moment: int) -> Period:
    now = datetime.fromtimestamp(moment // clock.SECOND, UTC)
    today, first = now.date(), now.date().replace(day=1)

    def seconds_until(day: date) -> float:
        return (datetime(day.year, day.month, day.day, tzinfo=UTC) - now).total_seconds()

    next_first = (first + timedelta(31)).replace(day=1)
    return Period(str(today), str(first), seconds_until(today + timedelta(1)), seconds_until(next_first))


class Spending:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._own: defaultdict[str, Counter[str]] = defaultdict(Counter)
        """By tenant and day, for this month."""
        self._unsaved: set[tuple[str, str]] = set()
        self._others: BoundedCache[tuple[str, str], tuple[float, Spent]] = BoundedCache(_TENANTS_REMEMBERED)

    def notice(self, step: Step) -> None:
        """A report is charged to each task up its chain, so only the top one counts."""
        task = step.task
        if task.tokens != step.before.tokens and not task.parent_id and step.before.revision:
            day, days = period_at(step.now).today, self._own[task.tenant]
            days[day] = min(days[day] + task.tokens - step.before.tokens, _MAX_DAILY_TOKENS)
            self._unsaved.add((task.tenant, day))

    async def spent(self, tenant: str, period: Period) -> Spent:
        read_at, others = self._others.get((tenant, period.today)) or (0, None)
        if not others or time.monotonic() - read_at > SAVE_SECONDS:
            [totals] = await self._store.fetch(
                "tokens_spent",
                tenant=tenant,
                today=period.today,
                first=period.first_of_month,
                node=self._store.node,
            )
            others = Spent(*totals)
            self._others.put((tenant, period.today), (time.monotonic(), others))
        own = self._own.get(tenant) or Counter()
        month = sum(tokens for day, tokens in own.items() if period.first_of_month <= day <= period.today)
        return Spent(others.today + own[period.today], others.this_month + month)

    async def save(self) -> None:
        """A row holds a total, so storing it again after a commit in doubt counts nothing twice."""
        places, self._unsaved = self._unsaved, set()
        if not places:
            return
        rows = [TokenTally(tenant, day, self._store.node, self._own[tenant][day]) for tenant, day in places]
        try:
            await self._store.commit(Change(rows))
        except BaseException:
            self._unsaved |= places
            raise
        long_ago = period_at(clock.after(-86400)).first_of_month
        for tenant, _ in places:
            for day in [day for day in self._own[tenant] if day < long_ago]:
                del self._own[tenant][day]

    async def close(self) -> None:
        with contextlib.suppress(Unavailable):
            await self.save()
