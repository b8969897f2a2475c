"""Published versions, compiled once. They never change, so a cached plan is never out of date."""

import asyncio
import random

import msgspec

from waypost.errors import NotFound
from waypost_broker import checks
from waypost_broker.cache import BoundedCache
from waypost_broker.flows.compiler import compile_plan
from waypost_broker.flows.plan import Plan
from waypost_broker.flows.problems import Problems
from waypost_broker.flows.reading import read_definition
from waypost_broker.store.rows import FlowRow, FlowVersionRow
from waypost_broker.store.store import Store

_BYTES_PER_WRITTEN_BYTE = 50


class Versions:
    def __init__(self, store: Store, cache_bytes: int) -> None:
        self._store = store
        self._plans: BoundedCache[tuple[str, str, int], Plan] = BoundedCache(cache_bytes)
        self._compiling = asyncio.Lock()

    async def flow(self, tenant: str, flow_id: str, *, fresh: bool = True) -> FlowRow:
        if flow := await (self._store.get if fresh else self._store.cached)(FlowRow, tenant, flow_id):
            return flow
        raise NotFound(f"There is no flow {checks.quoted(flow_id)}.")

    async def row(self, tenant: str, flow_id: str, version: int) -> FlowVersionRow:
        if row := await self._store.get(FlowVersionRow, tenant, flow_id, version):
            return row
        raise NotFound(f"The flow {checks.quoted(flow_id)} has no version {version}.")

    async def for_new_run(self, tenant: str, flow_id: str) -> int:
        flow = await self.flow(tenant, flow_id, fresh=False)
        return flow.canary_version if random.random() * 100 < flow.canary_percent else flow.live_version

    async def plan(self, tenant: str, flow_id: str, version: int) -> Plan:
        key = (tenant, flow_id, version)
        if plan := self._plans.get(key):
            return plan
        async with self._compiling:
            if not (plan := self._plans.get(key)):
                stored = (await self.row(*key)).definition
                plan = await asyncio.to_thread(_compile, stored)
                self._plans.put(key, plan, _BYTES_PER_WRITTEN_BYTE * len(stored))
        return plan


def _compile(stored: bytes) -> Plan:
    """It passed the checks of its day, and a stricter one must not strand its runs."""
    return compile_plan(read_definition(msgspec.json.decode(stored), Problems()), Problems())
