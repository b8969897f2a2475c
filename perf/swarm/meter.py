"""Times a generator's calls, and sorts them into successes, expected refusals and failures."""

import itertools
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import gevent
import msgspec
from locust.env import Environment
from locust.exception import StopUser

from perf.swarm.journal import Entry, Started, Stopped, new_stamp
from perf.swarm.plan import Plan
from waypost.errors import Overloaded, RateLimited, VersionError, WaypostError

SPENT = "waypost_spent"
_PROBE_SECONDS = 0.1


class WrongAnswer(Exception):
    """The broker answered, but not as it promises to."""


class Abandoned(Exception):
    """A call was refused or failed, and has been counted."""

    def __init__(self, refusal: WaypostError | None) -> None:
        self.refusal = refusal


class Meter:
    def __init__(self, environment: Environment, plan: Plan, process: int) -> None:
        self._environment = environment
        self._timeout = plan.timeout
        self._calls_left = plan.calls_of(process)
        self._counts: Counter[tuple[str, str, str]] = Counter()
        self._journal = plan.journal_file(process).open("ab")
        self.note(Started())
        self._journal.flush()
        self._lag = 0.0
        self._lag_probe = gevent.spawn(self._measure_lag)

    @contextmanager
    def call(self, edge: str, name: str, *, contended: bool = False) -> Iterator[None]:
        """One call, with the checks of its answer. Only a `contended` write may lose to another."""
        if not self._calls_left:
            raise StopUser
        self._calls_left -= 1
        if not self._calls_left:
            assert self._environment.runner
            self._environment.runner.send_message(SPENT)
        started = time.perf_counter()
        try:
            with self.deadline():
                yield
        except Exception as error:
            raise self.abandon(edge, name, error, _since(started), contended) from None
        self._counts["succeeded", f"{edge} {name}", ""] += 1
        self._fire(edge, name, _since(started), None)

    def deadline(self) -> gevent.Timeout:
        return gevent.Timeout(self._timeout, TimeoutError(f"no answer in {self._timeout:g} s"))

    def delivered(self, edge: str, name: str, stamp: int) -> None:
        self._counts["delivered", f"{edge} {name}", ""] += 1
        self._log_apart("delivery", f"{edge} {name}", round((new_stamp() - stamp) / 1e3, 2))

    def abandon(
        self,
        edge: str,
        name: str,
        error: Exception,
        milliseconds: float | None = None,
        contended: bool = False,
    ) -> Abandoned:
        """Counts the error as a refusal or a failure."""
        if isinstance(error, WaypostError) and _is_expected(error, contended):
            self._counts["refused", f"{edge} {name}", error.reason] += 1
            self._log_apart("refused", f"{edge} {name}: {error.reason}", milliseconds)
            return Abandoned(error)
        self.fail(edge, name, error, milliseconds)
        return Abandoned(None)

    def fail(self, edge: str, name: str, error: BaseException, milliseconds: float | None = None) -> None:
        reason = error.reason if isinstance(error, WaypostError) else type(error).__name__
        self._counts["failed", f"{edge} {name}", reason] += 1
        self._fire(edge, name, milliseconds, f"{reason}: {error}")

    def note(self, entry: Entry) -> None:
        self._journal.write(msgspec.json.encode(entry) + b"\n")

    def close(self, session_calls: int, session_frames: int) -> None:
        self._lag_probe.kill()
        counts = [(*key, count) for key, count in self._counts.items()]
        self.note(Stopped(counts, session_calls, session_frames, not self._calls_left, self._lag))
        self._journal.close()

    def _measure_lag(self) -> None:
        """A busy generator gets to every answer late, which would pass for the broker's latency."""
        total = 0.0
        for probes in itertools.count(1):
            due = time.perf_counter() + _PROBE_SECONDS
            gevent.sleep(_PROBE_SECONDS)
            total += (lag := max(0, _since(due)))
            self._lag = total / probes
            self._log_apart("generator", "lag", lag)

    def _fire(self, edge: str, name: str, milliseconds: float | None, failure: str | None) -> None:
        self._environment.events.request.fire(
            request_type=edge, name=name, response_time=milliseconds, response_length=0, exception=failure
        )

    def _log_apart(self, kind: str, name: str, milliseconds: float | None) -> None:
        """In a row but not in the total, where quick refusals would flatter the rate and the latency."""
        self._environment.stats.get(name, kind).log(milliseconds, 0)  # type: ignore[arg-type]


def _is_expected(error: WaypostError, contended: bool) -> bool:
    if isinstance(error, RateLimited | Overloaded):
        return "retry_after_seconds" in error.details
    return contended and isinstance(error, VersionError)


def _since(started: float) -> float:
    """Rounded, because the web UI can show it whole."""
    return round((time.perf_counter() - started) * 1e3, 2)
