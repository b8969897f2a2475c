"""What locust loads. `--processes` forks after this import, and gRPC must not have started by then."""

import logging
import sys
from argparse import ArgumentParser
from typing import Any

import gevent
import gevent.socket
import grpc.experimental.gevent
from locust import LoadTestShape, events, stats
from locust.env import Environment
from locust.runners import MasterRunner, WorkerRunner

from perf.swarm import users
from perf.swarm.meter import SPENT
from perf.swarm.plan import KINDS, SHAPES, Plan
from perf.swarm.shapes import users_at

PLAN = Plan.load()
# Locust takes the user classes that it finds in this module.
globals().update({name: getattr(users, name) for name in KINDS.values()})

# Locust's own buckets are whole milliseconds, which is most of a call.
stats.bucket_response_time = lambda milliseconds: float(f"{milliseconds:.2g}")  # type: ignore[assignment, return-value]


class Shape(LoadTestShape):
    """Reads its options on each tick, since the web UI sets them anew for each run."""

    use_common_options = True
    over = False
    leaving = False

    def __init__(self) -> None:
        super().__init__()
        self._last = (0, 0.0)

    def tick(self) -> tuple[int, float] | None:
        options, seconds = self.runner.environment.parsed_options, self.get_run_time()
        if self.runner.shape_last_tick is None:
            self.over, self._last = False, (0, 0.0)
        if min(options.num_users, options.spawn_rate) <= 0:
            logging.error("The number of users and the ramp must be more than 0")
            return None
        if self.over or self.leaving or seconds >= options.run_time:
            return None
        count = users_at(
            options.shape,
            seconds,
            users=options.num_users,
            spawn_rate=options.spawn_rate,
            run_time=options.run_time,
        )
        # Each change is made in one step. Locust's own ramp would hold up the ticks, and so the end.
        if count != self._last[0]:
            self._last = (count, float(abs(count - self._last[0])))
        return self._last


@events.init_command_line_parser.add_listener
def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--shape", choices=SHAPES, default=SHAPES[0])
    parser.add_argument("--rate", type=float, default=0.0, help="Turns a second for each user. 0 is no pause")


@events.init.add_listener
def set_up(environment: Environment, **_: Any) -> None:
    runner = environment.runner
    if not isinstance(runner, MasterRunner):
        # After the fork, because it keeps this process's pool of threads.
        grpc.experimental.gevent.init_gevent()
        _generate(environment)
    if isinstance(runner, WorkerRunner):
        runner.register_message("waypost_stop", lambda **_: runner.stop(), concurrent=True)
    else:
        _lead(environment)


def _generate(environment: Environment) -> None:
    runner = environment.runner

    @events.test_start.add_listener
    def connect(**_: Any) -> None:
        users.PacedUser.generator = users.Generator(environment, PLAN, runner.worker_index)

    @events.user_error.add_listener
    def count_bug(exception: Exception, **_: Any) -> None:
        users.PacedUser.generator.meter.fail("locust", "user", exception)

    @events.test_stop.add_listener
    def disconnect(**_: Any) -> None:
        if generator := vars(users.PacedUser).get("generator"):
            del users.PacedUser.generator
            generator.close()
        if isinstance(runner, WorkerRunner):
            report: dict[str, Any] = {}
            events.report_to_master.fire(client_id=runner.client_id, data=report)
            runner.send_message("stats", report)
            # A worker would sleep this long before it took another run, though its users have all ended.
            environment.stop_timeout = 0


def _lead(environment: Environment) -> None:
    runner, shape = environment.runner, environment.shape_class

    def end_run(**_: Any) -> None:
        shape.over = True

    def leave_with_launcher() -> None:
        """The launcher closes this pipe on Ctrl-C. A signal would cut calls short."""
        gevent.socket.wait_read(sys.stdin.fileno())
        shape.leaving = True
        if environment.web_ui:
            runner.quit()
            environment.web_ui.stop()

    @events.test_start.add_listener
    def keep_host(**_: Any) -> None:
        if environment.host != PLAN.target.url:
            logging.warning("The host stays %s, where the users' keys are registered", PLAN.target.url)
            environment.host = PLAN.target.url

    @events.test_stop.add_listener
    def await_last_reports(**_: Any) -> None:
        """Left to itself, a master that quits gives its workers half a second."""
        if isinstance(runner, MasterRunner):
            runner.send_message("waypost_stop")
            with gevent.Timeout(PLAN.timeout + 5, False):  # type: ignore[arg-type]
                while runner.user_count:
                    gevent.sleep(0.02)

    runner.register_message(SPENT, end_run)
    gevent.spawn(leave_with_launcher)
