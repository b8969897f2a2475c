import json
import subprocess
import sys

import pytest

from tests.cli.support import NO_SETTINGS, QuickShell


class Offline(QuickShell):
    def __init__(self):
        self.environment = NO_SETTINGS


cli = Offline()


def test_the_project_passes_its_own_tests_and_keeps_keys_out_of_git(tmp_path):
    folder = tmp_path / "退款 Agent's $(touch owned)"
    printed = cli("init", folder)
    assert "agents enrol agent-s-touch-owned\n" in printed
    [cd] = [line for line in printed.splitlines() if line.startswith("  cd ")]
    went = subprocess.run(["sh", "-c", f"{cd} && pwd"], cwd=tmp_path, capture_output=True, text=True)
    assert (went.stdout, list(tmp_path.iterdir())) == (f"{folder}\n", [folder])

    tests = [sys.executable, "-m", "pytest", "-q", "-p", "waypost._pytest_plugin"]
    environment = NO_SETTINGS | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(tests, cwd=folder, env=environment, capture_output=True, text=True)
    assert "2 passed" in done.stdout, done.stdout

    secrets = ["agent-s-touch-owned.key", "waypost-data/waypost.db"]
    subprocess.run(["git", "init", "--quiet"], cwd=folder, check=True)
    ignored = subprocess.check_output(["git", "check-ignore", "agent.py", *secrets], cwd=folder, text=True)
    assert ignored.split() == secrets


def test_nothing_is_written_beside_a_file_that_would_be_overwritten(tmp_path):
    (tmp_path / "README.md").write_text("mine")
    (tmp_path / "agent.py").symlink_to(tmp_path / "elsewhere")
    assert "already has agent.py, README.md" in cli("init", tmp_path, status=1)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["README.md", "agent.py"]
    assert (tmp_path / "README.md").read_text() == "mine"
    assert "README.md: File exists" in cli("init", tmp_path / "README.md", status=1)


def test_the_agents_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "agents enrol greeter\n" in cli("init", "退款")
    assert "  cd ./-x\n" in cli("init", "--", "-x")
    assert "`--agent-type` takes up to" in cli("init", "bad", "--agent-type", 'a"); evil("', status=1)
    assert not (tmp_path / "bad").exists()
    assert "  cd " not in cli("init", "--agent-type", "Scorer.v2")
    assert '"Scorer.v2"' in (tmp_path / "agent.py").read_text()


@pytest.mark.parametrize(
    ("origin", "wanted"),
    [
        ({"url": "file:///my wheels/w.whl", "archive_info": {}}, ["waypost @ file:///my%20wheels/w.whl"]),
        (
            {"url": "file:///src", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            ["waypost @ git+file:///src@abc"],
        ),
        ({"url": "file:///src", "dir_info": {"editable": True}}, ["-e file:///src"]),
        (None, []),
    ],
)
def test_the_requirements_never_ask_an_index_for_waypost(tmp_path, monkeypatch, origin, wanted):
    (record := tmp_path / "waypost-0.1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: waypost\nVersion: 0.1")
    if origin:
        (record / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.syspath_prepend(tmp_path)
    cli("init", tmp_path / "new")
    lines = (tmp_path / "new/requirements.txt").read_text().splitlines()
    assert [line for line in lines if not line.startswith("#")] == [*wanted, "pytest"]
