"""Nodes behind a real pgbouncer in transaction mode, with a real Redis that hangs, dies and returns."""

import asyncio
import signal

import asyncpg
import pytest
from redis.asyncio import Redis as RedisClient

import waypost
from scripts.postgres import free_port
from tests.cluster.servers import running_pgbouncer, running_redis
from tests.cluster.support import hand_over, running_nodes, status, wakes
from tests.store.changes import agent_change
from tests.tasks.support import until
from waypost import errors
from waypost_broker.config import Limits, Redis
from waypost_broker.redis_link import RedisLink
from waypost_broker.store.postgres import Postgres
from waypost_broker.store.store import Store


async def test_behind_pgbouncer_a_locked_row_holds_up_no_other_change(postgres):
    with running_pgbouncer(postgres, jit="on") as url:
        for pooled, advice in ((False, r"set storage\.transaction_pooling"), (True, "SET jit = 'off'")):
            with pytest.raises(errors.Unavailable, match=advice):
                await Postgres.open(url, pooled)
    with running_pgbouncer(postgres) as url:
        store, rival = Store(await Postgres.open(url, pooled=True), Limits(), 60), await asyncpg.connect(url)
        try:
            await store.commit(agent_change("locked"))
            await rival.execute("BEGIN; SELECT FROM agents FOR UPDATE")
            blocked, free = store.commit(agent_change("locked", 2)), store.commit(agent_change("free"))
            with pytest.raises(errors.Unavailable, match="locked in the database"):
                await blocked
            await free
        finally:
            await rival.close()
            await store.close()


async def test_nodes_work_through_pgbouncer_and_share_limits_and_wakeups_while_redis_lives(postgres):
    async def allowed(*teams):
        """How many of these nodes let a caller change one new context, which it may do once."""
        context = await a.context({}, schema)
        patches = [team.admin.patch_context(context, {}, version=99) for team in teams]
        refusals = [type(error) for error in await asyncio.gather(*patches, return_exceptions=True)]
        assert set(refusals) <= {errors.RateLimited, errors.TooEarly}
        return refusals.count(errors.TooEarly)

    async def is_shared():
        return await allowed(*callers) == 1

    port = free_port()
    config = {
        "storage": {"transaction_pooling": True},
        "redis": {"url": f"redis://127.0.0.1:{port}", "timeout_seconds": 0.5},
        "limits": {"context_calls_per_second": 0.001},
    }
    with running_pgbouncer(postgres) as url, running_redis(port) as redis:
        async with running_nodes([url] * 3, **config) as (a, b, c):
            await hand_over(a, b, c)
            await wakes(c, a)
            schema, callers = await a.schema(), (a, b, c, a, b, c)
            await until(is_shared)
            await a.admin.create_tenant("small", quotas=waypost.Quotas(calls_per_second=0.001))
            token = (await a.admin.create_tenant_token("small")).token
            assert [await status(team, "/v1/agents", token) for team in (a, b, c)] == [200, 429, 429]

            redis.send_signal(signal.SIGSTOP)
            assert await allowed(*callers) == 3
            # What a node allowed while Redis counted is not forgotten.
            assert await status(a, "/v1/agents", token) == 429
            redis.kill()
            redis.wait()
            await hand_over(c, a, b)
            assert await allowed(*callers) == 3
            assert await status(b, "/readyz") == 200
            assert b.metric("waypost_redis_failures_total") > 0

            with running_redis(port):
                await until(is_shared)
                await wakes(a, b)


async def test_a_redis_that_has_become_a_replica_is_dialled_again():
    port = free_port()
    with running_redis(port):
        link, operator = (
            RedisLink(Redis(url=f"redis://127.0.0.1:{port}", timeout_seconds=30)),
            RedisClient(port=port, host="127.0.0.1"),
        )
        try:
            assert await link.count("a", 1, 1) == 0
            await operator.replicaof("127.0.0.1", free_port())
            before = (await operator.info())["total_connections_received"]
            assert await link.count("b", 1, 1) is None

            async def has_connected_again():
                return (await operator.info())["total_connections_received"] > before

            # The URL's name may by now lead to the new primary.
            await until(has_connected_again)
            await operator.replicaof("NO", "ONE")

            async def counts():
                return await link.count(object(), 0.001, 1) == 0

            await until(counts)
        finally:
            await operator.aclose()
            await link.close()


async def test_a_bad_url_is_named_and_not_quoted():
    for url in ("postgresql://me:hunter2/x@127.0.0.1/db", "postgresql://me:?hunter2@127.0.0.1/db"):
        with pytest.raises(errors.Unavailable, match="Percent-encode") as refusal:
            await Postgres.open(url)
        assert "hunter2" not in str(refusal.value)
    for url in (
        "http://:hunter2@127.0.0.1",
        "redis://:hunter2@127.0.0.1:port",
        "redis://127.0.0.1?pw=hunter2",
    ):
        with pytest.raises(errors.InvalidRequest, match=r"redis\.url must read") as refusal:
            RedisLink(Redis(url=url))
        assert "hunter2" not in str(refusal.value)
