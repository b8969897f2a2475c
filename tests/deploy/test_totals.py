"""How `--workers` combines each gauge."""

from prometheus_client import Metric

from waypost_broker import metrics
from waypost_broker.workers.totals import combined

SHARES = {"waypost_queued_calls", "waypost_sessions", "waypost_watchers"}
OF_THE_WHOLE = {
    "waypost_kafka_export_lag_records",
    "waypost_kafka_submission_lag_records",
    "waypost_task_backlog",
    "waypost_tool_circuit_open",
}


def total(name, *values):
    readings = [Metric(name, "", "gauge") for _ in values]
    for family, value in zip(readings, values, strict=True):
        family.add_sample(name, {}, value)
    [family] = combined([reading] for reading in readings)
    return family.samples[0].value


def test_every_gauge_is_either_a_share_or_a_figure_of_the_whole():
    """A new gauge fails here until someone has decided which it is."""
    own = [f.name for f in metrics.REGISTRY.collect() if f.type == "gauge" and f.name.startswith("waypost_")]
    expected = dict.fromkeys(SHARES, 10) | dict.fromkeys(OF_THE_WHOLE, 5)
    assert {name: total(name, 3, 5, 2) for name in own} == expected
    assert total("process_start_time_seconds", 3, 2, 5) == 2
    assert total("process_resident_memory_bytes", 3, 2, 5) == 10
