"""A newcomer's whole path with authentication on: the page's own commands, and the ways that it breaks."""

import contextlib
import re

import pytest

from tests.walk.servers import bank, risk_checker, serving
from tests.walk.terminal import PAGE, ROOT, Terminal, blocks

START = """waypost runs start refund '{"customer": "%s", "order_id": "%s"}' --wait"""


@pytest.fixture
def terminal(tmp_path):
    (folder := tmp_path / "我的 agents").mkdir()
    with contextlib.closing(Terminal(folder)) as terminal, serving(risk_checker) as a2a, serving(bank) as mcp:
        terminal.stand_ins |= {"http://localhost:9999": a2a, "http://localhost:8000": mcp}
        yield terminal


@pytest.mark.timeout(300)
def test_from_an_empty_folder_to_a_run_that_ends_on_postgresql(terminal, postgres):
    first = terminal.follow("A first agent")
    assert "Hello, Ada!" in first
    # `init` printed the very steps that the page gives.
    assert all(f"  {line}\n" in first for line in blocks("A first agent")[0][1].splitlines()[1:])
    readme = (ROOT / "README.md").read_text()
    assert blocks("A first agent")[0][1] in readme
    (terminal.folder / "whole.py").write_text(re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1])
    terminal.stop("python agent.py")
    terminal.enter("python whole.py &")
    assert '"letter": "Hello, Ada!"' in terminal.follow("An agent that calls another")
    assert "bank offers" in terminal.follow("Servers that you already have")
    flow = terminal.follow("A flow with an approval")
    assert "low risk: A-17" in flow and "approved by user:dana" in flow and "RF-A-17-300" in flow

    break_the_greeter(terminal)
    use_the_wrong_key(terminal)
    break_the_flow(terminal)
    stop_an_agent(terminal)

    terminal.stand_ins["postgresql://localhost/waypost"] = postgres.new_database()
    refusal = terminal.enter("waypost approvals approve APPROVAL_ID", status=1)
    assert "another person must decide it. Add one with `waypost users add" in refusal
    assert terminal.stop("waypost serve") == 0
    terminal.follow("Moving to PostgreSQL")
    _, approve, wait = blocks("A flow with an approval")[-1][1].splitlines()
    terminal.enter(approve)
    assert "RF-D-4-300" in terminal.enter(wait)
    assert "Hello, Bo!" in terminal.enter("""waypost tasks submit inspector '{"customer": "Bo"}' --wait""")

    shown = {line for text in re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL) for line in text.splitlines()}
    assert shown <= terminal.typed


def test_the_first_steps_work_when_they_are_pasted_at_once(terminal):
    printed = ""
    for line in blocks("A first agent")[0][1].splitlines():
        if line.endswith(" &"):
            terminal.start(line.removesuffix(" &"))
        else:
            printed = terminal.enter(line)
    assert "Hello, Ada!" in printed


def break_the_greeter(terminal):
    """An output of the wrong shape and an exception, each two calls below the run."""
    good = (terminal.folder / "agent.py").read_text()
    faults = "    if task.input['user_name'] == 'shape':\n        return {'greeting': 7}\n"
    (terminal.folder / "faulty.py").write_text(
        good.replace("    await task.progress", faults + "    1 / 0\n#")
    )
    terminal.stop("python whole.py")
    terminal.enter("python faulty.py &")

    failed = terminal.enter(START % ("shape", "B-2"), status=1)
    assert re.search(r"Under it, greeter failed in .*greeting must be of type string", failed)
    terminal.stand_ins["TASK_ID"] = re.search(r"inspect  failed  inspector  (\w+)", failed)[1]
    explained = terminal.follow("When something goes wrong")
    assert len(re.findall(r"under it  greeter failed", explained)) == 2
    assert "0 problems" in explained

    crashed = terminal.enter(
        """waypost tasks submit greeter '{"user_name": "A"}' --max-attempts 1 --wait""", 1
    )
    assert "AGENT_FAILED: ZeroDivisionError" in crashed
    terminal.stop("python faulty.py")
    terminal.enter("python agent.py &")


def use_the_wrong_key(terminal):
    source = (terminal.folder / "inspector.py").read_text()
    (terminal.folder / "mixed_up.py").write_text(source.replace("inspector.key", "greeter.key"))
    assert "belongs to greeter, not inspector" in terminal.enter("python mixed_up.py", status=1)


def break_the_flow(terminal):
    """A misspelt path, and then a misspelt grant."""
    source = (terminal.folder / "refund.yaml").read_text().replace("flow_id: refund", "flow_id: sloppy")
    (terminal.folder / "sloppy.yaml").write_text(source.replace("$.input.order_id, ", "$.input.order, "))
    terminal.enter("waypost flows publish sloppy.yaml")
    assert "Did you mean tool:bank__refund?" in terminal.enter("waypost grants add sloppy tool:bank__refnd")
    start = """waypost runs start sloppy '{"customer": "Ada", "order_id": "C-3"%s}' --wait"""
    assert "The mapping found nothing at $.input.order." in terminal.enter(start % "", status=1)
    assert "To mend a mapping, publish and start anew." in terminal.enter("waypost runs explain RUN_ID")
    assert "lacks the grant" in terminal.enter(start % ', "order": "C-3"', status=1)
    assert "to do     waypost grants add sloppy tool:bank__refund\n" in terminal.enter(
        "waypost runs explain RUN_ID"
    )


def stop_an_agent(terminal):
    """The run then goes on by itself, and is left at its approval."""
    terminal.stop("python agent.py")
    waiting = terminal.start(START % ("Ada", "D-4"))
    terminal.wait_for(waiting, "greeter has no worker connected")
    terminal.enter("python agent.py &")
    terminal.wait_for(waiting, "needs a person")
