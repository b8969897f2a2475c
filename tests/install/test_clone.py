"""The README's first command, in a new clone."""

import re

from tests.install.places import new_place


def test_make_demo_sets_itself_up_and_passes(repository):
    with new_place("3.13") as place:
        place.run("git", "clone", "--quiet", repository, "我的 克隆")
        printed = place.run("make", "-C", "我的 克隆", "demo")
    assert re.search(r"^(\d+) of \1 scenarios came out right", printed, re.M), printed
