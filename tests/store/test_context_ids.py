"""Blocks of context numbers follow the rate of use, and never overlap."""

import asyncio
import time
from types import SimpleNamespace

import pytest

from waypost_broker.contexts import ids
from waypost_broker.store.rows import Counter


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, strftime=time.strftime, gmtime=lambda: time.gmtime(0))
    clock.monotonic = lambda: clock.now
    monkeypatch.setattr(ids, "time", clock)
    return clock


async def test_a_block_is_sized_to_last_two_seconds_within_bounds(store, clock):
    node = ids.ContextIds(store)
    given, sizes = [await node.next("default", "loan")], [256]
    for seconds in (0.5, 1, 0, 8, 3600):
        clock.now += seconds
        given += [await node.next("default", "loan") for _ in range(sizes[-1])]
        sizes.append((await store.get(Counter, "default", "loan_19700101")).taken - sum(sizes))
    assert sizes == [256, 1024, 2048, 16_384, 4096, 256]
    assert given == [f"loan_19700101_{number:06}" for number in range(1, len(given) + 1)]


async def test_nodes_with_growing_blocks_never_give_the_same_id(open_store, postgres, clock):
    url = postgres.new_database()
    nodes = [ids.ContextIds(await open_store(url)) for _ in range(3)]
    given = await asyncio.gather(*(node.next("default", "loan") for node in nodes * 600))
    assert len(set(given)) == 1800
    # However many calls wait, each node takes one small block and one large one.
    counter = await (await open_store(url)).get(Counter, "default", "loan_19700101")
    assert counter.taken == 3 * (256 + 16_384)
