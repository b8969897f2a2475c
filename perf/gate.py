"""The gate's time for one unbatched signed write, from the broker's own histogram, beside a bare verify."""

import asyncio
import json
import statistics
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass

import grpc
import httpx
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from prometheus_client.parser import text_string_to_metric_families

from perf.broker import Waypost
from perf.workload import SCHEMA_NAME, document
from waypost.signing import sign_call, sign_http
from waypost.v1.contexts_pb2 import ReplaceContextRequest

_REPLACE = "/waypost.v1.ContextService/ReplaceContext"
_STRETCHES = 10

Write = Callable[[str, int], Awaitable[object]]


@dataclass(frozen=True)
class GateTime:
    p50_us: float
    p99_us: float
    verify_us: float

    @property
    def ratio(self) -> float:
        return self.p50_us / self.verify_us


async def measure_gate(target: Waypost, requests: int) -> dict[str, GateTime]:
    """Each request has a signature of its own, and a context of its own for the rate limit's sake."""
    client, key, broker = target.client, target.key, target.broker
    created = [
        await client.create_context(SCHEMA_NAME, document(0, 0), domain="gate") for _ in range(requests)
    ]
    data = json.dumps(document(0, 1), ensure_ascii=False, separators=(",", ":")).encode()
    async with (
        grpc.aio.insecure_channel(broker.address) as channel,
        httpx.AsyncClient(trust_env=False) as http,
    ):
        replace: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(_REPLACE)

        async def unary(context_id: str, version: int) -> object:
            body = ReplaceContextRequest(
                context_id=context_id, version=version, data=data, idempotency_key=f"{context_id}/{version}"
            ).SerializeToString()
            return await replace(body, metadata=tuple(sign_call(key, _REPLACE, body)))

        async def session(context_id: str, version: int) -> object:
            return await client.replace_context(context_id, document(0, 1), version=version)

        async def rest(context_id: str, version: int) -> object:
            url = f"{broker.url}/v1/contexts/{context_id}"
            headers = {"X-Context-Version": str(version), "Idempotency-Key": f"{context_id}/{version}"}
            headers |= sign_http(key, "PUT", url, headers, data)
            return (await http.put(url, headers=headers, content=data)).raise_for_status()

        # With one in flight the broker sleeps between requests, and wakes with cold CPU caches.
        cases: list[tuple[str, Write, int]] = [
            ("grpc", unary, 64),
            ("grpc", unary, 1),
            ("session", session, 1),
            ("rest", rest, 1),
        ]
        times = {}
        for version, (edge, write, in_flight) in enumerate(cases, 1):
            before, verifies = await _buckets(http, broker.url, edge), []
            # In stretches, so that both sides of the ratio see the machine in the same mood.
            for stretch in range(_STRETCHES):
                verifies += _bare_verifies(data, 200)
                ids = iter(context.context_id for context in created[stretch::_STRETCHES])
                await asyncio.gather(*(_write_all(write, ids, version) for _ in range(in_flight)))
            after = await _buckets(http, broker.url, edge)
            counts = {bound: count - before.get(bound, 0) for bound, count in after.items()}
            if counts[float("inf")] != requests:
                raise RuntimeError(f"the histogram counted {counts[float('inf')]} of {requests} requests")
            times[f"{edge}, {in_flight} in flight"] = GateTime(
                _quantile(counts, 0.5) * 1e6, _quantile(counts, 0.99) * 1e6, statistics.median(verifies) * 1e6
            )
        return times


async def _write_all(write: Write, context_ids: Iterator[str], version: int) -> None:
    for context_id in context_ids:
        await write(context_id, version)


def _bare_verifies(message: bytes, count: int) -> list[float]:
    key, algorithm = ec.generate_private_key(ec.SECP256R1()), ec.ECDSA(hashes.SHA256())
    signature, public_key, seconds = key.sign(message, algorithm), key.public_key(), []
    for _ in range(count):
        started = time.perf_counter()
        public_key.verify(signature, message, algorithm)
        seconds.append(time.perf_counter() - started)
    return seconds


async def _buckets(http: httpx.AsyncClient, url: str, edge: str) -> dict[float, float]:
    return {
        float(sample.labels["le"]): sample.value
        for family in text_string_to_metric_families((await http.get(f"{url}/metrics")).text)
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
