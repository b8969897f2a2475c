"""No example is left untried, and none is tried against anything but the test's own servers."""

from importlib import import_module
from pathlib import Path

import pytest

from tests.docs.addresses import strangers
from tests.docs.not_run import NOT_RUN, PAGES_RUN_ELSEWHERE
from tests.docs.pages import PAGES, ROOT
from tests.docs.reader import follows


def test_every_block_is_run_or_has_a_reason():
    modules = [import_module(f"tests.docs.{file.stem}") for file in Path(__file__).parent.glob("test_*.py")]
    tests = [test for module in modules for name, test in vars(module).items() if name.startswith("test_")]
    followed = {getattr(test, "page", None) for test in tests} | PAGES_RUN_ELSEWHERE.keys()
    blocks = [block for page in PAGES.values() if page.name not in followed for block in page.blocks]
    assert [block for block in blocks if block not in NOT_RUN] == []


def test_the_pages_that_are_run_elsewhere_are_read_there():
    for page, folder in PAGES_RUN_ELSEWHERE.items():
        assert any(f'"{page}"' in file.read_text() for file in (ROOT / folder).glob("*.py")), page


async def test_a_test_that_leaves_out_a_block_fails(reader):
    @follows("docs/configuration.md")
    async def partial(reader):
        reader.config("nightly_backfill")

    with pytest.raises(AssertionError, match=r"not_run\.py"):
        await partial(reader)


@pytest.mark.parametrize(
    "text",
    [
        "curl localhost:8080/v1/tasks",
        "curl 127.0.0.1:8080/v1/tasks",
        "curl broker/v1/tasks",
        "waypost whoami --address broker:50051",
        "waypost tool-servers register erp https://erp/mcp",
        "waypost storage move postgresql://localhost/waypost",
        "waypost storage move postgresql:///waypost",
        "waypost storage backup /backups/monday",
        "allowed_private_hosts: [hooks.internal]",
        "allowed_private_hosts: [10.0.0.0/8]",
        'waypost.Client("unix:/var/lib/waypost.sock")',
        'waypost.Client("[::1]:41000")',
    ],
)
def test_an_address_that_is_not_the_tests_own_is_found(text):
    """Only the text is looked at."""
    assert strangers(text, ["41000"], "/tmp/own")
    assert not strangers("curl http://ada@127.0.0.1:41000/v1 -o /tmp/own/file", ["41000"], "/tmp/own")
