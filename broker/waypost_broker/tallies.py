"""Metrics that every call adds to. The library's own take a lock, which one event loop does not need."""

import itertools
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence

from prometheus_client.metrics_core import CounterMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector, CollectorRegistry
from prometheus_client.utils import floatToGoString


class Tally(Collector):
    def __init__(self, name: str, about: str, labels: Sequence[str], registry: CollectorRegistry) -> None:
        self._name, self._about, self._labelnames = name, about, labels
        self.counts: defaultdict[tuple[str, ...], int] = defaultdict(int)
        """By the values of its labels."""
        registry.register(self)

    def collect(self) -> Iterator[Metric]:
        family = CounterMetricFamily(self._name, self._about, labels=self._labelnames)
        for values, count in list(self.counts.items()):
            family.add_metric(values, count)
        yield family


class Spread(Collector):
    """A histogram with one label."""

    def __init__(
        self, name: str, about: str, label: str, buckets: Sequence[float], registry: CollectorRegistry
    ) -> None:
        self._name, self._about, self._labelnames = name, about, [label]
        self._bounds = [*buckets, float("inf")]
        self._counts: defaultdict[str, list[int]] = defaultdict(lambda: [0] * len(self._bounds))
        self._sums: defaultdict[str, float] = defaultdict(float)
        registry.register(self)

    def observe(self, value: str, amount: float) -> None:
        self._counts[value][bisect_left(self._bounds, amount)] += 1
        self._sums[value] += amount

    def collect(self) -> Iterator[Metric]:
        family = HistogramMetricFamily(self._name, self._about, labels=self._labelnames)
        bounds = [floatToGoString(bound) for bound in self._bounds]  # type: ignore[no-untyped-call]
        for value, counts in list(self._counts.items()):
            buckets = list(zip(bounds, itertools.accumulate(counts), strict=True))
            family.add_metric([value], buckets, self._sums[value])
        yield family
