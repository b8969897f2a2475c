"""A module of this package in a process of its own, spoken to in lines of JSON."""

import asyncio
import contextlib
import json
import os
import sys
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

_START_SECONDS = 60
_LINE_BYTES = 2**26


class Child:
    def __init__(self, module: str, process: asyncio.subprocess.Process) -> None:
        self.pid = process.pid
        self._module = module
        self._process = process

    async def ask(self, **request: Any) -> Any:
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(json.dumps(request).encode() + b"\n")
        if not (line := await self._process.stdout.readline()):
            raise RuntimeError(f"{self._module} ended without an answer")
        return json.loads(line)


@contextlib.asynccontextmanager
async def running_child(module: str, **settings: Any) -> AsyncIterator[Child]:
    """The module gets the settings as its first request, and answers once it is ready."""
    # These variables could point it at another server, or turn telemetry on.
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("WAYPOST_", "DBOS_", "OTEL_"))}
    # The A2A SDK would otherwise open a span around each of its methods.
    environment["OTEL_INSTRUMENTATION_A2A_SDK_ENABLED"] = "false"
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", module),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        cwd=Path(__file__).parent.parent,
        env=environment,
        limit=_LINE_BYTES,
    )
    try:
        child = Child(module, process)
        await asyncio.wait_for(child.ask(**settings), _START_SECONDS)
        yield child
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()


def next_request() -> Any:
    """In the child. None once the parent has gone."""
    return json.loads(sys.stdin.readline() or "null")


def answer(value: Any) -> None:
    print(json.dumps(value), flush=True)
