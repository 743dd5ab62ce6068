"""Makes the table of the primary and the secondary comparisons, each with its verdict.

A verdict is a word such as "better", and the margin is the difference that is too small to matter.
`study.family` are the secondary comparisons. In the matrix, all encoders are scored on the same
clips of every stride.
"""

import math

from endostride.report.naming import compared_in, is_in_matrix, shared_clips
from endostride.report.results import Results
from endostride.report.table import Table, number
from endostride.report.verdicts import (
    NOTHING_DETECTABLE,
    can_detect,
    enough_to_settle,
    p_value,
    stated,
    verdict,
)
from endostride.study.address import Comparison


def table(results: Results) -> Table:
    """Returns a row for each comparison that the study declared beforehand."""
    # With p beside the verdict, the table fits a column of a paper in one piece.
    header = ["Comparison and score", "Δ [95% interval]", "Detectable\nΔ", "Verdict"]
    caption = f"The comparisons that were declared for {results.data_name()}."
    found = Table("verdicts", caption, header)
    primary = [results.primary] if results.primary else []
    family = results.study.family
    for title, pairs in (("Primary", primary), ("Secondary, p by Holm's method", family)):
        if pairs:
            rows = (row for pair in pairs for row in _rows(results, found, pair))
            found.sections.append([[title], *rows])
    if not found.sections:
        found.note("Nothing is compared.")
        return found

    found.note("A study like this finds the detectable difference four times in five.")
    if family:
        found.note(
            "Holm's method corrects p for the number of secondary comparisons that have one. The "
            "intervals and the detectable differences are not corrected."
        )
    if margin := results.config.statistics.margin:
        found.note(
            f"The margin is {margin:g}. “Equivalent” rules out a difference this large in both "
            "directions, and “not worse” rules out such a loss. Their p is twice that of a "
            "one-sided test against the margin."
        )
    found.note("No other difference gets a verdict.")
    for first, _ in (*primary, *family):
        if is_in_matrix(results, first):
            found.note(
                "On shared clips, both sides have the same input and labels. Δ is "
                f"{shared_clips(results, first.eval_stride)}."
            )
    return found


def _rows(results: Results, found: Table, pair: Comparison) -> list[list[str]]:
    """Returns who is compared, the difference, the detectable difference, and the verdict.

    If that is inconclusive, a second row says what would settle it.
    """
    label = ": ".join(compared_in(results, pair))
    gap = results.difference(*pair)
    word = verdict(results, *pair)
    if not word:
        found.note(f"No verdict is given here: {gap.note}.")
        return [[label, stated(gap), "–", "none"]]
    detectable = NOTHING_DETECTABLE
    if can_detect(results, pair.first, gap):
        detectable = number(gap.detectable)
    if results.config.statistics.margin and math.isnan(gap.margin):
        found.note("The margin does not apply to a score on another scale than the primary one's.")
    of_margin = {"equivalent": gap.p_equivalent, "not worse": gap.p_not_worse}
    p = of_margin.get(word, p_value(results, *pair))
    shown_p = "p < 0.001" if p < 0.001 else f"p = {number(p)}"
    rows = [[label, stated(gap), detectable, f"{word} ({shown_p})"]]
    if size := enough_to_settle(results, gap):
        rows.append([f"… to find {number(gap.sought)}", size])
        found.note(
            "Under an inconclusive verdict is the size of study that finds a true difference four "
            "times in five. That difference is the margin, or else the one that was seen."
        )
    return rows
