"""Starts the workers, replaces those that die or hang, stops them, and adds up their metrics."""

import asyncio
import contextlib
import gc
import os
import signal
import socket
import sys
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any, NoReturn

import uvloop
from msgspec.structs import replace

from waypost.errors import Unavailable, WaypostError
from waypost_broker.background import Background
from waypost_broker.config import Config, Server
from waypost_broker.logs import log
from waypost_broker.store.backend import NewerFormat
from waypost_broker.workers import totals
from waypost_broker.workers.channel import Channel
from waypost_broker.workers.worker import Ports, Worker, supervised

Serve = Callable[[Config, Worker], Coroutine[Any, Any, None]]

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_MEASURE_SECONDS = 2
_PINGS_TO_MISS = 10
_RETRY_SECONDS = 1
_SPARE_STOP_SECONDS = 30


def supervise(config: Config, ports: Ports, serve: Serve, announce: Callable[[dict[str, str]], None]) -> None:
    """Returns once a signal has stopped all workers."""
    with contextlib.ExitStack() as held:
        held.enter_context(ports.listener)
        config = replace(config, server=_with_reserved_ports(config.server, ports, held))
        loop = held.enter_context(contextlib.closing(asyncio.new_event_loop()))
        # A collection in a worker would copy every shared page that it visits.
        gc.freeze()
        _Supervisor(config, ports, serve, announce, loop).run()


def _with_reserved_ports(server: Server, ports: Ports, held: contextlib.ExitStack) -> Server:
    def reserve(port: int, setting: str) -> int:
        """Without SO_REUSEPORT, so that it fails where another broker listens. It never listens itself."""
        reservation = held.enter_context(socket.socket(ports.listener.family))
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            reservation.bind((ports.listener.getsockname()[0], port))
        except OSError:
            raise Unavailable(
                f"Cannot listen for gRPC on {ports.host}:{port}. Choose another port with {setting}."
            ) from None
        return int(reservation.getsockname()[1])

    server = replace(server, grpc_port=reserve(server.grpc_port, "--grpc-port"))
    if (tls := server.tls) and tls.client_ca_file and not tls.require_client_cert:
        port = reserve(tls.mtls_grpc_port, "server.tls.mtls_grpc_port")
        server = replace(server, tls=replace(tls, mtls_grpc_port=port))
    return server


@dataclass(eq=False)
class _Child:
    pid: int
    end: socket.socket
    channel: Channel
    is_ready: bool = False
    missed_pings: int = 0
    refusal: WaypostError | None = None
    reading: totals.Reading = field(default_factory=list)
    has_measured: asyncio.Event = field(default_factory=asyncio.Event)
    """Clear while it owes a reading."""


class _Supervisor:
    """It forks between runs of its loop, and has no threads, so a worker inherits no work under way."""

    def __init__(
        self,
        config: Config,
        ports: Ports,
        serve: Serve,
        announce: Callable[[dict[str, str]], None],
        loop: asyncio.AbstractEventLoop,
    ) -> None:
        self._config = config
        self._ports = ports
        self._serve = serve
        self._announce = announce
        self._loop = loop
        self._background = Background()
        self._children: list[_Child] = []
        self._retired: totals.Reading = []
        """What the dead had counted."""
        self._changed = asyncio.Event()
        self._scraping = asyncio.Lock()
        self._vacancies = 1
        """The first worker starts alone: it writes the files and migrates, or says why none could start."""
        self._is_announced = self._is_stopping = False
        self._failure: WaypostError | None = None

    def run(self) -> None:
        for number in _SIGNALS:
            self._loop.add_signal_handler(number, self._stop)
        while self._children or not self._is_stopping:
            if self._vacancies and not self._is_stopping:
                self._vacancies -= 1
                self._start_worker()
            else:
                self._changed.clear()
                self._loop.run_until_complete(self._changed.wait())
        self._loop.run_until_complete(self._background.close())
        if self._failure:
            raise self._failure

    def _start_worker(self) -> None:
        ours, theirs = socket.socketpair()
        # Until the worker has dropped our handlers, a signal to it would count as one to us.
        signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
        if not (pid := os.fork()):
            self._work(ours, theirs)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
        theirs.close()
        self._loop.run_until_complete(self._adopt(pid, ours))

    def _work(self, ours: socket.socket, theirs: socket.socket) -> NoReturn:
        async def work() -> None:
            async with supervised(self._ports, theirs) as worker:
                await self._serve(self._config, worker)

        status = 1
        try:
            signal.set_wakeup_fd(-1)
            for number in _SIGNALS:
                signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
            # A worker learns of the supervisor's death when the last copy of that end closes.
            for end in (ours, *(child.end for child in self._children)):
                end.close()
            with contextlib.suppress(WaypostError):
                uvloop.run(work())
                status = 0
        except BaseException:
            log.exception("worker_failed")
        finally:
            sys.stderr.flush()
            os._exit(status)

    async def _adopt(self, pid: int, end: socket.socket) -> None:
        child = _Child(pid, end, await Channel.open(end))
        child.has_measured.set()
        self._children.append(child)
        self._background.spawn(self._follow(child))
        self._background.spawn(self._kill_if_hung(child))
        if self._is_stopping:
            os.kill(pid, signal.SIGTERM)

    async def _follow(self, child: _Child) -> None:
        async for kind, content in child.channel.messages():
            child.missed_pings = 0
            if kind == "ready":
                self._welcome(child, content)
            elif kind == "failed":
                child.refusal = content
            elif kind == "scrape":
                self._background.spawn(self._scrape(child, content))
            elif kind == "measured":
                child.reading = content
                child.has_measured.set()
        self._bury(child)

    async def _kill_if_hung(self, child: _Child) -> None:
        """It counts pings and not time, so that a pause of the whole machine is not held against a worker."""
        while child in self._children:
            if child.missed_pings == _PINGS_TO_MISS:
                log.warning("worker_hung", pid=child.pid)
                os.kill(child.pid, signal.SIGKILL)
                return
            child.missed_pings += 1
            child.channel.send("ping")
            await asyncio.sleep(self._config.server.hung_worker_seconds / _PINGS_TO_MISS)

    def _welcome(self, child: _Child, addresses: dict[str, str]) -> None:
        child.is_ready = True
        log.info("worker_started", pid=child.pid)
        if self._is_announced or self._is_stopping:
            return
        ready, wanted = sum(child.is_ready for child in self._children), self._config.server.workers
        if ready == 1:
            self._open_vacancies(wanted - 1)
        elif ready == wanted:
            self._is_announced = True
            self._announce(addresses)

    def _bury(self, child: _Child) -> None:
        status = os.waitstatus_to_exitcode(os.waitpid(child.pid, 0)[1])
        self._children.remove(child)
        self._retired = totals.combined([self._retired, totals.without_gauges(child.reading)])
        child.has_measured.set()
        self._changed.set()
        if self._is_stopping:
            return
        if self._is_announced and not isinstance(child.refusal, NewerFormat):
            cause = child.refusal.message if child.refusal else ""
            log.warning("worker_died", pid=child.pid, status=status, cause=cause)
            self._loop.call_later(0 if child.is_ready else _RETRY_SECONDS, self._open_vacancies, 1)
        else:
            self._failure = child.refusal or Unavailable(f"A worker ended with status {status} at the start.")
            self._stop()

    def _open_vacancies(self, count: int) -> None:
        self._vacancies += count
        self._changed.set()

    async def _scrape(self, asker: _Child, number: int) -> None:
        async with self._scraping:
            for child in self._children:
                if child.has_measured.is_set():
                    child.has_measured.clear()
                    child.channel.send("measure")
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_MEASURE_SECONDS):
                    for child in list(self._children):
                        await child.has_measured.wait()
            readings = [
                child.reading if child.has_measured.is_set() else totals.without_gauges(child.reading)
                for child in self._children
            ]
            text = totals.as_text(totals.combined([self._retired, *readings]))
            asker.channel.send("totals", (number, text))

    def _stop(self) -> None:
        if not self._is_stopping:
            self._is_stopping = True
            self._changed.set()
            # Or connections would queue on it after the workers have stopped taking them.
            self._ports.listener.close()
            self._signal_all(signal.SIGTERM)
            server = self._config.server
            patience = server.drain_seconds + 4 * server.shutdown_seconds + _SPARE_STOP_SECONDS
            self._loop.call_later(patience, self._signal_all, signal.SIGKILL)

    def _signal_all(self, number: int) -> None:
        for child in self._children:
            os.kill(child.pid, number)
