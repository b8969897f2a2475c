"""Types the commands of docs/getting-started.md, as a reader would."""

import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

from tests.cli.support import NO_SETTINGS
from tests.docs.addresses import strangers

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/getting-started.md").read_text()
_PASSWORD = "a long enough password\n"
_NEEDS_A_PERSON = 3
_KEPT = []


def kept_port():
    """Nothing listens there, and the system gives it to no other test. A server that names it can have it."""
    _KEPT.append(holder := socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder.getsockname()[1]


def blocks(heading):
    """The language and text of each block of code under the heading."""
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL)


class Terminal:
    def __init__(self, folder):
        self.folder = folder
        self.stand_ins = {}
        """What this reader has in place of the page's URLs and ids."""
        self.jobs = {}
        self.typed = set()
        grpc_port = kept_port()
        self.environment = NO_SETTINGS | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "WAYPOST_PORT": str(kept_port()),
            "WAYPOST_GRPC_PORT": str(grpc_port),
            "WAYPOST_ADDRESS": f"127.0.0.1:{grpc_port}",
        }

    def follow(self, heading):
        """Save the files and enter the commands of a section. Returns all that they printed."""
        printed = ""
        for language, text in blocks(heading):
            if language != "sh":
                (self.folder / text.splitlines()[0].removeprefix("# ")).write_text(text)
                continue
            for line in text.splitlines():
                printed += self.enter(line, _NEEDS_A_PERSON if "runs start" in line else 0)
        return printed

    def enter(self, line, status=0):
        self.typed.add(line)
        if line.startswith("cd "):
            self.folder /= line.removeprefix("cd ")
            return ""
        if line.endswith(" &"):
            return self.wait_for(self.start(line.removesuffix(" &")), '"ready"|takes tasks')
        done = subprocess.run(
            self._command(line), **self._place(), input=_PASSWORD, stdout=subprocess.PIPE, text=True
        )
        assert done.returncode == status, f"{line}\n{done.stdout}"
        return self._note_ids(done.stdout)

    def start(self, line):
        with self._log(line).open("w") as log:
            self.jobs[line] = subprocess.Popen(self._command(f"exec {line}"), **self._place(), stdout=log)
        return line

    def wait_for(self, job, pattern):
        while True:
            has_ended = self.jobs[job].poll() is not None
            if re.search(pattern, printed := self._log(job).read_text()):
                return self._note_ids(printed)
            assert not has_ended, f"{job}\n{printed}"
            time.sleep(0.02)

    def stop(self, job):
        process = self.jobs.pop(job)
        process.terminate()
        return process.wait()

    def close(self):
        for process in self.jobs.values():
            process.kill()
            process.wait()

    def _command(self, line):
        for written, real in self.stand_ins.items():
            line = line.replace(written, real)
        ports = re.findall(r"127\.0\.0\.1:(\d+)", " ".join(self.stand_ins.values()))
        assert strangers(line, ports, self.folder) == []
        return ["sh", "-c", line]

    def _place(self):
        return {"cwd": self.folder, "env": self.environment, "stderr": subprocess.STDOUT}

    def _log(self, job):
        return self.folder / (re.sub(r"\W", "_", job) + ".log")

    def _note_ids(self, printed):
        for name, pattern in (("RUN_ID", r"run_id +(\w+)"), ("APPROVAL_ID", r"approval +(apr_\w+)")):
            if found := re.search(pattern, printed):
                self.stand_ins[name] = found[1]
        return printed
