"""Each of `waypost doctor`'s checks, made to fail."""

import asyncio
import contextlib
import http.server
import json
import os
import shutil
import socket
import sqlite3
import sys
import threading
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from unittest import mock

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

import waypost
from tests.cli.support import NO_SETTINGS, QuickShell
from tests.walk.servers import bank, serving
from tests.walk.terminal import kept_port
from waypost.testing import Broker
from waypost_broker.cli.doctor import connection


class Doctor(QuickShell):
    def __init__(self, data_dir, port, grpc_port):
        self.environment = NO_SETTINGS | {
            "PATH": os.path.dirname(sys.executable),  # noqa: PTH120
            "WAYPOST_DATA_DIR": str(data_dir),
            "WAYPOST_PORT": str(port),
            "WAYPOST_GRPC_PORT": str(grpc_port),
        }

    def finds(self, check, *options, status=1):
        """That check's findings, as one text."""
        findings = json.loads(self("doctor", "--json", *options, status=status))["findings"]
        return "\n".join(
            f"{each['verdict']}: {each['message']} -> {each['remedy']}"
            for each in findings
            if each["check"] == check
        )


def doctor_of(broker):
    return Doctor(broker.data_dir, broker.port, broker.grpc_port)


@pytest.fixture(scope="module")
def healthy():
    with Broker() as broker:
        yield broker


@pytest.fixture
def doctor(healthy):
    return doctor_of(healthy)


@pytest.fixture
def alone(tmp_path):
    """With an empty data directory, and no broker."""
    return Doctor(tmp_path, kept_port(), kept_port())


def test_a_healthy_broker_passes_every_check(doctor):
    *lines, _, total = doctor("doctor").splitlines()
    assert total == "0 problems, 0 warnings."
    assert len(lines) == 18 and all(line.startswith("ok ") for line in lines)


def test_nothing_is_changed(alone, tmp_path):
    def contents():
        return {file: file.is_file() and file.read_bytes() for file in tmp_path.rglob("*")}

    with contextlib.closing(sqlite3.connect(tmp_path / "waypost.db")) as database:
        database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE other (n)")
    before = contents()
    assert alone.finds("database").startswith("ok: SQLite")
    assert "will be made" in alone.finds("data dir", "--data-dir", tmp_path / "new" / "data")
    assert contents() == before


def test_a_python_that_lacks_the_sdk(doctor, tmp_path):
    (python := tmp_path / "python").write_text(f'#!/bin/sh\nexec "{sys.executable}" -S -I "$@"\n')
    python.chmod(0o700)
    doctor.environment["PATH"] = str(tmp_path)
    assert doctor.finds("python", status=0).startswith(f"warning: {python}, which would run your agents")


def install_record(folder, monkeypatch, name, *lines):
    (record := folder / f"{name.replace('-', '_')}-0.1.dist-info").mkdir()
    (record / "METADATA").write_text("\n".join([f"Name: {name}", "Version: 0.1", *lines]))
    monkeypatch.syspath_prepend(folder)


def test_both_distributions(doctor, tmp_path, monkeypatch):
    install_record(tmp_path, monkeypatch, "waypost-sdk")
    assert doctor.finds("python").startswith("problem: Both waypost and waypost-sdk")


def test_a_missing_extra(doctor, tmp_path, monkeypatch):
    doctor.environment["WAYPOST_REDIS__URL"] = "redis://127.0.0.1:1"
    assert doctor.finds("extras", status=0).startswith("ok: The redis extra")
    install_record(tmp_path, monkeypatch, "waypost", "Requires-Dist: absent-library>=8; extra == 'redis'")
    found = doctor.finds("extras")
    assert "lacks absent-library." in found and found.endswith("'absent-library>=8'")


def test_a_misspelt_key_or_variable(doctor, tmp_path):
    (config := tmp_path / "waypost.yaml").write_text("server: {prot: 1}")
    assert "Did you mean server.port?" in doctor.finds("settings", "--config", config)
    doctor.environment["WAYPOST_ADRESS"] = "x"
    assert "Did you mean WAYPOST_ADDRESS?" in doctor.finds("settings")


def test_a_data_directory_that_cannot_be_used(alone, tmp_path):
    (tmp_path / "file").touch()
    assert "is not a folder" in alone.finds("data dir", "--data-dir", tmp_path / "file" / "data")
    # The tests may run as root, whom no permission stops, and must not fill the disk.
    with mock.patch("os.access", return_value=False):
        assert "problem: You may not write" in alone.finds("data dir")
    with mock.patch.object(shutil, "disk_usage", return_value=SimpleNamespace(free=2**20)):
        assert "has only 1 MiB free" in alone.finds("data dir")


@pytest.mark.parametrize("name", ["admin.token", "broker.key", "master.key"])
def test_a_damaged_secret_file(alone, tmp_path, name):
    (tmp_path / name).write_text("short")
    found = alone.finds("files")
    assert found.startswith("problem: ") and name in found


def test_secret_files_that_others_may_read(alone, doctor, healthy, tmp_path):
    healthy.enrol("exposed").save(key := tmp_path / "broker.key")
    key.chmod(0o644)
    assert alone.finds("files").endswith(f"-> chmod 600 {key}")
    assert doctor.finds("files", "--key-file", key).endswith(f"-> chmod 600 {key}")


@pytest.mark.parametrize(("days", "expected"), [(-1, "problem: "), (3, "warning: "), (90, "ok: ")])
def test_a_certificate_near_its_end(alone, tmp_path, days, expected):
    key, name, now = ec.generate_private_key(ec.SECP256R1()), x509.Name([]), datetime.now(UTC)
    certificate = x509.CertificateBuilder(
        name, name, key.public_key(), 1, now - timedelta(days=9), now + timedelta(days=days)
    ).sign(key, hashes.SHA256())
    (tmp_path / "tls.crt").write_bytes(certificate.public_bytes(serialization.Encoding.PEM))
    alone.environment["WAYPOST_SERVER__TLS__CERT_FILE"] = str(tmp_path / "tls.crt")
    alone.environment["WAYPOST_SERVER__TLS__KEY_FILE"] = str(tmp_path / "tls.key")
    assert "cannot be used" in alone.finds("tls")
    waypost.PrivateKey(key).save(tmp_path / "tls.key")
    assert alone.finds("tls").startswith(expected)


def test_a_sqlite_file_that_is_newer_damaged_or_moved(alone, tmp_path):
    with contextlib.closing(sqlite3.connect(file := tmp_path / "waypost.db")) as database:
        database.executescript("CREATE TABLE migrations (version); INSERT INTO migrations VALUES (999)")
    assert "problem: The database has storage format 999" in alone.finds("database")
    file.write_text("not a database" * 99)
    assert "storage restore" in alone.finds("database")
    (tmp_path / "waypost.db.moved").touch()
    assert "was moved to PostgreSQL" in alone.finds("database")


def test_postgresql(alone, postgres):
    url = postgres.new_database()
    assert alone.finds("database", "--database-url", url).startswith("ok: PostgreSQL 1")
    assert "does not exist" in alone.finds("database", "--database-url", url + "x")
    found = alone.finds("database", "--database-url", f"postgresql://me:hunter2@127.0.0.1:{kept_port()}/x")
    assert found.startswith("problem: PostgreSQL cannot be used") and "hunter2" not in found


@contextlib.contextmanager
def answering(status):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(status)

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def test_no_broker_and_a_port_that_is_taken(alone):
    assert "problem: No broker runs" in alone.finds("grpc")
    with socket.create_server(("127.0.0.1", 0)) as other:
        assert "problem: Another program has" in alone.finds("http", "--port", other.getsockname()[1])


def test_the_wrong_ports(doctor, healthy):
    assert "serves HTTP" in doctor.finds("grpc", "--grpc-port", healthy.port)
    assert "is a URL" in doctor.finds("grpc", "--address", healthy.url)
    assert "problem: No broker answers" in doctor.finds("http", "--port", kept_port())
    for status, expected in ((404, "Another program"), (503, "is not ready")):
        with answering(status) as port:
            assert expected in doctor.finds("http", "--port", port)


def test_one_node_of_several_is_down(doctor, healthy):
    found = doctor.finds("grpc", "--address", f"{healthy.address},127.0.0.1:{kept_port()}")
    assert [line.partition(":")[0] for line in found.splitlines()] == ["ok", "problem"]


def test_a_bad_credential(doctor, tmp_path):
    assert "does not know this token" in doctor.finds("credential", "--token", "wrong")
    assert "No such file" in doctor.finds("credential", "--key-file", tmp_path / "agent.key")


def test_an_agent_elsewhere_is_told_what_was_not_checked(doctor, healthy, tmp_path):
    healthy.enrol("far").save(key := tmp_path / "far.key")
    options = ("--address", healthy.address, "--key-file", key, "--data-dir", tmp_path / "none")
    assert doctor.finds("storage", *options, status=0).startswith("skipped: ")
    assert doctor.finds("work", *options, status=0).startswith("skipped: far may not look")


def test_another_release(doctor, monkeypatch):
    monkeypatch.setattr(connection, "__version__", "99.0")
    assert f"warning: The broker is {waypost.__version__}, and" in doctor.finds("version", status=0)


@pytest.mark.parametrize(("lead", "status", "words"), [(100, 0, "behind"), (-1000, 1, "ahead of")])
def test_clock_skew(doctor, monkeypatch, lead, status, words):
    monkeypatch.setattr(connection, "time", SimpleNamespace(time=lambda: time.time() + lead))
    assert f" s {words} this machine's" in doctor.finds("clock", status=status)


async def test_work_that_is_stuck():
    config = {"http_agents": {"probe_seconds": 0.05, "probe_misses": 1}, "tools": {"breaker_failures": 1}}
    config["tools"]["breaker_seconds"] = 600
    with Broker(config=config) as broker:
        async with broker.client() as admin:
            await admin.put_secret("smtp", "value")
            (broker.data_dir / "master.key").unlink()
            await admin.register_agent("absent")
            await admin.submit_task("absent", {})
            held = await admin.submit_task("absent", {}, approval=waypost.ApprovalPolicy())
            await admin.register_agent("gone", endpoint=f"http://127.0.0.1:{kept_port()}")
            await admin.register_agent("brief")
            await admin.add_key("brief", waypost.generate_key().public_key, ttl_seconds=3600)
            await admin.freeze("brief", reason="A leak.")
            with serving(bank) as url:
                await admin.register_tool_server("bank", f"{url}/mcp")
                await admin.set_tool_policy("bank__hang", timeout_seconds=0.2)
                unknown = await admin.call_tool("bank__hang", {}, business_key="A-17")
            await admin.publish_flow({"flow_id": "pay", "nodes": [{"node_id": "n", "tool": "bank__hang"}]})
            await admin.run_flow("pay", {})
            with contextlib.suppress(waypost.errors.ToolUnavailable):
                await admin.call_tool("bank__refund", {"order_id": "A", "amount": 1})
            while (await admin.get_agent("gone")).status == "active":
                await asyncio.sleep(0.02)
        report = " ".join(doctor_of(broker)("doctor", status=1).split())
    for expected in (
        "problem master key The broker's key file lacks",
        "problem agents absent has no worker connected. It has 1 task queued.",
        "problem agents The endpoint of gone",
        "warning failures In the last hour, pay failed 1 task",
        "problem tool servers bank does not answer",
        f"waypost tools resolve {unknown.call_id}",
        "to do waypost grants add pay tool:bank__hang",
        f"No user here may decide {held.approval_id}.",
        "user:admin has frozen brief. A leak.",
        "warning expiry brief has no key that lasts",
    ):
        assert expected in report
