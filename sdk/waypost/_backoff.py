"""How long to wait before trying again."""

import random

# Its own generator, so that processes which seed the global one alike do not retry in step.
_jitter = random.Random()


def backoff_seconds(failures: int, first: float = 0.05, longest: float = 2.0) -> float:
    """Doubles with each earlier failure. Jitter takes off up to half."""
    return min(longest, first * 2.0 ** min(failures, 20)) * _jitter.uniform(0.5, 1)
