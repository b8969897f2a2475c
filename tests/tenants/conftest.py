import pytest

from tests.tenants.support import Tenancy


@pytest.fixture
async def tenancy(broker):
    async with Tenancy(broker) as entered:
        yield entered
