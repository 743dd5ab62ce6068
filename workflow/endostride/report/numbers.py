"""Numbers for a table, which put their own caveats in its notes."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from endostride.metrics.clock import CLOCKS
from endostride.probes.thresholds import YES_OR_NO_KINDS
from endostride.report.choices import choices_of, exceptions, threshold_rule
from endostride.report.references import SITE_ONLY
from endostride.report.results import Results
from endostride.report.summary import Key
from endostride.report.table import UNDEFINED, Table, bounds, mean_and_sd, number
from endostride.report.wording import capital, counted_range
from endostride.study.record import combined

NOT_RUN = "–"
_RIVALS = (
    *((suffix, "*", "that time in the video") for suffix in CLOCKS),
    (SITE_ONLY, "‡", "that site"),
)


def tested_on(
    results: Results, keys: Sequence[Key], spread: bool, patients: Collection[int] = ()
) -> str:
    """Returns the end of a caption: the patients and seeds behind these numbers.

    `spread` says whether the table shows an SD. `patients` replaces the counts of the numbers.
    """
    patients = patients or results.counts(keys) or {results.test_patients}
    text = f"on {results.data_name()}, {counted_range(patients, f'held-out {results.noun}')}"
    if folds := results.study.folds:
        text += f" in {len(folds)} folds"
        if results.config.split.folds == "site":
            text += " that each leave out a site"
    seeds = max((len(results.values(key)) for key in keys), default=1)
    if seeds > 1:
        return f"{text}; mean{' ± SD' if spread else ''} over {seeds} seeds"
    entries = (results.entries.get(key.cell) for key in keys)
    return f"{text}; one seed" if any(entry and entry.seeded for entry in entries) else text


class Numbers:
    """Writes a table's numbers, and remembers which, so that its caption can say what they are."""

    def __init__(self, results: Results, table: Table, per_cent: bool = False) -> None:
        self.results, self.table = results, table
        self._scale, self._digits = (100, 1) if per_cent else (1, 3)
        self._shown: list[Key] = []
        self._has_spread = False

    def finish(self, subject: str, more: str = "") -> None:
        """Gives the table its caption, and its notes on how the probes made their choices.

        `subject` says what the numbers are, and `more` is added at the caption's end.
        """
        results = self.results
        self.table.caption = f"{subject} {tested_on(results, self._shown, self._has_spread)}{more}."
        self.explain_choices()

    def explain_choices(self) -> None:
        """Notes the threshold of the scores that were written, and any choice not made on val."""
        results = self.results
        cells = {}
        for key in self._shown:
            metric = results.metric(key.task, key.metric)
            for cell in combined(key.cell, results.config.compared_strides):
                if not (entry := results.entries.get(cell)) or entry.diagnostic:
                    continue
                cells[cell] = entry
                answers_yes_or_no = entry.task.kind in YES_OR_NO_KINDS and entry.decides
                if answers_yes_or_no and metric and metric.needs_decisions:
                    self.table.note(threshold_rule(results, entry.decides_at_half))
        for sentence in exceptions(results, choices_of(results, cells)):
            self.table.note(sentence)

    def score(self, key: Key, digits: int | None = None, spread: bool = True) -> str:
        """Mean ± SD over seeds, marked if class balance, the clock or the site does as well."""
        results, digits = self.results, self._digits if digits is None else digits
        values = self._scale * results.values(key)
        text = mean_and_sd(values, digits) if spread else number(values.mean(), digits)
        self._shown.append(key)
        self._has_spread |= spread and len(values) > 1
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
        self._has_spread |= seeds > 1
        if (text := mean_and_sd(change, self._digits, signed=True)) == UNDEFINED:
            return text, ""
        if math.isnan(interval.low):
            self.table.note(
                f"A difference may be chance where it has no interval: {interval.note}."
            )
            return text, ""
        self.table.note(interval.note and f"Not every Δ can be tested: {interval.note}.")
        return text, bounds(interval, True, self._digits, self._scale)

    def difference_rows(
        self, label: Sequence[str], pairs: Sequence[tuple[Key, Key | None]]
    ) -> list[list[str]]:
        """The Δ row, and under it the paired intervals if there are any."""
        found = [self.difference(key, other) if other else (NOT_RUN, "") for key, other in pairs]
        deltas, intervals = zip(*found, strict=True)
        under = ["95% interval of Δ", *("" for _ in label[1:]), *intervals]
        return [[*label, *deltas], under] if any(intervals) else [[*label, *deltas]]
