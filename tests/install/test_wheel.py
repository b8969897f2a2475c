"""The wheel, by pip, on Python 3.13, for a user who is not root and has no locale."""

import json

import pytest

from tests.install.checks import check_demo_and_editor, follow_the_advice, serve_command
from tests.install.places import WHEEL, new_place


@pytest.fixture(scope="module")
def place():
    with new_place("3.13", pip=True, unprivileged=True, language="C") as place:
        assert place.run("id", "-u").strip() != "0"
        place.pip_install(place.copy_in(WHEEL))
        yield place


async def test_the_demo_and_the_editor_work(place):
    await check_demo_and_editor(place)


def test_the_pip_command_for_a_missing_extra_lets_the_broker_start(place):
    assert follow_the_advice(place, "tracing")[:3] == [str(place.python), "-m", "pip"]
    with place.start(*serve_command(place, "tracing")) as broker:
        try:
            ready = next(line for line in broker.stdout if "grpc" in json.loads(line))
        finally:
            broker.terminate()
        rest = broker.stdout.read()
    assert broker.returncode == 0, ready + rest
    assert (place.home / "数 据/waypost.db").is_file()
