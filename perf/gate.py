"""The gate's time for one unbatched signed write, from the broker's own histogram, beside a bare verify."""

import statistics
import time
from typing import Any

import httpx
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from prometheus_client.parser import text_string_to_metric_families

from perf.broker import running_waypost
from perf.documents import encode
from perf.edges import open_edges
from perf.load import Operation, closed_loop
from perf.options import Options
from perf.rounds import Row, summary
from perf.workload import document
from scripts.postgres import Postgres

_STRETCHES = 10


async def measure_gate(options: Options) -> dict[str, Any]:
    # With one in flight the broker sleeps between requests, and wakes with cold CPU caches.
    many, few = options.gate_requests, options.gate_requests // 5
    cases = [("grpc", options.in_flight, many), ("grpc", 1, few), ("session", 1, few), ("rest", 1, few)]
    rounds: dict[str, list[Row]] = {f"{edge}, {in_flight} in flight": [] for edge, in_flight, _ in cases}
    with Postgres() as postgres:
        async with (
            running_waypost(postgres) as waypost,
            open_edges(waypost) as edges,
            httpx.AsyncClient(base_url=waypost.broker.url, trust_env=False) as http,
        ):
            documents = await waypost.create_documents(many)
            for _ in range(options.rounds):
                for results, (edge, in_flight, requests) in zip(rounds.values(), cases, strict=True):
                    write = documents.writer(edges[edge])
                    results.append(await _time_gate(http, edge, write, in_flight, requests))
            await waypost.check_documents(documents, options.read_back)
    rows = {name: summary(results) for name, results in rounds.items()}
    loaded, alone, *_ = rows.values()
    ratios = {"gate_vs_verify": loaded["vs_verify"], "idle_gate_vs_verify": alone["vs_verify"]}
    return {"gate": rows, "ratios": ratios, "figures": {"gate_p99_ms": loaded["p99_us"] / 1e3}}


async def _time_gate(
    http: httpx.AsyncClient, edge: str, write: Operation, in_flight: int, requests: int
) -> Row:
    before, verifies = await _buckets(http, edge), []
    # In stretches, so that both sides of the ratio see the machine in the same mood.
    for stretch in range(_STRETCHES):
        verifies += _bare_verifies(encode(document(0, 1)), min(requests, 200))
        await closed_loop(lambda _: write(), range(stretch, requests, _STRETCHES), in_flight)
    counts = {bound: count - before.get(bound, 0) for bound, count in (await _buckets(http, edge)).items()}
    if counts[float("inf")] != requests:
        raise RuntimeError(f"the histogram counted {counts[float('inf')]} of {requests} requests")
    p50, p99, verify = _quantile(counts, 0.5), _quantile(counts, 0.99), statistics.median(verifies)
    return {"p50_us": p50 * 1e6, "p99_us": p99 * 1e6, "verify_us": verify * 1e6, "vs_verify": p50 / verify}


def _bare_verifies(message: bytes, count: int) -> list[float]:
    key, algorithm = ec.generate_private_key(ec.SECP256R1()), ec.ECDSA(hashes.SHA256())
    signature, public_key, seconds = key.sign(message, algorithm), key.public_key(), []
    for _ in range(count):
        started = time.perf_counter()
        public_key.verify(signature, message, algorithm)
        seconds.append(time.perf_counter() - started)
    return seconds


async def _buckets(http: httpx.AsyncClient, edge: str) -> dict[float, float]:
    return {
        float(sample.labels["le"]): sample.value
        for family in text_string_to_metric_families((await http.get("/metrics")).text)
        for sample in family.samples
        if sample.name == "waypost_gate_seconds_bucket" and sample.labels["edge"] == edge
    }


def _quantile(cumulative: dict[float, float], fraction: float) -> float:
    """Interpolated within its bucket, as Prometheus does."""
    rank, lower, below = fraction * cumulative[float("inf")], 0.0, 0.0
    for bound, count in sorted(cumulative.items()):
        if count >= rank:
            return lower + (bound - lower) * (rank - below) / (count - below)
        lower, below = bound, count
    raise AssertionError("the last bucket holds everything")
