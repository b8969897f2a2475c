"""What the commands say of work that does not simply complete."""

import asyncio
import os
import pty
import re
import subprocess

import waypost
from tests.cli.support import COMMAND, NO_SETTINGS, QuickShell


def task_id_in(printed):
    return re.search(r"task_id +(\w+)", printed)[1]


def approver(cli):
    cli("users", "add", "dana", "--role", "approver", "--no-password")
    return cli("tokens", "create", "user", "dana").strip()


def test_a_task_that_is_held_or_has_no_worker(shared_broker, tmp_path):
    cli = QuickShell(shared_broker)
    cli("agents", "enrol", "sleeper", key := tmp_path / "sleeper.key")
    first_key = key.read_bytes()
    assert "other credentials" not in cli("agents", "enrol", "sleeper", key)
    assert "other credentials are not ended" in cli("agents", "enrol", "sleeper", tmp_path / "second.key")
    assert key.read_bytes() == first_key
    assert cli.json("whoami", "--key-file", key)["principal"] == "sleeper"

    queued = task_id_in(cli("tasks", "submit", "sleeper", "{}"))
    assert "held by   sleeper has no worker connected." in cli("tasks", "explain", queued)
    held = task_id_in(cli("tasks", "submit", "sleeper", "{}", "--approval", "--wait", status=3))
    assert "waypost approvals approve|reject apr_" in cli("tasks", "explain", held)
    cli("tasks", "cancel", queued)
    assert "canceled" in cli("tasks", "get", queued, "--wait", status=1)
    cli("approvals", "reject", re.search(r"apr_\w+", cli("approvals", "list"))[0], "--token", approver(cli))
    assert "APPROVAL_REJECTED: user:dana rejected it." in cli("tasks", "list", "--state", "rejected")


async def test_a_task_that_asks(shared_broker):
    cli, agent = QuickShell(shared_broker), shared_broker.agent("asker")

    @agent.handler
    async def ask(task):
        raise waypost.InputRequired("Which colour?")

    async with agent:
        task_id = task_id_in(
            await asyncio.to_thread(cli, "tasks", "submit", "asker", "{}", "--wait", status=3)
        )
    explained = cli("tasks", "explain", task_id)
    assert "question  Which colour?" in explained and f"waypost tasks resume {task_id} ANSWER" in explained


def test_serve_tells_a_person_at_a_terminal_where_to_go(tmp_path):
    screen, terminal = pty.openpty()
    command = [*COMMAND, "serve", "--port", "0", "--grpc-port", "0"]
    with (
        subprocess.Popen(command, cwd=tmp_path, env=NO_SETTINGS, stdout=terminal, stderr=terminal) as broker,
        os.fdopen(screen) as lines,
    ):
        os.close(terminal)
        try:
            greeting = next(line for line in lines if not line.startswith("{"))
        finally:
            broker.kill()
    assert greeting.endswith("/studio/, with the token in waypost-data/admin.token.\n")
