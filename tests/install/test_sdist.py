"""The sdist, by uv, on Python 3.12, on a machine without Node."""

import shutil

import pytest

from tests.install.checks import (
    NEEDS_EXTRA,
    check_demo_and_editor,
    check_every_module_imports,
    follow_the_advice,
)
from tests.install.places import SDIST, SDK_WHEEL, new_place


@pytest.fixture(scope="module")
def place():
    with new_place("3.12") as place:
        (only_a_shell := place.home / "bin").mkdir()
        (only_a_shell / "sh").symlink_to(shutil.which("sh"))
        place.uv_install(place.copy_in(SDIST), PATH=str(only_a_shell))
        yield place


async def test_the_demo_and_the_editor_work(place):
    await check_demo_and_editor(place)


def test_each_missing_extra_stops_the_start_with_a_command_that_supplies_it(place):
    for extra in NEEDS_EXTRA:
        assert follow_the_advice(place, extra)[:3] == ["uv", "pip", "install"]
    check_every_module_imports(place)


def test_the_sdk_of_the_same_version_beside_it_does_no_harm(place):
    place.uv_install(SDK_WHEEL, "pytest")
    assert {"waypost", "waypost-sdk"} <= place.installed().keys()
    test = "def test_it(waypost_broker):\n    assert waypost_broker.admin_token\n"
    (place.home / "test_mine.py").write_text(test)
    assert "1 passed" in place.run(place.bin / "pytest", "test_mine.py")
