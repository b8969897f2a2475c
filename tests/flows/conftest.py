import pytest

from tests.flows.support import Team


@pytest.fixture
async def team(broker):
    async with Team(broker) as entered:
        yield entered
