"""The maintainers' pages name only files that exist, and every package in the order of its layer."""

import configparser
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BROKER = ROOT / "broker/waypost_broker"


@pytest.mark.parametrize("page", ["docs/architecture.md", "CONTRIBUTING.md"])
def test_the_files_that_a_page_names_exist(page):
    paths = re.findall(r"`([\w/]+\.(?:py|sql|md))`", (ROOT / page).read_text())
    assert paths
    assert [path for path in paths if not ((BROKER / path).exists() or (ROOT / path).exists())] == []


def test_the_table_of_layers_lists_every_package_in_the_order_of_the_contract():
    contracts = configparser.ConfigParser()
    contracts.read(ROOT / ".importlinter")
    layers = contracts["importlinter:contract:broker"]["layers"].splitlines()
    depths = {name: depth for depth, layer in enumerate(layers) for name in layer.split(" | ")}
    section = (ROOT / "docs/architecture.md").read_text().partition("## Layers")[2].partition("\n## ")[0]
    listed = re.findall(r"`(\w+)/`", section)
    assert set(listed) == {file.parent.name for file in BROKER.glob("*/__init__.py")}
    assert listed == sorted(listed, key=depths.get)
