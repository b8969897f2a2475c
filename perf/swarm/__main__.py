"""`make load`. Exits with 0 if the test passed, 1 if it failed, and 2 if it could not run."""

import argparse
import asyncio
import contextlib
import json
import os
import shutil
import signal
import socket
import sys
from pathlib import Path

import psutil
import uvloop

from perf.swarm.generators import run_locust
from perf.swarm.options import parse_options
from perf.swarm.outcome import Outcome, describe
from perf.swarm.plan import Target
from perf.swarm.stage import CannotRun, admin_client, own_broker, prepared, worker
from waypost.errors import WaypostError
from waypost.testing import Broker

_RESULTS = ("report.html", "summary.json", "broker.log")


def main() -> int:
    options = parse_options()
    token = os.getenv("WAYPOST_TOKEN", "")
    # The SDK would take another broker's address, keys or authorities from these.
    for name in [name for name in os.environ if name.startswith("WAYPOST_")]:
        del os.environ[name]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _make_room(options)
        token = _read_token(options.token_file) if options.token_file else token
        if options.url:
            return uvloop.run(_test(Target(options.url, options.address, options.ca_file), token, options))
        with own_broker(options) as broker:
            try:
                target = Target(broker.url, broker.address, options.ca_file)
                return uvloop.run(_test(target, broker.admin_token, options, broker))
            finally:
                shutil.copy(broker.log_path, options.output / "broker.log")
    except (CannotRun, WaypostError) as error:
        print(f"The load test could not run: {error}", file=sys.stderr)
    except (KeyboardInterrupt, asyncio.CancelledError):
        print("The load test was stopped before it had a result.", file=sys.stderr)
    return 2


def _read_token(file: str) -> str:
    try:
        return Path(file).read_text("utf-8-sig").strip()
    except (OSError, UnicodeError) as error:
        raise CannotRun(f"--token-file cannot be read as text: {error}") from None


def _make_room(options: argparse.Namespace) -> None:
    try:
        options.output.mkdir(parents=True, exist_ok=True)
        for name in _RESULTS:
            (options.output / name).unlink(missing_ok=True)
    except OSError as error:
        raise CannotRun(f"--output must be a folder that can be written: {error}") from None
    try:
        if options.web:
            socket.create_server(("127.0.0.1", options.web)).close()
    except OSError as error:
        raise CannotRun(f"--web needs a free port: {error.strerror}") from None


async def _test(target: Target, token: str, options: argparse.Namespace, broker: Broker | None = None) -> int:
    outcome = Outcome()
    memory: list[int] = []
    async with prepared(target, token, options) as plan:
        async with worker(plan):
            sampler = asyncio.create_task(_sample_memory(broker, memory))
            exit_code = await run_locust(plan, options, _interruption())
            sampler.cancel()
        outcome.add_journals(plan)
        if not outcome.runs:
            raise CannotRun(f"locust started no users, and ended with code {exit_code}")
        if exit_code:
            outcome.problems.append(f"locust ended with code {exit_code}")
        async with admin_client(target, token, plan.timeout) as admin:
            await outcome.check_stored(plan.worker, admin)
    summary = {"name": plan.name, **outcome.summary(), "broker_megabytes": memory}
    (options.output / "summary.json").write_text(json.dumps(summary, indent=2))
    print(f"{describe(summary)}\nThe report is {options.output / 'report.html'}")
    return 1 if outcome.problems else 0


def _interruption() -> asyncio.Event:
    """The first signal ends the load in good order, and a second gives up."""
    interrupted, test = asyncio.Event(), asyncio.current_task()
    assert test

    def interrupt() -> None:
        if interrupted.is_set():
            test.cancel()
        else:
            print("Finishing. Press Ctrl-C again to give up.", flush=True)
        interrupted.set()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, interrupt)
    return interrupted


async def _sample_memory(broker: Broker | None, megabytes: list[int]) -> None:
    with contextlib.suppress(psutil.Error):
        while broker:
            process = psutil.Process(broker.pid)
            resident = sum(each.memory_info().rss for each in (process, *process.children()))
            megabytes.append(round(resident / 1e6))
            await asyncio.sleep(1)


if __name__ == "__main__":
    sys.exit(main())
