"""Redis, for counting rates across nodes and for wake-ups. It holds nothing that a node cannot do without."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from hashlib import blake2b
from typing import NamedTuple

from redis.asyncio import Redis
from redis.asyncio.client import PubSub
from redis.exceptions import RedisError

from waypost.errors import InvalidRequest, Unavailable
from waypost_broker import config, metrics
from waypost_broker.background import Background
from waypost_broker.logs import log
from waypost_broker.store.wakeups import PING_SECONDS, Hear, Say

_FAILURES = (RedisError, OSError)
# RateLimiter's rule for a batch of calls, in microseconds of Redis's clock.
_COUNT = """
local time = redis.call('TIME')
local now, waits = time[1] * 1000000 + time[2], {}
for n, key in ipairs(KEYS) do
    local paid_until = math.max(now, tonumber(redis.call('GET', key) or 0))
    waits[n] = math.max(0, paid_until - now - ARGV[2 * n])
    if waits[n] == 0 then
        paid_until = paid_until + ARGV[2 * n - 1]
        local expiry = string.format('%.0f', (paid_until - now) / 1000 + 1)
        redis.call('SET', key, string.format('%.0f', paid_until), 'PX', expiry)
    end
end
return waits
"""
_LONGEST_MICROSECONDS = 2**50


class _Count(NamedTuple):
    key: str
    terms: tuple[int, ...]
    wait: asyncio.Future[float | None]


class RedisLink:
    def __init__(self, settings: config.Redis) -> None:
        try:
            self._client = Redis.from_url(settings.url, protocol=2)
            # It opens nothing, but refuses an unknown option in the URL's query.
            self._client.connection_pool.make_connection()  # type: ignore[no-untyped-call]
        except (TypeError, ValueError):
            raise InvalidRequest("redis.url must read redis(s)://[USER:PASSWORD@]HOST[:PORT][/DB].") from None
        self._settings = settings
        self._script = self._client.register_script(_COUNT)
        self._counts: list[_Count] = []
        self._has_counts = asyncio.Event()
        self._is_up = True
        self._background = Background()
        self._background.repeat(self._count_while_up, 1)

    async def close(self) -> None:
        await self._background.close()
        await self._client.aclose()

    async def count(self, key: object, interval: float, burst: float) -> float | None:
        """How many seconds too early the call is. None if Redis cannot say."""
        if not self._is_up:
            return None
        name = f"{self._settings.prefix}:rate:{blake2b(ascii(key).encode(), digest_size=16).hexdigest()}"
        terms = tuple(int(min(seconds * 1e6, _LONGEST_MICROSECONDS)) for seconds in (interval, burst))
        self._counts.append(count := _Count(name, terms, asyncio.get_running_loop().create_future()))
        self._has_counts.set()
        return await count.wait

    async def _count_while_up(self) -> None:
        """One round trip counts all the calls that are waiting."""
        try:
            # A write, because a replica would answer anything else.
            await self._ask([f"{self._settings.prefix}:rate:probe"], [1, _LONGEST_MICROSECONDS])
            if not self._is_up:
                log.info("redis_back")
            self._is_up = True
            while await self._has_counts.wait():
                await self._count_waiting()
        except _FAILURES as error:
            metrics.REDIS_FAILURES.inc()
            if self._is_up:
                log.warning("redis_lost", cause=f"{type(error).__name__}: {error}")
        finally:
            self._is_up = False
            self._answer([None] * len(self._counts))
        # After a failover, an open connection would stay with the old primary.
        with contextlib.suppress(*_FAILURES):
            await self._client.connection_pool.disconnect(inuse_connections=False)

    async def _count_waiting(self) -> None:
        self._has_counts.clear()
        keys = [count.key for count in self._counts]
        terms = [term for count in self._counts for term in count.terms]
        self._answer([wait / 1e6 for wait in await self._ask(keys, terms)])

    async def _ask(self, keys: list[str], terms: list[int]) -> list[int]:
        async with asyncio.timeout(self._settings.timeout_seconds):
            waits: list[int] = await self._script(keys, terms)
            return waits

    def _answer(self, waits: list[float | None]) -> None:
        for count, wait in zip(self._counts, waits, strict=False):
            if not count.wait.done():
                count.wait.set_result(wait)
        del self._counts[: len(waits)]

    @contextlib.asynccontextmanager
    async def wakeups(self, hear: Hear) -> AsyncIterator[Say]:
        channel = f"{self._settings.prefix}:wakeups"

        async def say(message: str) -> None:
            await self._client.publish(channel, message)

        try:
            async with self._client.pubsub() as pubsub, asyncio.TaskGroup() as group:
                await pubsub.subscribe(channel)
                listening = group.create_task(_listen(pubsub, hear))
                yield say
                listening.cancel()
            return
        except* _FAILURES:
            metrics.REDIS_FAILURES.inc()
        raise Unavailable("Redis is not available.")


async def _listen(pubsub: PubSub, hear: Hear) -> None:
    while True:
        # A node hears its own pings, so a silent connection is a dead one.
        async with asyncio.timeout(3 * PING_SECONDS):
            message = await pubsub.get_message(ignore_subscribe_messages=True, timeout=None)
        if message:
            hear(message["data"].decode(errors="replace"))
