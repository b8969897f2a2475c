import pytest

from waypost.testing import Broker


@pytest.fixture(scope="package")
def shared_broker():
    with Broker() as broker:
        yield broker
