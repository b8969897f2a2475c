import asyncio

import pytest

from tests.audit.support import refund
from tests.flows.conftest import team  # noqa: F401
from tests.store.conftest import open_store, store  # noqa: F401
from tests.tools.conftest import desk, upstream  # noqa: F401


@pytest.fixture(scope="session")
def case(broker):
    return asyncio.run(refund(broker))
