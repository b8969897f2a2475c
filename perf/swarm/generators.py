"""Runs locust as a child, and ends it."""

import argparse
import asyncio
import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

from perf.swarm.plan import FOLDER_VARIABLE, KINDS, Plan
from scripts.postgres import free_port

_ROOT = Path(__file__).parents[2]
_POLL_SECONDS = 0.05
_SPARE_SECONDS = 60


async def run_locust(plan: Plan, options: argparse.Namespace, interrupted: asyncio.Event) -> int:
    """Returns its exit code. Once `interrupted`, its users finish their calls and it writes its report."""
    loop = asyncio.get_running_loop()
    patience = plan.timeout + _SPARE_SECONDS
    deadline = float("inf") if options.web else loop.time() + options.run_time + patience
    # In a session of its own, Ctrl-C does not reach it, and its forks can be ended with it.
    locust = subprocess.Popen(
        _command(plan, options),
        stdin=subprocess.PIPE,
        cwd=_ROOT,
        env=os.environ | {FOLDER_VARIABLE: plan.folder},
        start_new_session=True,
    )
    assert locust.stdin
    try:
        while locust.poll() is None and loop.time() < deadline:
            if interrupted.is_set():
                locust.stdin.close()
                deadline = min(deadline, loop.time() + patience)
            await asyncio.sleep(_POLL_SECONDS)
    finally:
        locust.stdin.close()
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(locust.pid, signal.SIGKILL)
        locust.wait()
    return locust.returncode


def _command(plan: Plan, options: argparse.Namespace) -> list[str]:
    output = options.output.resolve()
    settings = {
        "locustfile": Path(__file__).with_name("locustfile.py").relative_to(_ROOT),
        "host": plan.target.url,
        "users": options.users,
        "spawn-rate": options.spawn_rate,
        "run-time": options.run_time,
        "shape": options.shape,
        "rate": options.rate,
        # Longer than a call's, so that one that hangs counts as failed before its user is ended.
        "stop-timeout": int(plan.timeout) + 2,
        "html": output / "report.html",
        # The journals say whether calls failed, so any other code than 0 is a fault of locust's own.
        "exit-code-on-error": 0,
    }
    if plan.processes > 1:
        port = free_port()
        # A master listens on every interface unless told otherwise.
        settings |= {"processes": plan.processes, "master-bind-host": "127.0.0.1", "master-bind-port": port}
        settings |= {"master-host": "127.0.0.1", "master-port": port}
    if options.web:
        settings |= {"web-host": "127.0.0.1", "web-port": options.web}
    return [
        *(sys.executable, "-m", "locust", "--only-summary"),
        *(f"--{name}={value}" for name, value in settings.items()),
        *([] if options.web else ["--headless"]),
        *(KINDS[kind] for kind in options.kinds),
    ]
