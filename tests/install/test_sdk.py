"""The SDK without the broker."""

import re
import sys

import pytest
from packaging.requirements import Requirement

from tests.conftest import running_broker
from tests.install.places import SDK_SDIST, SDK_WHEEL, new_place

FOUR = {"cryptography", "googleapis-common-protos", "grpcio", "protobuf"}
WHAT_THOSE_NEED = {"cffi", "pycparser", "typing-extensions"}
PROGRAM = """
import asyncio

import waypost

agent = waypost.Agent("greeter", key=waypost.generate_key())


@agent.handler
async def greet(task: waypost.Task) -> dict[str, str]:
    await task.progress("choosing a language")
    return {"greeting": f"你好，{task.input['name']}"}


async def main() -> None:
    async with agent, waypost.Client() as client:
        done = await client.run_task("greeter", {"name": "张三"})
        print(done.output["greeting"])


asyncio.run(main())
"""
WRONG_USE = """
import waypost

waypost.Agent("greeter", concurrency="many")
waypost.BlockingClient().run_task("greeter").outptu
count: int = waypost.BlockingClient().get_task("id").task_id
"""
USERS_TESTS = """
def test_without_a_broker():
    import waypost.testing

def test_with_a_broker(waypost_broker):
    pass
"""


@pytest.fixture(scope="module")
def broker():
    with running_broker() as broker:
        yield broker


@pytest.fixture(scope="module")
def place():
    """With pytest and nothing else beside it."""
    with new_place("3.12") as place:
        place.uv_install(SDK_WHEEL, "pytest")
        yield place


@pytest.mark.parametrize(("source", "python"), [("wheel", "3.11"), ("sdist", "3.12"), ("git", "3.13")])
def test_it_installs_with_four_libraries_and_runs_an_agent(source, python, repository, broker):
    sources = {"wheel": SDK_WHEEL, "sdist": SDK_SDIST, "git": f"git+{repository.as_uri()}#subdirectory=sdk"}
    with new_place(python, language="C") as place:
        place.uv_install(sources[source])
        assert place.installed().keys() - WHAT_THOSE_NEED == {"waypost-sdk", *FOUR}
        ask = "import importlib.metadata as m; print(*m.requires('waypost-sdk'))"
        assert {Requirement(line).name for line in place.run(place.python, "-c", ask).split()} == FOUR

        (place.home / "agent.py").write_text(PROGRAM, "utf-8")
        variables = {"WAYPOST_ADDRESS": broker.address, "WAYPOST_TOKEN": broker.admin_token}
        assert place.run(place.python, "agent.py", **variables) == "你好，张三\n"


def test_mypy_accepts_a_right_program_and_finds_each_wrong_use(place):
    (place.home / "right.py").write_text(PROGRAM, "utf-8")
    (place.home / "wrong.py").write_text(WRONG_USE)
    mypy = [sys.executable, "-m", "mypy", "--strict", "--python-executable", place.python]
    printed = place.run(*mypy, "right.py", "wrong.py", status=1)
    assert re.findall(r"^(\S+): error: .*\[(\S+)\]$", printed, re.M) == [
        ("wrong.py:4", "arg-type"),
        ("wrong.py:5", "attr-defined"),
        ("wrong.py:6", "assignment"),
    ], printed


def test_only_a_test_that_asks_for_a_broker_fails_and_it_says_why(place):
    (place.home / "test_mine.py").write_text(USERS_TESTS)
    printed = place.run(place.bin / "pytest", "test_mine.py", status=1)
    assert "1 passed, 1 error" in printed
    assert re.search(r"^E +RuntimeError: Starting a broker needs the whole of Waypost", printed, re.M), (
        printed
    )
