import pytest

from tests.access.edges import Edges
from tests.access.world import CONFIG, World
from tests.conftest import running_broker
from tests.trust.wire import Wire


@pytest.fixture(scope="session")
def access_broker(new_database):
    with running_broker(config=CONFIG, database_url=new_database()) as broker:
        yield broker


@pytest.fixture(scope="session")
def world(access_broker, store_kind):
    """The default tenant is the owner on one store, and the outsider on the other."""
    owner, outsider = ("default", "acme") if store_kind == "sqlite" else ("acme", "default")
    return World(access_broker, owner, outsider)


@pytest.fixture
def edges(world):
    with Wire(world.broker) as wire, Edges(wire) as opened:
        yield opened
