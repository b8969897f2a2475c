"""Waypost under test with flows: a default broker on PostgreSQL, a signing caller and a signing worker."""

import contextlib
import itertools
import tempfile
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import asyncpg

import waypost
from perf.child import running_child
from perf.rounds import closed_loop
from perf.workload import SCHEMA, SCHEMA_NAME, document
from scripts.postgres import Postgres
from waypost.testing import Broker

_WORKER = "clerk"
_WORKER_CONCURRENCY = 256


@dataclass(frozen=True)
class Shape:
    flow_id: str
    nodes: list[dict[str, Any]]
    edges: list[tuple[str, str]]
    versions: dict[str, int]
    """The version of the document that each node puts out. The last is the result's."""


def chain(length: int) -> Shape:
    versions = {f"n{place}": place for place in range(1, length + 1)}
    nodes = [{"node_id": name, "agent_type": _WORKER} for name in versions]
    return Shape(f"chain_{length}", nodes, list(itertools.pairwise(versions)), versions)


def fan_out(width: int) -> Shape:
    names = [f"n{place}" for place in range(1, width + 1)]
    nodes = [*({"node_id": name, "agent_type": _WORKER} for name in names), {"node_id": "join"}]
    edges = [(name, "join") for name in names]
    return Shape(f"fan_out_{width}", nodes, edges, dict.fromkeys([*names, "join"], 1))


class Runs:
    """The runs of one flow."""

    def __init__(self, shape: Shape, client: waypost.Client, pids: dict[str, list[int]]) -> None:
        self.shape = shape
        self.pids = pids
        self.ids: dict[int, str] = {}
        self._client = client

    async def run(self, count: int, in_flight: int) -> list[float]:
        return await closed_loop(self._run_one, range(len(self.ids), len(self.ids) + count), in_flight)

    async def check_read_back(self, reader: waypost.Client) -> None:
        async def check(number: int) -> None:
            run = await reader.get_run(self.ids[number])
            self._check_result(number, run)
            expected = {name: document(number, version) for name, version in self.shape.versions.items()}
            if {entry.node_id: entry.output for entry in run.node_trace} != expected:
                raise RuntimeError(f"run {run.run_id} does not hold the output of every node")

        await closed_loop(check, self.ids, 16)

    async def _run_one(self, number: int) -> None:
        run = await self._client.run_flow(self.shape.flow_id, document(number, 0))
        self._check_result(number, run)
        self.ids[number] = run.run_id

    def _check_result(self, number: int, run: waypost.Run) -> None:
        if (run.state, run.result) != ("completed", document(number, max(self.shape.versions.values()))):
            raise RuntimeError(f"run {run.run_id} is {run.state}, with {run.error or run.result!r}")


class FlowBroker:
    def __init__(self, postgres: Postgres, broker: Broker, client: waypost.Client, worker_pid: int) -> None:
        self.broker = broker
        self.client = client
        self.pids = {"engine": [broker.pid], "database": [postgres.pid], "worker": [worker_pid]}
        self._flows: list[Runs] = []

    async def publish(self, shape: Shape) -> Runs:
        definition = {
            "flow_id": shape.flow_id,
            "nodes": shape.nodes,
            "edges": [{"from": source, "to": target} for source, target in shape.edges],
            "input_schema": SCHEMA_NAME,
            "output_schema": SCHEMA_NAME,
            "require_signatures": True,
        }
        async with self.broker.client() as admin:
            await admin.publish_flow(definition)
        self._flows.append(Runs(shape, self.client, self.pids))
        return self._flows[-1]

    async def query(self, sql: str) -> list[tuple[Any, ...]]:
        connection = await asyncpg.connect(self.broker.database_url)
        try:
            return [tuple(row) for row in await connection.fetch(sql)]
        finally:
            await connection.close()

    async def check_stored(self) -> None:
        """Kills the broker, so that what a new one reads can only come from the database."""
        self.broker.kill()
        # A run is a task too, and so is each node that has an agent.
        tasks = sum(
            len(runs.ids) * (1 + sum("agent_type" in node for node in runs.shape.nodes))
            for runs in self._flows
        )
        stored = await self.query("SELECT state, count(*) FROM tasks GROUP BY state")
        if stored != [("completed", tasks)]:
            raise RuntimeError(f"waypost holds {stored} in place of {tasks} completed tasks")
        self.broker.start()
        async with self.broker.client() as reader:
            for runs in self._flows:
                await runs.check_read_back(reader)


@contextlib.asynccontextmanager
async def running_flow_broker(postgres: Postgres) -> AsyncIterator[FlowBroker]:
    async with contextlib.AsyncExitStack() as stack:
        broker = stack.enter_context(Broker(database_url=postgres.new_database()))
        client = await stack.enter_async_context(broker.client(key=broker.enrol("caller")))
        await client.register_schema(SCHEMA)
        key_file = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="waypost-")), "worker.pem")
        broker.enrol(_WORKER, supported_schemas=[SCHEMA_NAME], output_schema=SCHEMA_NAME).save(key_file)
        worker = await stack.enter_async_context(
            running_child(
                "perf.worker",
                agent_type=_WORKER,
                address=broker.address,
                key=str(key_file),
                concurrency=_WORKER_CONCURRENCY,
            )
        )
        yield FlowBroker(postgres, broker, client, worker.pid)
