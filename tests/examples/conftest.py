"""Builds the agents of docs/examples from a clean copy, once in a run."""

import fcntl
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DEBIAN_GO = Path("/usr/share/gocode/src/google.golang.org/grpc")
NEEDS = {
    "go": (
        ["make", "go", "protoc-gen-go", "protoc-gen-go-grpc"],
        "apt-get install make golang-go golang-google-grpc-dev golang-google-protobuf-dev protoc-gen-go"
        " protoc-gen-go-grpc, or see docs/examples/README.md",
    ),
    "typescript": (["make", "node", "npm"], "install make and Node.js 20, with npm"),
}


@dataclass
class Example:
    agent: list
    """The command that runs the agent."""
    vector_check: list
    """The command that checks ../signing-vectors.json."""


@pytest.fixture(scope="session", params=NEEDS)
def example(request, tmp_path_factory):
    language = request.param
    programs, how_to_install = NEEDS[language]
    if missing := [program for program in programs if not shutil.which(program)]:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no {', '.join(missing)}: {how_to_install}")

    base = tmp_path_factory.getbasetemp()
    # The processes of pytest-xdist share the parent folder.
    copy = (base.parent if hasattr(request.config, "workerinput") else base) / f"examples-{language}"
    with copy.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (copy / "built").exists():
            build(copy, "go-debian" if language == "go" and DEBIAN_GO.exists() else language)
            (copy / "built").touch()

    built = copy / language / "build"
    if language == "go":
        return Example([built / "counter"], [built / "vectors", "-test.v"])
    return Example(["node", built / "main.js"], ["node", "--test-reporter=tap", built / "vectors.test.js"])


def build(copy, target):
    generated = shutil.ignore_patterns("build", "gen", "node_modules")
    shutil.copytree(ROOT / "docs/examples", copy, ignore=generated, dirs_exist_ok=True)
    command = ["make", target, f"PROTO={ROOT / 'proto'}", f"PYTHON={sys.executable}"]
    environment = os.environ | {"npm_config_prefer_offline": "true"}
    made = subprocess.run(command, cwd=copy, env=environment, capture_output=True, text=True)
    assert made.returncode == 0, made.stdout + made.stderr
