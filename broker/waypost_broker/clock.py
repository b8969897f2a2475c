"""Wall-clock time, which the broker keeps as whole microseconds since the Unix epoch."""

import random
import time

from google.protobuf.timestamp_pb2 import Timestamp

SECOND = 1_000_000


def now() -> int:
    return time.time_ns() // 1000


def after(seconds: float) -> int:
    return now() + int(seconds * SECOND)


def has_passed(moment: int) -> bool:
    """0 stands for "never"."""
    return moment > 0 and moment <= now()


def backoff(failures: int, first_seconds: float, most_seconds: float) -> int:
    """The wait before a retry. It doubles with each failure, and is drawn from the upper half of that."""
    return int(min(first_seconds * 2 ** (failures - 1), most_seconds) * random.uniform(0.5, 1) * SECOND)


def seconds_until(moment: int) -> float:
    return max(0, moment - now()) / SECOND


def moment(given: Timestamp) -> int:
    """Kept within what a column holds."""
    return min(max(given.seconds, 0), 2**40) * SECOND + given.nanos // 1000


def timestamp(moment: int) -> Timestamp | None:
    """None for 0, which stands for "never"."""
    return Timestamp(seconds=moment // SECOND, nanos=moment % SECOND * 1000) if moment else None
