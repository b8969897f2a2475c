"""`make load`, run as a user runs it."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from perf.swarm.journal import Written
from perf.swarm.options import parse_options
from perf.swarm.outcome import Outcome
from perf.swarm.shapes import users_at
from perf.workload import SCHEMA, SCHEMA_NAME, document
from tests.conftest import running_broker

COMMAND = [sys.executable, "-m", "perf.swarm"]
ROOT = Path(__file__).parents[2]
EDGES = ("grpc", "session", "rest")


@pytest.fixture
def named_broker():
    with running_broker() as broker:
        yield broker


def test_every_kind_contends_in_two_processes_and_refusals_are_no_failures(tmp_path):
    (config := tmp_path / "config.yaml").write_text("limits: {context_calls_per_second: 1000}")
    # The count of calls ends the run, so a slow machine does as much as a fast one.
    options = "--shape contention --hot-contexts 1 --processes 2 --users 14 --rate 20 --max-calls 400"
    more = ["--work", "task,read,write,write,write", "--config", config, "--output", tmp_path]
    ended = subprocess.run([*COMMAND, *options.split(), *more], cwd=ROOT, capture_output=True, text=True)

    assert ended.returncode == 0, ended.stdout + ended.stderr
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["succeeded"].keys() >= {
        *(f"{edge} {call}" for edge in EDGES for call in ("read", "await task", "open watch", "watch task")),
        *(f"a2a send on {binding}" for binding in ("jsonrpc", "http+json", "grpc")),
    }
    assert summary["delivered"].keys() >= {f"{edge} context version" for edge in EDGES}
    assert summary["refused"].keys() >= {f"{edge} write: STALE_VERSION" for edge in EDGES}
    assert summary["failed"] == {}
    assert sum(summary["succeeded"].values()) + sum(summary["refused"].values()) <= 400
    written = sum(summary["succeeded"].get(f"{edge} write", 0) for edge in EDGES)
    assert summary["read_back"]["writes"] == written > 0
    assert "grpc write: STALE_VERSION" in (tmp_path / "report.html").read_text()


async def test_a_run_fails_when_a_named_broker_stops_taking_its_key(named_broker, tmp_path):
    load = await asyncio.create_subprocess_exec(
        *COMMAND,
        *("--url", named_broker.url, "--address", named_broker.address),
        *("--token-file", named_broker.data_dir / "admin.token", "--output", tmp_path),
        *("--kinds", "grpc,rest", "--users", "2", "--work", "write", "--rate", "20", "--run-time", "1m"),
        cwd=ROOT,
    )
    try:
        async with named_broker.client() as admin, asyncio.timeout(60):
            while not [context async for context in admin.list_contexts()]:
                await asyncio.sleep(0.05)
            [key] = [key async for key in admin.list_credentials() if "generator" in key.principal]
            await admin.revoke_credential(key.credential_id)
            while "CREDENTIAL_REVOKED" not in httpx.get(f"{named_broker.url}/metrics").text:
                await asyncio.sleep(0.05)
    finally:
        load.terminate()
        await load.wait()

    assert load.returncode == 1
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert {row.partition(": ")[2] for row in summary["failed"]} == {"CREDENTIAL_REVOKED"}
    assert summary["refused"] == {}


async def test_reading_back_finds_what_the_broker_does_not_hold(named_broker):
    async with named_broker.client() as admin:
        await admin.register_schema(SCHEMA)
        context_id = (await admin.create_context(SCHEMA_NAME, document(7, 0))).context_id
        stored, rival, lost = (Written(context_id, *write) for write in ((1, 7), (1, 8), (2, 9)))
        outcome = Outcome(writes={context_id: [stored, rival, lost]}, tasks={"absent": False})
        await outcome.check_stored("nobody", admin)

    assert outcome.problems == [
        "3 acknowledged changes are not stored, such as "
        f"{context_id} version 1, {context_id} version 2, task absent"
    ]


@pytest.mark.parametrize(
    ("shape", "counts"),
    [
        ("steady", [8, 16, *[20] * 10]),
        ("spike", [4, 4, 4, 4, 20, 20, 20, 20, 4, 4, 4, 4]),
        ("soak", [8, 16, 20, 15, 20, 20, 20, 15, 20, 20, 20, 15]),
    ],
)
def test_a_shape_has_these_users_in_each_second(shape, counts):
    assert [users_at(shape, second, users=20, spawn_rate=8, run_time=12) for second in range(12)] == counts


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--kinds grpc,soap", "'soap' is not one of grpc, session"),
        ("--run-time soon", "must be like 90s"),
        ("--users 3", "7 kinds need as many --users"),
        ("--url http://127.0.0.1:8080", "needs both --url and --address"),
        ("--url http://127.0.0.1:99999", "the port must be from 1 to 65535"),
        ("--address 127.0.0.1", "must be like HOST:50051"),
    ],
)
def test_a_bad_option_is_named(options, message, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["load", *options.split()])
    with pytest.raises(SystemExit, match="2"):
        parse_options()
    assert message in capsys.readouterr().err
