"""The command line of `make load`."""

import argparse
import math
import re
from collections.abc import Callable, Collection
from pathlib import Path

from perf.swarm.plan import KINDS, SHAPES, WORK

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600}
_HOST = r"(?:[\w.-]+|\[[0-9A-Fa-f:.]+\])"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m perf.swarm", description="Load-test Waypost with locust."
    )
    add = parser.add_argument_group("load").add_argument
    add("--shape", choices=SHAPES, default="steady")
    add("--kinds", type=_some_of(KINDS), default=list(KINDS), help=f"of {','.join(KINDS)} (all)")
    add("--users", type=_at_least(1), default=70, help="the most at once, in all processes (%(default)s)")
    add("--spawn-rate", type=_at_least(1), default=50, help="users that start each second (%(default)s)")
    add(
        "--rate", type=_at_least(0, float), default=4.0, help="each user's turns a second, 0 for no pause (4)"
    )
    add("--work", type=_some_of(WORK), default="write,write,write,read,task", help="in turn (%(default)s)")
    add("--contexts", type=_at_least(1), default=10, help="each user's own (%(default)s)")
    add("--hot-contexts", type=_at_least(1), default=4, help="shared under contention (%(default)s)")
    add("--run-time", type=_duration, help="such as 90s, 20m or 2h (30s, or 20m for a soak)")
    add("--max-calls", type=_at_least(1), default=1_000_000, help="ends a run early (%(default)s)")
    add("--timeout", type=_at_least(0.1, float), default=15.0, help="seconds until a call has failed (15)")
    add("--processes", type=_at_least(1), default=1, help="that generate the load (%(default)s)")
    add = parser.add_argument_group("a broker that this starts, on loopback").add_argument
    add("--store", choices=("sqlite", "postgres"), help="(sqlite)")
    add("--config", type=_file, help="its config file")
    add = parser.add_argument_group("or a broker of yours").add_argument
    add("--url", type=_url, help="its HTTP address. With https, gRPC uses TLS too")
    add("--address", type=_address, help="its gRPC address, as HOST:PORT")
    add("--token-file", type=_file, help="an administrator's token (the variable WAYPOST_TOKEN)")
    add("--ca-file", type=_file, help="the authorities to trust (the public ones)")
    add = parser.add_argument_group("results").add_argument
    add("--web", type=_port, nargs="?", const=8089, metavar="PORT", help="start runs from the web UI (8089)")
    add("--output", type=Path, default=Path("perf/results/load"), help="a folder (%(default)s)")

    options = parser.parse_args()
    options.kinds = list(dict.fromkeys(options.kinds))
    options.run_time = options.run_time or (1200 if options.shape == "soak" else 30)
    if bool(options.url) != bool(options.address):
        parser.error("a broker of yours needs both --url and --address")
    if options.url and (options.store or options.config):
        parser.error("--store and --config are for a broker that this starts, so they do not go with --url")
    if options.token_file and not options.url:
        parser.error("--token-file goes with --url")
    if options.ca_file and (options.url or "").startswith("http:"):
        parser.error("--ca-file needs a --url that starts with https://")
    if options.users < len(options.kinds):
        parser.error(f"{len(options.kinds)} kinds need as many --users. Choose fewer with --kinds")
    if min(options.users, options.max_calls) < options.processes:
        parser.error("--users and --max-calls must each be at least --processes")
    return options


def _at_least(least: float, kind: Callable[[str], float] = int) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= (value := kind(text)) < math.inf:
            raise argparse.ArgumentTypeError(f"must be {least} or more")
        return value

    return number


def _some_of(known: Collection[str]) -> Callable[[str], list[str]]:
    def names(text: str) -> list[str]:
        for name in (given := text.split(",")):
            if name not in known:
                raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(known)}")
        return given

    return names


def _duration(text: str) -> int:
    if not (match := re.fullmatch(r"([1-9][0-9]*)([smh]?)", text)):
        raise argparse.ArgumentTypeError("must be like 90s, 20m or 2h")
    return int(match[1]) * _SECONDS[match[2]]


def _port(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) < 2**16):
        raise argparse.ArgumentTypeError("the port must be from 1 to 65535")
    return int(text)


def _file(text: str) -> str:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"{text} is not a file")
    return str(Path(text).resolve())


def _address(text: str) -> str:
    if not (match := re.fullmatch(f"{_HOST}:(.*)", text)):
        raise argparse.ArgumentTypeError("must be like HOST:50051")
    _port(match[1])
    return text


def _url(text: str) -> str:
    if not (match := re.fullmatch(f"https?://{_HOST}(?::([^/]*))?/?", text)):
        raise argparse.ArgumentTypeError("must be like http://HOST:8080 or https://HOST, with no path")
    _port(match[1] or "80")
    return text.rstrip("/").lower()
