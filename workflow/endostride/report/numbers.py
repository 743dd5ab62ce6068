"""Writes the numbers of a table, and puts their caveats in its notes.

An `Address` names one score. Its `cell` is the encoder, the task and the probe, and an entry is one
planned fit of a cell. A score is marked if it does not beat a reference that sees no picture: a
constant answer, or the class that was usual in training at that time in a video (a clock) or at
that site.
"""

import math
from collections.abc import Collection, Sequence

from endostride.metrics.clinical import AT_HALF, CLINICAL, SHARES
from endostride.metrics.clock import CLOCKS
from endostride.metrics.intervals import in_turn
from endostride.report.choices import choices_of, exceptions
from endostride.report.fits import answers_at_half
from endostride.report.operating_point import threshold_rule
from endostride.report.references import SITE_ONLY
from endostride.report.results import Results
from endostride.report.table import UNDEFINED, Table, bounds, mean_and_sd, number
from endostride.report.wording import capital, counted_range
from endostride.study.address import Address

NOT_RUN = "–"
_BLIND_RIVALS = (
    *((suffix, "*", "that time in the video") for suffix in CLOCKS),
    (SITE_ONLY, "‡", "that site"),
)
"""The ending of each reference's metric, the mark of a score that it equals, and what it knows."""


def tested_on(
    results: Results, addresses: Sequence[Address], spread: bool, patients: Collection[int] = ()
) -> str:
    """Returns the end of a caption: the patients and seeds behind these numbers.

    `spread` says whether the table shows an SD. `patients` replaces the counts of the numbers.
    """
    patients = patients or results.counts(addresses) or {results.test_patients}
    text = f"on {results.data_name()}, {counted_range(patients, f'held-out {results.noun}')}"
    if folds := results.study.folds:
        text += f" in {len(folds)} folds"
        if results.config.split.folds == "site":
            text += " that each leave out a site"
    with_all_labels = (address for address in addresses if address.fraction == 1)
    seeds = max((len(results.values(address)) for address in with_all_labels), default=1)
    if seeds > 1:
        return f"{text}; mean{' ± SD' if spread else ''} over {seeds} seeds"
    entries = (results.entries.get(address.cell) for address in addresses)
    return f"{text}; one seed" if any(entry and entry.seeded for entry in entries) else text


class Numbers:
    """Writes a table's numbers, and remembers which, so that its caption can say what they are."""

    def __init__(self, results: Results, table: Table, per_cent: bool = False) -> None:
        self.results = results
        self.table = table
        self._scale = 100 if per_cent else 1
        self._digits = 1 if per_cent else 3
        self._shown: list[Address] = []
        self._has_spread = False

    def finish(self, subject: str, more: str = "") -> None:
        """Gives the table its caption, and its notes on how the probes made their choices.

        `subject` says what the numbers are, and `more` is added at the caption's end.
        """
        tested = tested_on(self.results, self._shown, self._has_spread)
        self.table.caption = f"{subject} {tested}{more}."
        self.explain_choices()

    def explain_choices(self) -> None:
        """Notes the threshold of the scores that were written, and any choice not made on val."""
        results = self.results
        point = results.config.evaluate.operating_point
        cells = {}
        for address in self._shown:
            metric = results.metric(address)
            is_clinical = address.metric.startswith(SHARES)
            reads_answers = bool(metric and metric.needs_decisions and not metric.is_reference)
            for term in results.terms(address):
                entry = results.entries.get(term.cell)
                if not entry or entry.diagnostic:
                    continue
                cells[term.cell] = entry
                if not (entry.task.target_kind.has_thresholds and entry.decides):
                    continue
                if is_clinical:
                    self.table.note(threshold_rule(results, at_half=False))
                elif reads_answers and address.metric not in CLINICAL:
                    at_half = address.metric in AT_HALF or answers_at_half(entry, point)
                    self.table.note(threshold_rule(results, at_half))
        for sentence in exceptions(results, choices_of(results, cells)):
            self.table.note(sentence)

    def score(self, address: Address, digits: int | None = None, spread: bool = True) -> str:
        """Returns a score as mean ± SD, with a mark if it does not beat a reference.

        Without `spread`, the SD is left out.
        """
        results = self.results
        digits = self._digits if digits is None else digits
        values = self._scale * results.values(address)
        text = mean_and_sd(values, digits) if spread else number(values.mean(), digits)
        self._shown.append(address)
        self._has_spread |= spread and len(values) > 1
        for note in results.notes(address):
            self.table.note(f"Undefined: {note}." if text == UNDEFINED else f"{capital(note)}.")
        if results.is_diagnostic(address):
            return text
        if not results.beats_constant(address):
            self.table.note("† Not clearly better than always giving the same answer.")
            return f"{text}†"
        for suffix, mark, what in _BLIND_RIVALS:
            if results.is_no_better(address, results.mean(address.by(address.metric + suffix))):
                self.table.note(f"{mark} No better than the usual class at {what}.")
                return text + mark
        return text

    def fixed(self, address: Address, digits: int | None = None) -> str:
        """Returns a number without its SD, such as a prevalence, which no seed changes."""
        return self.score(address, digits, spread=False)

    def interval(self, address: Address, digits: int = 2) -> str:
        """Returns a score's interval in brackets; or "" if it has none, with a note on why."""
        interval = self.results.interval(address)
        if math.isnan(interval.low):
            if not math.isnan(interval.mean):
                self.table.note(f"No interval: {interval.note}.")
            return ""
        if interval.note:
            self.table.note(f"Intervals are {interval.note}.")
        return bounds(interval, digits=digits, scale=self._scale)

    def with_interval(self, address: Address, digits: int = 2) -> str:
        """Returns a score's mean, followed by its interval."""
        return f"{self.fixed(address)} {self.interval(address, digits)}".strip()

    def difference(self, first: Address, second: Address) -> tuple[str, str]:
        """Returns the paired difference, and its interval, which is "" if none can be given."""
        own = self.results.values(first)
        theirs = self.results.values(second)
        seeds = max(len(own), len(theirs))
        change = self._scale * (in_turn(own, seeds) - in_turn(theirs, seeds))
        metric = self.results.metric(first)
        if metric and metric.is_reference:
            return number(change.mean(), self._digits, signed=True), ""
        self._has_spread |= seeds > 1
        text = mean_and_sd(change, self._digits, signed=True)
        if text == UNDEFINED:
            return text, ""
        interval = self.results.difference(first, second)
        if math.isnan(interval.low):
            self.table.note(
                f"A difference may be chance where it has no interval: {interval.note}."
            )
            return text, ""
        if interval.note:
            self.table.note(f"Not every Δ can be tested: {interval.note}.")
        return text, bounds(interval, True, self._digits, self._scale)

    def difference_rows(
        self, label: Sequence[str], addresses: Sequence[Address], against: Address
    ) -> list[list[str]]:
        """Returns the Δ row of these scores from the encoder `against`, and a row of intervals.

        `label` holds the first cells of the Δ row. The second row is left out if it would be empty.
        """
        deltas = []
        intervals = []
        for address in addresses:
            other = self.results.against(address, against)
            delta, interval = self.difference(address, other) if other else (NOT_RUN, "")
            deltas.append(delta)
            intervals.append(interval)
        rows = [[*label, *deltas]]
        if any(intervals):
            rows.append(["95% interval of Δ", *[""] * (len(label) - 1), *intervals])
        return rows
