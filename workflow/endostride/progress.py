"""Progress lines for long steps, written to logs rather than to a terminal bar."""

import logging
import time
from datetime import timedelta

log = logging.getLogger(__name__)


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


class Progress:
    """Logs the count, the rate and the time left, at most every `interval` seconds."""

    def __init__(self, what: str, total: int | None, interval: float = 15) -> None:
        self.what, self.total, self.interval = what, total, interval
        self.done = 0
        self.started = self.reported = time.monotonic()

    @property
    def rate(self) -> float:
        return self.done / max(time.monotonic() - self.started, 1e-9)

    def advance(self, count: int = 1) -> None:
        self.done += count
        if time.monotonic() - self.reported < self.interval:
            return
        self.reported = time.monotonic()
        line = f"{self.done:,} {self.what}, {self.rate:,.0f}/s"
        if self.total and self.done:
            left = max(self.total - self.done, 0) / self.rate
            line += f", {self.done / self.total:.0%} done, {clock(left)} left"
        log.info(line)
