"""The small version of `python -m perf.artifacts`."""

import sys

import pytest

from perf.artifacts import measure
from tests.artifacts.support import MIB


@pytest.mark.skipif(sys.platform != "linux", reason="It reads peak memory from /proc.")
@pytest.mark.parametrize(("store", "client", "size"), [("disk", "SDK", 96 * MIB), ("s3", "REST", 192 * MIB)])
def test_memory_does_not_grow_with_an_artifact(request, store, client, size):
    [trip] = measure(size, request.getfixturevalue("s3") if store == "s3" else None, [client])
    assert trip.broker_peak - trip.broker_idle < size * 3 / 4
    assert trip.client_peak < 160 * MIB
