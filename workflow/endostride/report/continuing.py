"""Says plainly where going on from a start has lowered the scores.

A start is the ready-made encoder that pre-training went on from. A row is an encoder, a line is an
encoder at one stride, and a column is a task with a probe and a metric. Only the primary and the
secondary comparisons get a verdict: "better", "worse" or "inconclusive".
"""

from collections.abc import Iterator

from endostride.report.results import Results
from endostride.report.verdicts import stated, verdict
from endostride.study.address import Address, Comparison


def ready_made_starts(results: Results) -> dict[Address, Address]:
    """Returns the row of each own row's start, where that is scored and has trained weights."""
    encoders = results.config.encoders
    return {
        row: start
        for row, start in results.study.starts
        if start and start.encoder in encoders and encoders[start.encoder].kind != "untrained"
    }


def made_worse(results: Results) -> Iterator[str]:
    """Yields a sentence for each encoder that scores below its start."""
    for row, start in ready_made_starts(results).items():
        opening = f"Going on from {results.name(start)}"
        who = results.name(row)
        pairs = _first_comparisons(results, row, start)
        lower = [pair for pair in pairs if _is_lower(results, pair)]
        if worse := [pair for pair in lower if verdict(results, *pair) == "worse"]:
            yield (
                f"{opening} made the encoder worse: for {who}, {_change(results, worse[0])}. Use "
                "the start as it is, or try a lower learning rate."
            )
        elif lower:
            yield (
                f"{opening} gave a lower score: for {who}, {_change(results, lower[0])}. This "
                "study cannot tell that from chance."
            )
        if harmed := list(_harmed_tasks(results, row, start)):
            yield (
                f"{opening} lowered other scores of {who} by more than their intervals, though "
                f"these get no verdict: {'; '.join(harmed)}."
            )


def _first_comparisons(results: Results, row: Address, start: Address) -> list[Comparison]:
    """Returns the primary comparison if it is of these rows; or else those of the first column."""
    primary = results.primary
    if primary and (primary.first.row, primary.second.row) == (row, start):
        return [primary]
    return _in_column(results, row, start, results.first_column)


def _in_column(results: Results, row: Address, start: Address, column: Address) -> list[Comparison]:
    """Returns the comparisons of a row with its start in one column, one for each of its lines."""
    scores = [results.address(line, column) for line in results.subjects if line.row == row]
    return [Comparison(own, theirs) for own in scores if (theirs := results.against(own, start))]


def _harmed_tasks(results: Results, row: Address, start: Address) -> Iterator[str]:
    """Yields the change in each further task whose interval lies wholly on the worse side."""
    first_columns = {column.task: column for column in reversed(results.columns)}
    for task in list(results.study.tasks)[1:]:
        if task not in first_columns:
            continue
        for pair in _in_column(results, row, start, first_columns[task]):
            gap = results.difference(*pair)
            if _is_lower(results, pair) and gap.low * gap.high > 0:
                yield _change(results, pair)
                break


def _is_lower(results: Results, pair: Comparison) -> bool:
    """Tells whether the first side did worse, by enough to show in three decimals."""
    return round(results.lead(pair.first, results.mean(pair.second)), 3) < 0


def _change(results: Results, pair: Comparison) -> str:
    return f"the {results.score_title(pair.first)} changed by {stated(results.difference(*pair))}"
