"""The same task on Waypost and on the official A2A SDK's server, in turns, on one PostgreSQL server."""

import asyncio
import contextlib
from typing import Any

import grpc

from perf.broker import query, running_waypost
from perf.child import running_child
from perf.options import Options
from perf.rounds import Side, latencies, rates, ratio
from perf.task_clients import AUTHOR, A2ATasks, SdkTasks, check_read_back
from perf.workload import AHEAD, SCHEMA_NAME
from scripts.postgres import Postgres

_STEADY_RATE = 30
_PEER_CONNECTIONS = 20
_AHEAD = "Waypost, SDK, artifact sent ahead"
_SDK, _STUB, _PEER, _MEMORY = "Waypost, SDK", "Waypost, A2A stub", "a2a-sdk, PostgreSQL", "a2a-sdk, in memory"


async def measure_tasks(options: Options) -> dict[str, Any]:
    async with contextlib.AsyncExitStack() as stack:
        enter, postgres = stack.enter_async_context, stack.enter_context(Postgres())
        waypost, url = await enter(running_waypost(postgres)), postgres.new_database()
        _, peer, memory = await asyncio.gather(
            enter(waypost.worker(AUTHOR, supported_schemas=[SCHEMA_NAME])),
            enter(running_child("perf.a2a_server", url=url, connections=_PEER_CONNECTIONS)),
            enter(running_child("perf.a2a_server", url=None, connections=0)),
        )
        async with waypost.broker.client() as admin:
            token = (await admin.create_token("agent-token", "writer")).token
        servers = {
            _STUB: (waypost.broker.address, waypost.pids),
            _PEER: (await peer.ask(), {"engine": [peer.pid], "database": [postgres.pid]}),
            _MEMORY: (await memory.ask(), {"engine": [memory.pid]}),
        }
        native, ahead, stubs = SdkTasks(waypost.client), SdkTasks(waypost.client, AHEAD), {}
        sides = {_SDK: Side.of(waypost.pids, native.run_one), _AHEAD: Side.of(waypost.pids, ahead.run_one)}
        for name, (address, pids) in servers.items():
            stubs[name] = A2ATasks(await enter(grpc.aio.insecure_channel(address)), token)
            sides[name] = Side.of(pids, stubs[name].run_one)

        rows = await rates(sides, options)
        steady = await latencies({name: sides[name] for name in (_SDK, _STUB, _PEER)}, _STEADY_RATE, options)

        for stub in stubs.values():
            await stub.check_read_back(options.read_back)
        stored = await query(url, "SELECT status->>'state', count(*) FROM tasks GROUP BY 1")
        if stored != [("TASK_STATE_COMPLETED", len(stubs[_PEER].ids))]:
            raise RuntimeError(f"a2a-sdk holds {stored} in place of {len(stubs[_PEER].ids)} completed tasks")
        await waypost.check_completed_after_crash(len(native.ids) + len(ahead.ids) + len(stubs[_STUB].ids))
        async with waypost.broker.client() as reader:
            for ids in (native.ids, ahead.ids, stubs[_STUB].ids):
                await check_read_back(reader, ids, options.read_back)
    ratios = {
        "tasks_vs_a2a_sdk": ratio(rows, _SDK, _PEER),
        "a2a_vs_a2a_sdk": ratio(rows, _STUB, _PEER),
        "a2a_vs_a2a_sdk_in_memory": ratio(rows, _STUB, _MEMORY),
    }
    return {"tasks": rows, "tasks_steady": steady, "ratios": ratios}
