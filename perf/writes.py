"""Waypost and etcd in turns on the same writes: as fast as they go, and at a steady rate on each edge."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

from perf.broker import running_waypost
from perf.documents import Documents
from perf.edges import open_edges
from perf.etcd import running_etcd
from perf.load import Pace
from perf.options import Options
from perf.rounds import Side, latencies, rates, ratio, take_turns
from scripts.postgres import Postgres

_STEADY_RATE = 1000
_UNBATCHED_RATE = 500


async def measure_writes(options: Options) -> dict[str, Any]:
    async with _sides(options) as sides:
        names = ("Waypost, SDK", "etcd")
        pair = {name: sides[name] for name in names}
        rows, steady = await rates(pair, options), await latencies(pair, _STEADY_RATE, options)
    ratios = {
        "writes_vs_etcd": ratio(rows, *names),
        "write_cpu_vs_etcd": ratio(rows, *names, "server_cpu_us"),
    }
    return {"writes": rows, "writes_steady": steady, "ratios": ratios}


async def measure_latency(options: Options) -> dict[str, Any]:
    offered = {
        "Waypost, SDK": _STEADY_RATE,
        "etcd": _STEADY_RATE,
        "Waypost, gRPC stub": _UNBATCHED_RATE,
        "Waypost, REST": _UNBATCHED_RATE,
    }
    async with _sides(options) as sides:
        cases = {
            name: (sides[name], Pace(options.seconds * 1.25, rate=rate)) for name, rate in offered.items()
        }
        rows = await take_turns(cases, options)
    return {
        "latency": rows,
        "ratios": {"write_p99_vs_etcd": ratio(rows, "Waypost, SDK", "etcd", "p99_ms")},
        "figures": {"steady_write_p99_ms": rows["Waypost, SDK"]["p99_ms"]},
    }


@contextlib.asynccontextmanager
async def _sides(options: Options) -> AsyncIterator[dict[str, Side]]:
    with Postgres() as postgres:
        async with running_waypost(postgres) as waypost, open_edges(waypost) as edges, running_etcd() as etcd:
            ours = await waypost.create_documents(options.contexts)
            theirs = await Documents.create(etcd.create, options.contexts)
            yield {
                "Waypost, SDK": Side.of(waypost.pids, ours.writer(edges["session"])),
                "Waypost, gRPC stub": Side.of(waypost.pids, ours.writer(edges["grpc"])),
                "Waypost, REST": Side.of(waypost.pids, ours.writer(edges["rest"])),
                "etcd": Side.of(etcd.pids, theirs.writer(etcd.replace)),
            }
            await waypost.check_documents(ours, options.read_back)
            theirs.check("etcd", await etcd.stored_versions())
