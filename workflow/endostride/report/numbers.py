"""Numbers for a table, which put their own caveats in its notes."""

import math
from collections.abc import Sequence

import numpy as np

from endostride.metrics.clock import CLOCKS
from endostride.report.results import Results
from endostride.report.summary import Key
from endostride.report.table import UNDEFINED, Table, bounds, mean_and_sd, number

NOT_RUN = "–"
_RIVALS = (
    *((suffix, "*", "that time in the video") for suffix in CLOCKS),
    ("_site_only", "‡", "that site"),
)


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


class Numbers:
    def __init__(self, results: Results, table: Table, per_cent: bool = False) -> None:
        self.results, self.table = results, table
        self._scale, self._digits = (100, 1) if per_cent else (1, 3)

    def score(self, key: Key, digits: int | None = None, spread: bool = True) -> str:
        """Mean ± SD over seeds, marked if class balance, the clock or the site does as well."""
        results, digits = self.results, self._digits if digits is None else digits
        values = self._scale * results.values(key)
        text = mean_and_sd(values, digits) if spread else number(values.mean(), digits)
        for note in results.notes(key):
            self.table.note(f"Undefined: {note}." if text == UNDEFINED else f"{capital(note)}.")
        if any(results.rows(key).get("diagnostic", ())):
            return text
        if not results.beats_constant(key):
            self.table.note("† Not clearly better than always giving the same answer.")
            return f"{text}†"
        for suffix, mark, what in _RIVALS:
            if results.is_no_better(key, results.mean(key._replace(metric=key.metric + suffix))):
                self.table.note(f"{mark} No better than the usual class at {what}.")
                return text + mark
        return text

    def fixed(self, key: Key, digits: int | None = None) -> str:
        """A number that no seed changes, such as a prevalence."""
        return self.score(key, digits, spread=False)

    def interval(self, key: Key, digits: int = 2) -> str:
        """Empty if there is none."""
        interval = self.results.interval(key)
        if math.isnan(interval.low):
            if not math.isnan(interval.mean):
                self.table.note(f"No interval: {interval.note}.")
            return ""
        self.table.note(interval.note and f"Intervals are {interval.note}.")
        return bounds(interval, digits=digits, scale=self._scale)

    def with_interval(self, key: Key, digits: int = 2) -> str:
        return f"{self.fixed(key)} {self.interval(key, digits)}".strip()

    def difference(self, key: Key, other: Key) -> tuple[str, str]:
        """The paired difference, and its interval, which is empty if none can be given."""
        own, theirs = map(self.results.values, (key, other))
        seeds = max(len(own), len(theirs))
        change = self._scale * (np.resize(own, seeds) - np.resize(theirs, seeds))
        metric = self.results.metric(key.task, key.metric)
        if metric and metric.is_reference:
            return number(change.mean(), self._digits, signed=True), ""
        interval = self.results.difference(key, other)
        if (text := mean_and_sd(change, self._digits, signed=True)) == UNDEFINED:
            return text, ""
        if math.isnan(interval.low):
            self.table.note(
                f"A difference may be chance where it has no interval: {interval.note}."
            )
            return text, ""
        self.table.note(interval.note and f"Do not draw conclusions yet: {interval.note}.")
        return text, bounds(interval, True, self._digits, self._scale)

    def difference_rows(
        self, label: Sequence[str], pairs: Sequence[tuple[Key, Key | None]]
    ) -> list[list[str]]:
        """The Δ row, and under it the paired intervals if there are any."""
        found = [self.difference(key, other) if other else (NOT_RUN, "") for key, other in pairs]
        deltas, intervals = zip(*found, strict=True)
        under = ["95% interval of Δ", *("" for _ in label[1:]), *intervals]
        return [[*label, *deltas], under] if any(intervals) else [[*label, *deltas]]
