"""Runs a broker as a process of its own, or as several, until it is told to stop."""

import asyncio
import functools
import gc
import json
import signal
import sys

import uvloop

from waypost_broker.app import serving
from waypost_broker.config import Config
from waypost_broker.edges.listener import listen
from waypost_broker.logs import configure_logging, log
from waypost_broker.workers.supervisor import supervise
from waypost_broker.workers.worker import Worker


def run(config: Config) -> None:
    configure_logging(config.logging.level)
    if config.server.workers > 1:
        supervise(config, listen(config.server), _run_until_signal, functools.partial(_announce, config))
    else:
        uvloop.run(_run_until_signal(config))


def _announce(config: Config, addresses: dict[str, str]) -> None:
    print(json.dumps({"event": "ready", **addresses}), flush=True)
    if sys.stderr.isatty():
        sign_in = "" if config.server.dev else f", with the token in {config.storage.data_dir}/admin.token"
        print(f"Waypost is ready. Open {addresses['http']}/studio/{sign_in}.", file=sys.stderr)


async def _run_until_signal(config: Config, worker: Worker | None = None) -> None:
    stop = asyncio.Event()
    async with serving(config, worker, stop=stop) as addresses:
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        # What start-up made lives for good, and would only lengthen every collection.
        gc.freeze()
        (worker.announce if worker else functools.partial(_announce, config))(addresses)
        await stop.wait()
        log.info("stopping")
