import shlex
import subprocess
import sys
import tempfile
from multiprocessing import forkserver
from subprocess import PIPE

import pytest

from tests.cli.support import NO_SETTINGS
from tests.docs import forked_command
from tests.docs.reader import Reader


@pytest.fixture(scope="package")
def waypost_function():
    """The text of a function for bash, which takes the place of the program."""
    script = forked_command.__file__
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-P", script, "serve", path := f"{folder}/socket"]
        with subprocess.Popen(command, env=NO_SETTINGS, stdin=PIPE, stdout=PIPE) as server:
            try:
                assert server.stdout.readline()
                yield f'waypost() {{ {shlex.join([sys.executable, "-IS", script, "call", path])} "$@"; }}'
            finally:
                server.kill()


@pytest.fixture
async def reader(tmp_path, monkeypatch, waypost_function):
    # The server that forks brokers finds its imports in the working directory, which the reader leaves.
    forkserver.ensure_running()
    async with Reader(tmp_path, monkeypatch, waypost_function) as reader:
        yield reader
