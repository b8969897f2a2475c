"""Waypost under test: a broker with its default settings, and signing agents on the SDK."""

import contextlib
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import asyncpg

import waypost
from perf.child import running_child
from perf.documents import Document, Documents
from perf.load import closed_loop
from perf.rounds import Pids, spread
from perf.workload import SCHEMA, SCHEMA_NAME
from scripts.postgres import Postgres
from waypost.testing import Broker

_WORKER_CONCURRENCY = 256


async def query(url: str, sql: str, *arguments: Any) -> list[tuple[Any, ...]]:
    connection = await asyncpg.connect(url)
    try:
        return [tuple(row) for row in await connection.fetch(sql, *arguments)]
    finally:
        await connection.close()


class Waypost:
    def __init__(self, broker: Broker, key: waypost.PrivateKey, client: waypost.Client, pids: Pids) -> None:
        self.broker = broker
        self.key = key
        self.client = client
        self.pids = pids

    async def query(self, sql: str, *arguments: Any) -> list[tuple[Any, ...]]:
        assert self.broker.database_url
        return await query(self.broker.database_url, sql, *arguments)

    async def replace(self, context_id: str, version: int, data: Document) -> None:
        await self.client.replace_context(context_id, data, version=version)

    async def create_documents(self, count: int) -> Documents:
        async def create(data: Document) -> str:
            return (await self.client.create_context(SCHEMA_NAME, data)).context_id

        return await Documents.create(create, count)

    async def check_documents(self, documents: Documents, read_back: int) -> None:
        """Every version, and the content of a sample."""
        if self.broker.database_url:
            sql = "SELECT context_id, version FROM contexts WHERE context_id = ANY($1)"
            stored = dict(await self.query(sql, list(documents.versions)))
        else:
            stored = {context.context_id: context.version async for context in self.client.list_contexts()}
        documents.check("waypost", stored)
        sample = spread(list(documents.written), read_back)

        async def check(place: int) -> None:
            if (await self.client.get_context(sample[place])).data != documents.written[sample[place]]:
                raise RuntimeError(f"{sample[place]} does not hold what was last written to it")

        await closed_loop(check, range(len(sample)), 16)

    async def check_completed_after_crash(self, tasks: int) -> None:
        """Leaves a new broker running, so that what is read next can only come from the database."""
        self.broker.kill()
        await self.check_completed(tasks)
        self.start_again()

    async def check_completed(self, tasks: int) -> None:
        stored = await self.query("SELECT state, count(*) FROM tasks GROUP BY state")
        if stored != [("completed", tasks)]:
            raise RuntimeError(f"waypost holds {stored} in place of {tasks} completed tasks")

    def start_again(self) -> None:
        self.broker.restart()
        self.pids["engine"] = [self.broker.pid]

    @contextlib.asynccontextmanager
    async def worker(self, agent_type: str, **registration: Any) -> AsyncIterator[None]:
        """An agent of perf.worker, in another process."""
        with tempfile.TemporaryDirectory(prefix="waypost-") as folder:
            self.broker.enrol(agent_type, **registration).save(key_file := Path(folder, "worker.pem"))
            async with running_child(
                "perf.worker",
                agent_type=agent_type,
                address=self.broker.address,
                key=str(key_file),
                concurrency=_WORKER_CONCURRENCY,
            ) as child:
                self.pids["worker"].append(child.pid)
                yield


@contextlib.asynccontextmanager
async def running_waypost(postgres: Postgres | None) -> AsyncIterator[Waypost]:
    """On SQLite if there is no `postgres`."""
    broker = Broker(database_url=postgres.new_database() if postgres else None)
    with broker:
        key = broker.enrol("writer")
        async with broker.client(key=key) as client:
            await client.register_schema(SCHEMA)
            pids = {"engine": [broker.pid], "database": [postgres.pid] if postgres else [], "worker": []}
            yield Waypost(broker, key, client, pids)
