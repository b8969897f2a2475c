import contextlib
import io
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from waypost_broker.cli import main

COMMAND = [sys.executable, "-m", "waypost_broker"]
NO_SETTINGS = {name: value for name, value in os.environ.items() if not name.startswith("WAYPOST_")}


class Shell:
    """Runs the CLI as its own process, with the broker's admin token found in the data directory."""

    def __init__(self, broker):
        self.environment = NO_SETTINGS | {
            "WAYPOST_ADDRESS": broker.address,
            "WAYPOST_DATA_DIR": str(broker.data_dir),
        }

    def start(self, *arguments):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen([*COMMAND, *map(str, arguments)], env=self.environment, text=True, **pipes)

    def __call__(self, *arguments, stdin="", status=0):
        """Standard output, or after a failure both streams."""
        process = self.start(*arguments)
        stdout, stderr = process.communicate(stdin)
        assert (process.returncode, "Traceback" in stderr) == (status, False), stderr
        return stdout + stderr if status else stdout

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options))


class QuickShell(Shell):
    """The same in this process, which saves a start. One with standard input gets its own."""

    def __call__(self, *arguments, stdin="", status=0):
        if stdin:
            return super().__call__(*arguments, stdin=stdin, status=status)
        streams = [io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2)]
        with (
            mock.patch.dict(os.environ, self.environment, clear=True),
            mock.patch.object(sys, "argv", ["waypost", *map(str, arguments)]),
            contextlib.redirect_stdout(streams[0]),
            contextlib.redirect_stderr(streams[1]),
            # The test may have an event loop running.
            ThreadPoolExecutor(1) as thread,
        ):
            ending = thread.submit(main).exception()
        stdout, stderr = (stream.buffer.getvalue().decode() for stream in streams)
        assert isinstance(ending, SystemExit) and ending.code == status, (ending, stderr)
        return stdout + stderr if status else stdout
