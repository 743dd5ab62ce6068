"""Progress lines for long steps, written to logs rather than to a terminal bar."""

import logging
import resource
import sys
import time
from datetime import timedelta

log = logging.getLogger(__name__)


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def moment(seconds: float) -> str:
    """A place in a video, such as 12:05.3."""
    minutes, rest = divmod(round(seconds, 1), 60)
    return f"{minutes:.0f}:{rest:04.1f}"


def duration(seconds: float) -> str:
    """As a person would say it."""
    for unit, size, least in (("days", 86400, 4), ("hours", 3600, 2), ("minutes", 60, 2)):
        if seconds >= least * size:
            return f"{seconds / size:,.0f} {unit}"
    return "a minute"


def peak_megabytes() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


class Progress:
    """Logs the count, the rate and the time left, at most every `interval` seconds."""

    def __init__(self, what: str, total: int | None, interval: float = 15) -> None:
        self.what, self.total, self.interval = what, total, interval
        self.done, self.waited = 0, 0.0
        self.started = self.reported = time.monotonic()

    @property
    def rate(self) -> float:
        return self.done / max(time.monotonic() - self.started, 1e-9)

    def summary(self) -> str:
        waiting = self.waited / max(time.monotonic() - self.started, 1e-9)
        return (
            f"{self.done:,} {self.what}, {self.rate:,.1f}/s, {waiting:.0%} of the time waiting "
            f"for data, peak memory {peak_megabytes():,.0f} MB"
        )

    def advance(self, count: int = 1, waited: float = 0) -> None:
        """`waited` is the seconds of this step that were spent without input."""
        self.waited += waited
        self.done += count
        if time.monotonic() - self.reported < self.interval:
            return
        self.reported = time.monotonic()
        line = f"{self.done:,} {self.what}, {self.rate:,.0f}/s"
        if self.total and self.done:
            left = max(self.total - self.done, 0) / self.rate
            line += f", {self.done / self.total:.0%} done, {clock(left)} left"
        log.info(line)
