"""What the archives hold and declare."""

import ast
import email
import re
import subprocess
import sys
import tarfile
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.install.checks import NEEDS_EXTRA
from tests.install.places import ROOT, SDIST, SDK_SDIST, SDK_WHEEL, WHEEL
from waypost import __version__

BUNDLE = "waypost_broker/edges/studio/bundle/"


@pytest.fixture(scope="module")
def sources(repository):
    return set(subprocess.check_output(["git", "ls-files", "-z"], cwd=repository, text=True).split("\0")[:-1])


def under(folder, paths):
    return {path.removeprefix(folder) for path in paths if path.startswith(folder)}


def in_wheel(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name for name in archive.namelist() if ".dist-info/" not in name}


def in_sdist(sdist):
    with tarfile.open(sdist) as archive:
        return {name.partition("/")[2] for name in archive.getnames()} - {"PKG-INFO"}


def metadata_of(wheel):
    with zipfile.ZipFile(wheel) as archive:
        [name] = (name for name in archive.namelist() if name.endswith(".dist-info/METADATA"))
        return email.message_from_bytes(archive.read(name))


def imported_by(wheel):
    with zipfile.ZipFile(wheel) as archive:
        trees = [ast.parse(archive.read(name)) for name in archive.namelist() if name.endswith(".py")]
    modules = set()
    for node in (node for tree in trees for node in ast.walk(tree)):
        if isinstance(node, ast.Import):
            modules |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and not node.level:
            modules |= {f"{node.module}.{alias.name}" for alias in node.names}
    ours = {"waypost", "waypost_broker", *sys.stdlib_module_names}
    return {module for module in modules if module.partition(".")[0] not in ours}


@pytest.fixture(scope="module")
def distribution_of():
    """Goes by files, because several distributions share `google` and `opentelemetry`."""
    owners = {
        re.sub(r"(/__init__)?\.py$", "", str(file)).replace("/", "."): distribution
        for distribution in metadata.distributions()
        for file in distribution.files
        if file.suffix == ".py"
    }

    def find(module):
        assert module, "an imported library is not installed"
        return canonicalize_name(owners[module].name) if module in owners else find(module.rpartition(".")[0])

    return find


def test_the_wheels_hold_the_packages_and_studio_and_nothing_else(sources):
    sdk = {path for path in under("sdk/", sources) if path.startswith("waypost/")}
    broker = {path for path in under("broker/", sources) if path.startswith("waypost_broker/")}
    assert "waypost/py.typed" in sdk
    assert in_wheel(SDK_WHEEL) == sdk
    bundle = under(BUNDLE, in_wheel(WHEEL))
    assert in_wheel(WHEEL) == sdk | broker | {BUNDLE + path for path in bundle}
    assert {"index.html", "licenses.txt"} < bundle
    assert {Path(path).suffix for path in bundle} == {".html", ".txt", ".svg", ".js", ".css"}


def test_the_sdists_hold_the_sources_and_nothing_else(sources):
    assert {path for path in sources if "/" in path and path[0] != "."} <= in_sdist(SDIST) <= sources
    assert in_sdist(SDK_SDIST) == under("sdk/", sources) | {".gitignore"}


@pytest.mark.parametrize(
    ("wheel", "only_if_the_user_has_it"),
    [(WHEEL, {"pytest"}), (SDK_WHEEL, {"pytest", "opentelemetry-api"})],
    ids=["waypost", "sdk"],
)
def test_what_is_declared_is_what_is_imported(wheel, only_if_the_user_has_it, distribution_of):
    declared = {
        canonicalize_name(Requirement(line).name) for line in metadata_of(wheel).get_all("Requires-Dist")
    }
    assert declared == set(map(distribution_of, imported_by(wheel))) - only_if_the_user_has_it


def test_the_sdk_has_the_same_bounds_alone_as_with_the_broker():
    assert set(metadata_of(SDK_WHEEL).get_all("Requires-Dist")) < set(
        metadata_of(WHEEL).get_all("Requires-Dist")
    )


def test_every_extra_is_tried():
    assert set(metadata_of(WHEEL).get_all("Provides-Extra")) == NEEDS_EXTRA.keys()


def test_the_chart_has_the_version_of_the_code():
    chart = (ROOT / "deploy/helm/waypost/Chart.yaml").read_text("utf-8")
    assert re.findall(r"^(?:version|appVersion): (.*)", chart, re.M) == [__version__] * 2, (
        "Run `make version`."
    )
