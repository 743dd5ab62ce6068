"""Progress lines for long steps, written to logs rather than to a terminal bar."""

import logging
import resource
import sys
import time
from datetime import timedelta

log = logging.getLogger(__name__)

_UNITS = (("days", 86400, 4), ("hours", 3600, 2), ("minutes", 60, 2))
"""Each unit's name, its length in seconds, and the smallest number of it that is used."""


def clock(seconds: float) -> str:
    """Returns a length of time to the second, such as "1:02:05"."""
    return str(timedelta(seconds=round(seconds)))


def moment(seconds: float) -> str:
    """Returns a time in a video as minutes and seconds, such as "12:05.3"."""
    minutes, rest = divmod(round(seconds, 1), 60)
    return f"{minutes:.0f}:{rest:04.1f}"


def duration(seconds: float) -> str:
    """Returns a rough length of time in words, such as "3 hours". The least is "a minute"."""
    for unit, unit_seconds, smallest in _UNITS:
        if seconds >= smallest * unit_seconds:
            return f"{seconds / unit_seconds:,.0f} {unit}"
    return "a minute"


def peak_megabytes() -> float:
    """Returns the most resident memory that this process has had, in MiB."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # macOS counts in bytes, and Linux in kilobytes.
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


class Progress:
    """Logs the count, the rate and the time left, at most every `interval` seconds."""

    def __init__(self, what: str, total: int | None, interval: float = 15) -> None:
        """`what` names the things that are counted. `total` is None if it is not known."""
        self.what = what
        self.total = total
        self.interval = interval
        self.done = 0
        self.waited = 0.0
        self.started = time.monotonic()
        self.reported = self.started

    def _elapsed(self) -> float:
        """Returns the seconds since the start. They are never 0, so they can be divided by."""
        return max(time.monotonic() - self.started, 1e-9)

    @property
    def rate(self) -> float:
        """Returns the mean count per second since the start."""
        return self.done / self._elapsed()

    def summary(self) -> str:
        """Returns a line with the count, the rate, the share of waiting and the peak memory."""
        waiting = self.waited / self._elapsed()
        return (
            f"{self.done:,} {self.what}, {self.rate:,.1f}/s, {waiting:.0%} of the time waiting "
            f"for data, peak memory {peak_megabytes():,.0f} MB"
        )

    def advance(self, count: int = 1, waited: float = 0) -> None:
        """Adds `count` to what is done, and logs a line if one is due.

        `waited` is the seconds of this step that were spent waiting for input.
        """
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
