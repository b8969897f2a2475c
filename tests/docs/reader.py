"""Takes the examples from a page and runs them, as its reader would, against a broker of the test's own."""

import ast
import asyncio
import contextlib
import functools
import inspect
import io
import json
import os
import re
import shlex
import signal
import sys
from pathlib import Path
from subprocess import DEVNULL, PIPE

from ruamel.yaml import YAML

import waypost
from tests.conftest import running_broker
from tests.docs.addresses import strangers
from tests.docs.not_run import NOT_RUN
from tests.docs.pages import PAGES
from waypost_broker.settings import load_config

PASSWORD = "a long enough password"
"""What the reader types when a command asks."""


def follows(page):
    """Marks the test of a page, which then fails unless it has used each of the page's blocks to its end."""

    def decorate(test):
        @functools.wraps(test)
        async def whole(reader, **fixtures):
            reader.page = PAGES[page]
            await test(reader, **fixtures)
            unused = [block for block in reader.page.blocks if block not in reader.used | NOT_RUN]
            assert not unused, "Run these in this test, or give a reason in not_run.py."

        whole.page = page
        return whole

    return decorate


class Reader(contextlib.AsyncExitStack):
    """A block is named by some words that only it has on its page."""

    def __init__(self, folder, monkeypatch, prelude):
        super().__init__()
        self.folder, self.page, self.broker, self.admin = folder, None, None, None
        self.used, self.stand_ins = set(), {}
        self.variables = {}
        """Those of the shell, which last from one command to the next."""
        self._ports, self._untyped, self.monkeypatch, self._prelude = set(), {}, monkeypatch, prelude
        monkeypatch.chdir(folder)
        for name in list(os.environ):
            if name.startswith(("WAYPOST_", "PG")) or name.lower().endswith("_proxy"):
                monkeypatch.delenv(name)
        monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
        # curl would exit with 0 after a refusal.
        (folder / ".curlrc").write_text("fail-with-body\nsilent\nshow-error\n")
        monkeypatch.setenv("CURL_HOME", str(folder))

    async def start(self, admin=None, data_dir="waypost-data", **options):
        """Starts the broker that the default ports stand for from now on."""
        self.broker = self.enter_context(running_broker(data_dir=self.folder / data_dir, **options))
        self.admin = await self.enter_async_context(self.broker.client(**admin or {}))
        self.stand_in("localhost:8080", f"127.0.0.1:{self.broker.port}")
        self.stand_in("localhost:50051", self.broker.address)
        self.monkeypatch.setenv("WAYPOST_ADDRESS", self.broker.address)
        return self.admin

    def stand_in(self, written, real):
        """Has `real` take the place of a placeholder, or of an address with a server of the test's own."""
        self.stand_ins[written] = real = str(real)
        self._ports |= set(re.findall(r"127\.0\.0\.1:(\d+)", real))

    async def agent(self, agent_type, work=None, **options):
        """A running agent that answers with `work(input)`, or else with the input."""
        agent = self.broker.agent(agent_type, **options)

        @agent.handler
        async def handle(task):
            return work(task.input) if work else task.input

        return await self.enter_async_context(agent)

    def text(self, words):
        self.used.add(block := self.page.block(words))
        return self._swapped(block.text)

    def data(self, words):
        """A block of JSON or YAML that a broker is going to be given."""
        text = self._checked(self.text(words))
        return json.loads(text) if self.page.block(words).language == "json" else YAML(typ="safe").load(text)

    def config(self, words, **variables):
        """A block as the broker's loader reads it from a file. Nothing is served, so it may name any host."""
        (file := self.folder / "loaded.yaml").write_text(self.text(words))
        return load_config(file, {}, variables)

    async def python(self, words, **names):
        """Runs a fragment. Returns its variables, with its output as `printed` and its last value as `_`."""
        block = self.page.block(words)
        tree = ast.parse("\n" * block.line + self._runnable(self.text(words)))
        if isinstance(last := tree.body[-1], ast.Expr):
            tree.body[-1] = ast.copy_location(ast.Assign([ast.Name("_", ast.Store())], last.value), last)
        tree = ast.fix_missing_locations(tree)
        code = compile(tree, self.page.path, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        names = {"waypost": waypost, "client": self.admin} | names
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            if inspect.iscoroutine(running := eval(code, names)):
                await running
        return names | {"printed": printed.getvalue()}

    def program(self, words):
        """Saves a whole program, and returns the command that runs it."""
        file = self.folder / f"example_{self.page.block(words).line}.py"
        file.write_text(self._runnable(self.text(words)))
        return f"python {file.name}"

    async def sh(self, words, count=None, status=0):
        """Enters the next `count` commands of a block, or all the rest. Returns the output of each."""
        block = self.page.block(words)
        untyped = self._untyped.setdefault(block, block.commands())
        assert len(untyped) >= (count or 1), f"{block} has fewer commands"
        printed = [await self.enter(untyped.pop(0), status) for _ in range(count or len(untyped))]
        if not untyped:
            self.used.add(block)
        return printed

    async def enter(self, command, status=0):
        command = self._runnable(self._swapped(command))
        words = shlex.split(command, comments=True)
        if words[:2] == ["waypost", "serve"]:
            return await self._serve(command)
        if words[-1] == "&":
            await self.in_background(command)
            return ""
        script = f"{self._prelude}\nset -a -o pipefail\ntrap 'env -0 > .variables' EXIT\n{command}"
        process = await self._spawn(script, stdin=PIPE, stderr=PIPE)
        stdout, stderr = (stream.decode() for stream in await process.communicate(f"{PASSWORD}\n".encode()))
        assert process.returncode == status, f"{command}\n{stdout}{stderr}"
        exported = (self.folder / ".variables").read_text().split("\0")[:-1]
        pairs = (variable.split("=", 1) for variable in exported)
        self.variables = {name: value for name, value in pairs if os.environ.get(name) != value}
        return stdout

    async def in_background(self, command):
        return await self._spawn(f"exec env {command.partition(' &')[0]}", stdin=DEVNULL)

    async def _serve(self, command):
        self.variables |= {"WAYPOST_PORT": "0", "WAYPOST_GRPC_PORT": "0"}
        line = await (await self.in_background(command)).stdout.readline()
        assert line, f"{command} ended before it was ready"
        self.monkeypatch.setenv("WAYPOST_ADDRESS", json.loads(line)["grpc"])
        return line.decode()

    async def _spawn(self, script, **streams):
        options = {"env": os.environ | self.variables, "stdout": PIPE, "start_new_session": True}
        process = await asyncio.create_subprocess_exec("bash", "-c", script, **options, **streams)
        self.push_async_callback(_end, process)
        return process

    def _swapped(self, text):
        # In one pass and the longest first, so that no stand-in is taken for a placeholder.
        written = "|".join(map(re.escape, sorted(self.stand_ins, key=len, reverse=True)))
        return re.sub(written, lambda found: self.stand_ins[found[0]], text) if written else text

    def _runnable(self, text):
        assert "WAYPOST_ADDRESS" in os.environ, "With no broker started, a client would try the default port."
        return self._checked(text)

    def _checked(self, text):
        found = strangers(text, self._ports, self.folder)
        assert not found, f"{found} needs a stand-in of the test's own."
        return text


async def _end(process):
    if process.returncode is None:
        # With its children, which would keep the pipe open.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    await process.communicate()
