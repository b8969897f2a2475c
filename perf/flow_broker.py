"""Waypost under test with flows: their shapes, and runs whose nodes a signing worker does."""

import contextlib
import itertools
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

import waypost
from perf.broker import Waypost, running_waypost
from perf.load import closed_loop
from perf.rounds import Side, spread
from perf.workload import SCHEMA_NAME, document
from scripts.postgres import Postgres

_WORKER = "clerk"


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

    def __init__(self, shape: Shape, system: Waypost) -> None:
        self.shape = shape
        self.side = Side.of(system.pids, self.run_one)
        self.ids: dict[int, str] = {}
        self._client = system.client
        self._numbers = itertools.count()

    async def run_one(self) -> None:
        number = next(self._numbers)
        run = await self._client.run_flow(self.shape.flow_id, document(number, 0))
        self._check_result(number, run)
        self.ids[number] = run.run_id

    async def check_read_back(self, reader: waypost.Client, count: int) -> None:
        async def check(number: int) -> None:
            run = await reader.get_run(self.ids[number])
            self._check_result(number, run)
            expected = {name: document(number, version) for name, version in self.shape.versions.items()}
            if {entry.node_id: entry.output for entry in run.node_trace} != expected:
                raise RuntimeError(f"run {run.run_id} does not hold the output of every node")

        await closed_loop(check, spread(list(self.ids), count), 16)

    def _check_result(self, number: int, run: waypost.Run) -> None:
        if (run.state, run.result) != ("completed", document(number, max(self.shape.versions.values()))):
            raise RuntimeError(f"run {run.run_id} is {run.state}, with {run.error or run.result!r}")


class FlowBroker:
    def __init__(self, system: Waypost) -> None:
        self.system = system
        self.broker, self.client, self.pids = system.broker, system.client, system.pids
        self.query = system.query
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
        self._flows.append(Runs(shape, self.system))
        return self._flows[-1]

    async def check_stored(self, read_back: int, other_tasks: int = 0) -> None:
        # A run is a task too, and so is each node that has an agent.
        tasks = sum(
            len(runs.ids) * (1 + sum("agent_type" in node for node in runs.shape.nodes))
            for runs in self._flows
        )
        await self.system.check_completed_after_crash(tasks + other_tasks)
        async with self.broker.client() as reader:
            for runs in self._flows:
                await runs.check_read_back(reader, read_back)


@contextlib.asynccontextmanager
async def running_flow_broker(postgres: Postgres) -> AsyncIterator[FlowBroker]:
    async with (
        running_waypost(postgres) as system,
        system.worker(_WORKER, supported_schemas=[SCHEMA_NAME], output_schema=SCHEMA_NAME),
    ):
        yield FlowBroker(system)
