"""A git URL, by uv, on Python 3.11, with every extra and the oldest libraries that are allowed."""

import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tests.install.checks import check_demo_and_editor, check_every_module_imports
from tests.install.places import ROOT, new_place

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
LIBRARIES = [
    line for lines in (PROJECT["dependencies"], *PROJECT["optional-dependencies"].values()) for line in lines
]


@pytest.fixture(scope="module")
def place(repository):
    with new_place("3.11") as place:
        # uv takes as direct only the requirements that it is given.
        place.uv_install("--resolution", "lowest-direct", f"git+{repository.as_uri()}", *LIBRARIES)
        yield place


def test_each_lower_bound_is_what_was_installed(place):
    bounds = {
        canonicalize_name(library.name): Version(bound.version)
        for library in map(Requirement, LIBRARIES)
        for bound in library.specifier
        if bound.operator == ">="
    }
    installed = place.installed()
    assert len(bounds) == len(LIBRARIES)
    assert {name: Version(installed[name]) for name in bounds} == bounds


async def test_the_demo_and_the_editor_work(place):
    await check_demo_and_editor(place)


def test_every_module_imports(place):
    check_every_module_imports(place)
