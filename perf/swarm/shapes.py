"""How many users each shape has at each moment. It does not import locust."""

import math

_SOAK_WAVES = 20
_SHORTEST_WAVE_SECONDS = 4
"""Locust asks once a second, and would miss the dip of a shorter one."""


def users_at(shape: str, seconds: float, *, users: int, spawn_rate: float, run_time: float) -> int:
    """`users` is the most that any shape has."""
    ramp, progress = math.ceil(spawn_rate * (int(seconds) + 1)), seconds / run_time
    if shape == "spike":
        return users if 1 / 3 <= progress < 2 / 3 else min(math.ceil(users / 5), ramp)
    wave = max(run_time / _SOAK_WAVES, _SHORTEST_WAVE_SECONDS)
    if shape == "soak" and seconds % wave >= wave * 0.75:
        # Users that leave and return open new watches and contexts, which is how leaks show.
        return min(users - users // 4, ramp)
    return min(users, ramp)
