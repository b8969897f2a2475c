"""What processes have used, from /proc. Linux only."""

import contextlib
import os
import time
from collections.abc import Iterable
from pathlib import Path


def cpu_seconds(pids: Iterable[int]) -> float:
    """Of the processes and their children, living or not."""
    seconds, ticks, wanted = 0.0, 0, set(pids)
    if not wanted:
        return 0
    for file in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            _, parent, *fields = file.read_text().rpartition(")")[2].split()
            if wanted & {pid := int(file.parent.name), int(parent)}:
                # The clock that clock_getcpuclockid(3) gives. /proc counts in steps of 10 ms.
                seconds += time.clock_gettime(~pid << 3 | 2)
                ticks += sum(map(int, fields[11:13]))
    return seconds + ticks / os.sysconf("SC_CLK_TCK")


def resident_megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def stolen_seconds() -> float:
    """How long a virtual machine's cores have had work but no real core to do it on."""
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")
