"""Waypost under test: a broker with its default settings, and a signing agent on the SDK."""

import contextlib
from collections.abc import AsyncIterator

import waypost
from perf.workload import SCHEMA, SCHEMA_NAME, document
from scripts.postgres import Postgres
from waypost.testing import Broker


class Waypost:
    name = "waypost"

    def __init__(
        self, broker: Broker, key: waypost.PrivateKey, client: waypost.Client, pids: list[int]
    ) -> None:
        self.broker = broker
        self.key = key
        self.client = client
        self.pids = pids
        self._ids: dict[int, str] = {}

    async def write(self, number: int, version: int) -> None:
        data = document(number, version)
        if version:
            await self.client.replace_context(self._ids[number], data, version=version)
        else:
            self._ids[number] = (await self.client.create_context(SCHEMA_NAME, data)).context_id

    async def stored_versions(self) -> list[int]:
        stored = {
            context.context_id: context.version async for context in self.client.list_contexts(domain="loan")
        }
        return [stored[context_id] for _, context_id in sorted(self._ids.items())]


@contextlib.asynccontextmanager
async def running_waypost(store: str) -> AsyncIterator[Waypost]:
    with contextlib.ExitStack() as stack:
        postgres = stack.enter_context(Postgres()) if store == "postgres" else None
        broker = stack.enter_context(Broker(database_url=postgres.new_database() if postgres else None))
        key = broker.enrol("writer")
        async with broker.client(key=key) as client:
            await client.register_schema(SCHEMA)
            yield Waypost(broker, key, client, [broker.pid, postgres.pid] if postgres else [broker.pid])
