import contextlib

import pytest

from waypost_broker.config import Limits
from waypost_broker.store.postgres import Postgres
from waypost_broker.store.sqlite import Sqlite
from waypost_broker.store.store import Store


@pytest.fixture
async def open_store(tmp_path):
    """Opens a store in this process, with none of its chores running."""
    async with contextlib.AsyncExitStack() as stack:

        async def opened(url):
            backend = await Postgres.open(url) if url else Sqlite(tmp_path / "waypost.db")
            store = Store(backend, Limits(), 60)
            stack.push_async_callback(store.close)
            await store.settle()
            return store

        yield opened


@pytest.fixture
async def store(open_store, new_database):
    return await open_store(new_database())
