"""All that uses the OpenTelemetry SDK: reading a caller's headers, sampling, and sending finished spans."""

import asyncio
import logging
import threading
from collections.abc import Iterable, Mapping

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import SERVICE_NAME, SERVICE_VERSION, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import DEFAULT_ON, Decision, TraceIdRatioBased
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from waypost._version import __version__
from waypost_broker.config import Tracing
from waypost_broker.trace_context import Place

_MAX_STATE_LENGTH = 512
_KNOWN_FLAGS = 0b11
_W3C = TraceContextTextMapPropagator()


def place_in(headers: Iterable[tuple[str, object]]) -> Place | None:
    """None unless there is exactly one `traceparent`, and it is well formed."""
    carrier: dict[str, list[str]] = {"traceparent": [], "tracestate": []}
    for name, value in headers:
        if name in carrier and isinstance(value, str) and value and value.replace("\t", " ").isprintable():
            carrier[name].append(value)
    if len(carrier["traceparent"]) != 1:
        return None
    found = trace.get_current_span(_W3C.extract(carrier)).get_span_context()
    if not found.is_valid:
        return None
    state = found.trace_state.to_header() if found.trace_state else ""
    # Whole entries go, from the oldest, as the specification asks.
    while len(state) > _MAX_STATE_LENGTH:
        state = state.rpartition(",")[0]
    return Place(f"{found.trace_id:032x}", f"{found.span_id:016x}", found.trace_flags & _KNOWN_FLAGS, state)


class _ChosenIds(IdGenerator):
    place: Place

    def generate_span_id(self) -> int:
        return int(self.place.span_id, 16)

    def generate_trace_id(self) -> int:
        return int(self.place.trace_id, 16)


class Exporter:
    def __init__(self, settings: Tracing) -> None:
        # It would quote each malformed header, and so let callers fill the log.
        logging.getLogger("opentelemetry.trace").setLevel(logging.ERROR)
        self._ids = _ChosenIds()
        self._sampler = TraceIdRatioBased(settings.sample_ratio)
        resource = Resource.create({SERVICE_NAME: settings.service_name, SERVICE_VERSION: __version__})
        self._provider = TracerProvider(DEFAULT_ON, resource, shutdown_on_exit=False, id_generator=self._ids)
        url = f"{settings.otlp_endpoint.rstrip('/')}/v1/traces"
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(url)))
        self._tracer = self._provider.get_tracer("waypost", __version__)

    def samples(self, trace_id: str) -> bool:
        """For a trace that starts here."""
        return self._sampler.should_sample(None, int(trace_id, 16), "").decision is Decision.RECORD_AND_SAMPLE

    def export(
        self,
        name: str,
        kind: trace.SpanKind,
        place: Place,
        parent_id: str,
        microseconds: tuple[int, int],
        facts: Mapping[str, str | int],
        is_failure: bool,
    ) -> None:
        """Queues a span that has ended. If the queue is full, the oldest is dropped."""
        context = Context()
        if parent_id:
            state = trace.TraceState.from_header([place.state])
            flags = trace.TraceFlags(place.flags)
            parent = trace.SpanContext(int(place.trace_id, 16), int(parent_id, 16), True, flags, state)
            context = trace.set_span_in_context(trace.NonRecordingSpan(parent), context)
        self._ids.place = place
        attributes = {name: value for name, value in facts.items() if value}
        span = self._tracer.start_span(name, context, kind, attributes, start_time=1000 * microseconds[0])
        if is_failure:
            span.set_status(trace.StatusCode.ERROR)
        # Another node's clock may have given the start.
        span.end(1000 * max(microseconds))

    async def close(self, seconds: float) -> None:
        """A receiver that is down must not hold up the exit."""
        sending = threading.Thread(target=self._provider.shutdown, daemon=True)
        sending.start()
        await asyncio.to_thread(sending.join, seconds)
