"""Stops requests to a server that keeps failing, so that callers are told at once."""

import functools
import time

from waypost.errors import ToolUnavailable
from waypost_broker import metrics
from waypost_broker.config import Tools
from waypost_broker.gate.call import DEFAULT_TENANT
from waypost_broker.gate.tenancy import OTHERS
from waypost_broker.logs import log


class Breaker:
    """It opens after some failures in a row. After each cool-down, one request goes through as a trial."""

    def __init__(self, tenant: str, server: str, config: Tools) -> None:
        self._labels = {"tenant": tenant, "server": server}
        shown = (tenant, server) if tenant == DEFAULT_TENANT else (OTHERS, OTHERS)
        self._gauge = functools.partial(metrics.TOOL_CIRCUIT_OPEN.labels, *shown)
        self._config = config
        self._failures = 0
        self._trial_at = 0.0
        self._on_trial = False

    @property
    def is_open(self) -> bool:
        return self._tripped and (self._on_trial or time.monotonic() < self._trial_at)

    @property
    def _tripped(self) -> bool:
        return self._failures >= self._config.breaker_failures

    def admit(self) -> bool:
        """Whether the request is the trial, which `end_trial` must then follow."""
        if self.is_open:
            raise ToolUnavailable(
                f"The server {self._labels['server']} keeps failing, so nothing is sent to it for now.",
                server=self._labels["server"],
                circuit_open=True,
                retry_after_seconds=round(max(0.1, self._trial_at - time.monotonic()), 1),
            )
        self._on_trial = self._tripped
        return self._on_trial

    def end_trial(self) -> None:
        self._on_trial = False

    def succeeded(self) -> None:
        if self._tripped:
            log.info("circuit_closed", **self._labels)
            self._gauge().dec()
        self._failures = 0

    def failed(self, cause: str) -> None:
        self._failures += 1
        self._trial_at = time.monotonic() + self._config.breaker_seconds
        if self._failures == self._config.breaker_failures:
            log.warning("circuit_opened", cause=cause, **self._labels)
            self._gauge().inc()
