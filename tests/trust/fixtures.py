"""Fixtures for the tests of contexts, trust and the store."""

from types import SimpleNamespace

import pytest

from tests.conftest import running_broker
from tests.trust.wire import Wire, unique
from waypost import generate_key

NO_RATE_LIMIT = {"limits": {"context_calls_per_second": 1_000_000}}
ANYTHING = b'{"type": "anything_v1", "json_schema": {}}'


def enrol(wire, key=None, **registration):
    name, key = unique("agent"), key or generate_key()
    wire.call("RegisterAgent", agent_type=name, public_key=key.public_key.pem, **registration)
    return SimpleNamespace(name=name, key=key)


def create(wire, credential=None, data=b"{}", **fields):
    """The id of a new context, which takes any JSON unless `schema_id` is given."""
    if "schema_id" not in fields:
        fields["schema_id"] = wire.call("RegisterSchema", document=ANYTHING).schema_id
    return wire.call("CreateContext", credential, data=data, **fields).context_id


@pytest.fixture(scope="module")
def wire(broker):
    with Wire(broker) as opened:
        yield opened


@pytest.fixture
def agent(wire):
    return enrol(wire)


@pytest.fixture(scope="module")
def two_nodes(postgres):
    options = {"config": NO_RATE_LIMIT, "database_url": postgres.new_database()}
    with (
        running_broker(**options) as first,
        running_broker(**options) as second,
        Wire(first) as one,
        Wire(second) as other,
    ):
        yield one, other
