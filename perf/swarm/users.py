"""The kinds of locust user. Each checks every answer that it gets."""

import contextlib
import itertools
import random
import time
from collections import deque
from dataclasses import dataclass
from typing import Any, ClassVar

import gevent
from gevent.event import Event
from locust import User, task
from locust.env import Environment

from perf.swarm.edges import A2aEdge, Document, ProtobufEdge, RestEdge, TaskNews, Versions
from perf.swarm.journal import Accepted, Written, new_stamp, stamp_of
from perf.swarm.meter import Abandoned, Meter, WrongAnswer
from perf.swarm.plan import Plan
from perf.swarm.wires import Http, Session, Unary
from perf.workload import document, step
from waypost.errors import VersionError
from waypost.keys import load_key

_REST_SECONDS = 0.25
"""Between two writes of a user's own context, which keeps it under the default limit of 5 a second."""
_AFTER_FAILURE_SECONDS = 0.2
_LONGEST_WAIT_SECONDS = 30


class Generator:
    """What the users of one process share during one run: an identity, its connections and a meter."""

    def __init__(self, environment: Environment, plan: Plan, process: int) -> None:
        self.plan = plan
        self.meter = Meter(environment, plan, process)
        key = load_key(plan.key_file(plan.agent(process)))
        self._unary = Unary(plan.target, key)
        self._session = Session(plan.target, key)
        self._http = Http(plan.target, key)
        self.edges: dict[str, ProtobufEdge | RestEdge] = {
            "grpc": ProtobufEdge(self._unary),
            "session": ProtobufEdge(self._session),
            "rest": RestEdge(self._http),
        }
        self.a2a = A2aEdge(self._http, self._unary)

    def close(self) -> None:
        self.meter.close(self._session.calls, self._session.frames)
        for wire in (self._unary, self._session, self._http):
            wire.close()


@dataclass
class Held:
    """A context, as one user last knew it."""

    context_id: str
    version: int
    shared: bool = False
    free_at: float = 0


class PacedUser(User):
    """Takes `--rate` turns a second, and waits out the broker's retry hints."""

    abstract = True
    generator: ClassVar[Generator]

    def __init__(self, environment: Environment) -> None:
        super().__init__(environment)
        self.plan, self.meter = self.generator.plan, self.generator.meter
        assert environment.parsed_options
        self.options = environment.parsed_options
        self._rate = self.options.rate
        self._next_turn = time.monotonic()
        self._begun = False

    def wait_time(self) -> float:
        return max(0, self._next_turn - time.monotonic())

    @task
    def turn(self) -> None:
        interval = 1 / self._rate if self._rate > 0 else 0
        if not self._begun:
            # Users that start together must not keep step.
            self._begun = True
            self._next_turn += random.uniform(0, interval)
            return
        self._next_turn += interval
        try:
            self.act()
        except Abandoned as abandoned:
            refusal = abandoned.refusal
            pause = refusal.details.get("retry_after_seconds", 0) if refusal else _AFTER_FAILURE_SECONDS
            self.rest_until(time.monotonic() + pause * random.uniform(1, 1.5))
        # Turns that a slow answer used up are not made up for.
        self.rest_until(time.monotonic())

    def rest_until(self, moment: float) -> None:
        self._next_turn = max(self._next_turn, moment)

    def act(self) -> None:
        raise NotImplementedError

    def check_completed(self, task_id: str, given: Document, news: TaskNews) -> None:
        if news.state != "completed":
            raise WrongAnswer(f"the task is {news.state}")
        self.meter.note(Accepted(task_id, completed=True))
        if news.output != step(given):
            raise WrongAnswer("the task's output is not the worker's")


class NativeUser(PacedUser):
    """Goes through `--work` on contexts of its own, or under contention on those of everyone."""

    abstract = True
    edge_name: ClassVar[str]

    def __init__(self, environment: Environment) -> None:
        super().__init__(environment)
        self.edge = self.generator.edges[self.edge_name]
        self._work = itertools.cycle(self.plan.work)
        self.contended = self.options.shape == "contention"
        hot = self.plan.hot_contexts if self.contended else []
        self.held = deque(Held(context_id, 1, shared=True) for context_id in random.sample(hot, len(hot)))

    def act(self) -> None:
        {"write": self.write, "read": self.read, "task": self.run_task}[next(self._work)]()

    def write(self) -> None:
        if self.contended or (
            len(self.held) >= self.plan.contexts and self.held[0].free_at <= time.monotonic()
        ):
            self.held.rotate(-1)
            self.replace(self.held[-1])
        else:
            self.create()

    def create(self) -> None:
        stamp = new_stamp()
        with self.meter.call(self.edge_name, "create"):
            context_id = self.edge.create(self.plan.schema, document(stamp, 0))
        self.meter.note(Written(context_id, 1, stamp))
        self.held.append(Held(context_id, 1, free_at=time.monotonic() + _REST_SECONDS))

    def replace(self, held: Held) -> None:
        stamp, base = new_stamp(), held.version
        try:
            with self.meter.call(self.edge_name, "write", contended=held.shared):
                version = self.edge.replace(held.context_id, base, document(stamp, base))
                self.meter.note(Written(held.context_id, version, stamp))
                if version != base + 1:
                    raise WrongAnswer("the write did not make the next version")
        except Abandoned as abandoned:
            if isinstance(abandoned.refusal, VersionError):
                held.version = abandoned.refusal.current_version
            elif abandoned.refusal is None and not held.shared:
                # The write may or may not have been stored, so the version is no longer known.
                self.held.remove(held)
            raise
        held.version, held.free_at = max(held.version, version), time.monotonic() + _REST_SECONDS

    def read(self) -> None:
        if not self.held:
            self.create()
        held = random.choice(self.held)
        known = held.version
        with self.meter.call(self.edge_name, "read"):
            version, data = self.edge.read(held.context_id)
            if version < known or data != document(stamp_of(data), version - 1):
                raise WrongAnswer("the read is behind a write that was acknowledged, or has other data")
        held.version = max(held.version, version)

    def run_task(self) -> None:
        given = document(new_stamp(), 0)
        task_id = self.submit(given)
        with self.meter.call(self.edge_name, "await task"):
            while (news := self.edge.wait(task_id, _LONGEST_WAIT_SECONDS)).state in ("submitted", "working"):
                pass
            self.check_completed(task_id, given, news)

    def submit(self, given: Document) -> str:
        with self.meter.call(self.edge_name, "submit task"):
            task_id = self.edge.submit(self.plan.worker, given)
        self.meter.note(Accepted(task_id, completed=False))
        return task_id


class Watcher(NativeUser):
    """Keeps a watch open on one context, which it writes too, and follows its tasks' events."""

    abstract = True

    def __init__(self, environment: Environment) -> None:
        super().__init__(environment)
        self._reader: gevent.Greenlet[..., Any] | None = None
        self._seen = 0
        self._news = Event()
        while len(self.held) > 1:
            self.held.pop()

    def act(self) -> None:
        try:
            if not self.held:
                self.on_stop()
                self.create()
            elif self._reader is None:
                self._open_watch(self.held[0])
            elif self._reader.dead:
                broken, self._reader = self._reader, None
                raise broken.get()
            else:
                super().act()
        finally:
            if self.held:
                self.rest_until(self.held[0].free_at)

    def write(self) -> None:
        held, reader = self.held[0], self._reader
        assert reader is not None
        either: list[Any] = [self._news, reader]
        self.replace(held)
        try:
            with self.meter.deadline():
                while self._seen < held.version and not reader.dead:
                    self._news.clear()
                    gevent.wait(either, count=1)
        except TimeoutError as error:
            self.on_stop()
            raise self.meter.abandon(self.edge_name, "watch context", error) from None

    def run_task(self) -> None:
        stamp = new_stamp()
        given = document(stamp, 0)
        task_id, news = self.submit(given), TaskNews("without events", None)
        with (
            self.meter.call(self.edge_name, "watch task"),
            contextlib.closing(self.edge.watch_task(task_id)) as events,
        ):
            for expected, news in enumerate(events, 1):
                if news.event != expected:
                    raise WrongAnswer("the task's stream has a gap or a repeat")
            self.check_completed(task_id, given, news)
        self.meter.delivered(self.edge_name, "task result", stamp)

    def on_stop(self) -> None:
        if self._reader is not None:
            self._reader.kill()
            self._reader = None

    def _open_watch(self, held: Held) -> None:
        """It asks for the current version again, whose arrival shows that the watch is open."""
        self.read()
        versions = self.edge.watch_context(held.context_id, held.version - 1)
        with self.meter.call(self.edge_name, "open watch"):
            first = next(versions, None)
            if first is None or first.number != held.version:
                raise WrongAnswer("the watch did not start where it was asked to")
        self._seen = first.number
        self._reader = gevent.spawn(self._follow, held, versions, new_stamp())

    def _follow(self, held: Held, versions: Versions, opened: int) -> Abandoned:
        try:
            with contextlib.closing(versions):
                for number, data in versions:
                    if number != self._seen + 1:
                        raise WrongAnswer("the watch has a gap or a repeat")
                    self._seen, held.version = number, max(held.version, number)
                    self._news.set()
                    # Catching up on earlier writes says nothing of delivery.
                    if (stamp := stamp_of(data)) >= opened:
                        self.meter.delivered(self.edge_name, "context version", stamp)
            raise WrongAnswer("the watch ended")
        except Exception as error:
            return self.meter.abandon(self.edge_name, "watch context", error)


class GrpcUser(NativeUser):
    edge_name = "grpc"


class SessionUser(NativeUser):
    edge_name = "session"


class RestUser(NativeUser):
    edge_name = "rest"


class GrpcWatcher(Watcher):
    edge_name = "grpc"


class SessionWatcher(Watcher):
    edge_name = "session"


class RestWatcher(Watcher):
    edge_name = "rest"


class A2aUser(PacedUser):
    """Sends the worker a message on each of A2A's bindings in turn."""

    def __init__(self, environment: Environment) -> None:
        super().__init__(environment)
        self._bindings = itertools.cycle(A2aEdge.BINDINGS)

    def act(self) -> None:
        binding, given = next(self._bindings), document(new_stamp(), 0)
        with self.meter.call("a2a", f"send on {binding}"):
            task_id, news = self.generator.a2a.send(binding, self.plan.worker, given)
            self.check_completed(task_id, given, news)
