import asyncio
import json
import signal
import socket
import subprocess

import httpx
import pytest

import waypost
from tests.cli.support import COMMAND, NO_SETTINGS, Shell
from waypost.testing import Broker

SCHEMA = """
type: note_v1
fields:
  - {name: text, type: string, required: true}
  - {name: amount, type: number}
"""


@pytest.fixture(scope="module")
def broker():
    with Broker(config={"limits": {"context_calls_per_second": 1000}}) as broker:
        yield broker


@pytest.fixture(scope="module")
def cli(broker):
    shell = Shell(broker)
    assert "created" in shell("schemas", "register", "-", stdin=SCHEMA)
    return shell


@pytest.fixture(scope="module")
def admin(broker):
    with broker.blocking_client() as client:
        yield client


@pytest.fixture
def asker(broker):
    """An agent that asks one question about a task with a message, and otherwise answers at once."""
    agent = broker.agent("asker")

    @agent.handler
    async def ask(task):
        if len(task.messages) == 1:
            raise waypost.InputRequired("Which [b]colour?")
        return {"big": 2**70}

    return agent


def test_a_context_lives_and_goes(cli, broker):
    data = '{"text":"[red]王\\u001b[2J\u009b","amount":123456789012345678901234567890.10}'
    context_id = cli.json("contexts", "create", "note_v1", data, "--reader", "*")["context_id"]

    headers = {"Authorization": f"Bearer {broker.admin_token}"}
    over_rest = httpx.get(f"{broker.url}/v1/contexts/{context_id}", headers=headers, trust_env=False)
    assert cli("contexts", "get", context_id, "--json") == over_rest.text + "\n"
    assert data in over_rest.text

    with cli.start("contexts", "watch", context_id, "--after", 1, "--json") as watch:
        cli("contexts", "patch", context_id, "-", "--version", 1, stdin='{"amount":\n2.0}')
        assert json.loads(watch.stdout.readline())["version"] == 2
        watch.send_signal(signal.SIGINT)
        assert (watch.wait(), watch.stderr.read().strip()) == (130, "")

    stale = cli.json("contexts", "replace", context_id, '{"text":""}', "--version", 1, status=1)
    assert stale["error"]["details"]["current_version"] == 2
    history = cli("contexts", "versions", context_id)
    assert history.count("[red]王\\u001b[2J\\u009b") == 2
    assert context_id in cli("contexts", "list", "--schema-id", "note_v1")
    assert cli("contexts", "delete", context_id) == f"Deleted {context_id}.\n"
    assert cli.json("audit", "verify")["intact"]


def test_violations_are_listed(cli):
    refusal = cli("contexts", "create", "note_v1", '{"amount": "2"}', status=1)
    assert refusal.startswith("SCHEMA_VIOLATION: ")
    assert "\n  amount: " in refusal
    verdict = cli.json("schemas", "validate", "note_v1", "{}", status=1)
    assert [violation["field"] for violation in verdict["violations"]] == ["text"]


def test_schemas_are_compared_and_listed_up_to_a_limit(cli, admin):
    admin.register_schema(SCHEMA.replace("v1", "v2") + "  - {name: due, type: string, required: true}")
    assert "note_v2 reader):  not compatible\n  due:" in cli("schemas", "compare", "note_v1", "note_v2")
    page = cli.json("schemas", "list", "--limit", 1)
    assert (len(page["schemas"]), "next_page_token" in page) == (1, True)
    assert '"required": [' in cli("schemas", "get", "note_v1")


def test_a_key_is_made_registered_rotated_and_revoked(cli, admin, tmp_path):
    old, public, new = tmp_path / "old.key", tmp_path / "old.pub", tmp_path / "new.key"
    public.write_text(cli("keys", "generate", old))
    assert "File exists" in cli("keys", "generate", old, status=1)
    cli("agents", "register", "scribe", "--public-key", public, "--supported-schema", "note_v1")
    assert "inactive" in cli("agents", "list")

    key = next(key for key in iter(waypost.generate_key, None) if key.key_id.startswith("-h"))
    key.save(new)
    cli("keys", "rotate", "scribe", new, "--key-file", old)
    credentials = cli.json("credentials", "list", "--principal", "scribe")["credentials"]
    assert [each["credential_id"] for each in credentials if "expires_at" not in each] == [key.key_id]
    cli("credentials", "revoke", key.key_id)
    assert cli("whoami", "--key-file", new, status=1).startswith("CREDENTIAL_REVOKED")


def test_a_token_is_printed_alone(cli):
    token = cli("tokens", "create", "admin", "user:grace").strip()
    assert cli.json("whoami", "--token", token)["principal"] == "user:grace"


async def test_a_task_is_followed_through_a_question(cli, asker):
    def converse():
        with cli.start("tasks", "submit", "asker", "--message", "Paint it", "--watch") as watch:
            question = next(line for line in watch.stdout if "input-required" in line)
            assert "Which [b]colour?" in question
            task_id = question.split()[1]
            cli("tasks", "resume", task_id, "Blue")
            assert watch.stdout.readlines()[-1].endswith(f'completed  {{"big": {2**70}}}\n')
            assert watch.wait() == 0
        assert "Blue" in cli("tasks", "get", task_id)

    async with asker:
        await asyncio.to_thread(converse)


async def test_execute_prints_the_output(cli, broker, asker):
    async with asker, broker.client() as client:
        context = await client.create_context("note_v1", {"text": ""})
        assert await asyncio.to_thread(cli.json, "tasks", "execute", "asker", context.context_id) == {
            "big": 2**70
        }


def test_a_watch_by_agent_resumes_after_a_restart_and_a_canceled_task_fails(cli, broker, admin):
    admin.register_agent("absent")
    task_id = admin.submit_task("absent", {}).task_id
    with cli.start("tasks", "watch", "--agent-type", "absent", "--from-start", "--json") as watch:
        try:
            events = (place["event"] for place in map(json.loads, watch.stdout) if "event" in place)
            assert next(events)["state"] == "submitted"
            broker.restart()
            cli("tasks", "cancel", task_id)
            assert next(events)["state"] == "canceled"
        finally:
            watch.kill()
    assert task_id in cli("tasks", "list", "--state", "canceled")
    assert "canceled" in cli("tasks", "watch", task_id, status=1)


def test_a_missing_broker_credential_or_file_is_explained(cli, tmp_path):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{not_listening.getsockname()[1]}"
        assert f"No broker answers at {address}" in cli("whoami", "--address", address, status=1)
    assert "Give --token" in cli("whoami", "--data-dir", tmp_path, status=1)
    assert "No such file" in cli("schemas", "register", tmp_path / "none.yaml", status=1)


def test_serve_explains_a_failed_start_in_one_line(broker, tmp_path):
    command = [*COMMAND, "serve", "--data-dir", tmp_path, "--grpc-port", "0", "--port", str(broker.port)]
    failed = subprocess.run(command, env=NO_SETTINGS, capture_output=True, text=True)
    assert (failed.returncode, "Traceback" in failed.stderr) == (1, False)
    assert str(broker.port) in failed.stderr.splitlines()[-1]
