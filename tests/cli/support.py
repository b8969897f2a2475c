import json
import os
import subprocess
import sys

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
