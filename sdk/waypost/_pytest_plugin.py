"""Fixtures for the tests of projects that use Waypost. pytest loads this in every run, so it stays light."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from waypost.testing import Broker


@pytest.fixture
def waypost_broker(tmp_path_factory: pytest.TempPathFactory) -> Iterator["Broker"]:
    """A new, empty broker on free ports, with authentication on."""
    from waypost.testing import Broker

    with Broker(tmp_path_factory.mktemp("waypost")) as broker:
        yield broker
