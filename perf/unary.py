"""A signed write from a plain stub beside an empty gRPC handler, and on the other edges and store."""

import contextlib
from typing import Any

from perf.broker import running_waypost
from perf.child import running_child
from perf.documents import Documents
from perf.edges import open_edges, open_stub
from perf.options import Options
from perf.rounds import Side, latencies, rates, ratio
from scripts.postgres import Postgres

_STEADY_RATE = 500
_EDGES = {"grpc": "gRPC stub", "rest": "REST", "session": "SDK"}
_OURS, _ECHO = "Waypost, gRPC stub", "Empty handler"


async def measure_unary(options: Options) -> dict[str, Any]:
    async with contextlib.AsyncExitStack() as stack:
        enter, sides, written = stack.enter_async_context, {}, []
        for suffix, postgres in (("", stack.enter_context(Postgres())), (", SQLite", None)):
            waypost = await enter(running_waypost(postgres))
            documents = await waypost.create_documents(options.contexts)
            written.append((waypost, documents))
            for edge, replace in (await enter(open_edges(waypost))).items():
                sides[f"Waypost, {_EDGES[edge]}{suffix}"] = Side.of(waypost.pids, documents.writer(replace))
        echoed = Documents(names := list(documents.versions))
        echo = await enter(running_child("perf.echo_server", context_id=names[0]))
        stub = await enter(open_stub((await echo.ask())["address"], waypost.key))
        pair = {_OURS: sides[_OURS], _ECHO: Side.of({"engine": [echo.pid]}, echoed.writer(stub))}
        rows = await rates(pair | sides, options, 0.625)
        steady = await latencies(pair, _STEADY_RATE, options, 0.5)
        for waypost, documents in written:
            await waypost.check_documents(documents, options.read_back)
        sent = sum(echoed.versions.values()) - len(names)
        if (calls := (await echo.ask())["calls"]) != sent:
            raise RuntimeError(f"the empty handler counted {calls} of {sent} calls")
    ratios = {
        "unary_vs_echo": ratio(rows, _OURS, _ECHO),
        "rest_vs_grpc": ratio(rows, "Waypost, REST", _OURS),
        "sqlite_vs_postgres": ratio(rows, "Waypost, SDK, SQLite", "Waypost, SDK"),
    }
    return {"unary": rows, "unary_steady": steady, "ratios": ratios}
