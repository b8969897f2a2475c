from functools import partial

import pytest

from tests.access.world import Holder
from tests.forking import ForkedBroker
from tests.fuzz.confinement import aimed_at, confine
from waypost.errors import WaypostError


def test_every_place_becomes_the_mock():
    wild = {
        "card": {"interfaces": [{"url": "a"}]},
        "endpoint": ["b"],
        "document": "notify_url: c",
        "name": "d",
    }
    tame = {"card": {"interfaces": [{"url": "M"}]}, "endpoint": ["M"], "document": "no URL", "name": "d"}
    assert aimed_at("M", wild) == tame


def test_a_confined_broker_reaches_only_the_listed_mock():
    with Holder() as listed, Holder() as unlisted:
        broker = ForkedBroker()
        broker.prepare = partial(confine, [listed.url])
        with broker, broker.blocking_client() as admin:
            for mock, is_stopped in ((listed, False), (unlisted, True)):
                # Neither has a card.
                with pytest.raises(WaypostError):
                    admin.register_agent("remote", card_url=mock.url)
                assert ("Traceback of socket.connect" in broker.log_path.read_text()) == is_stopped
