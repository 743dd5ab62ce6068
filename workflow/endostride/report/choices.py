"""Says how each probe's settings and threshold were chosen, from the record of its fits.

A cell is one encoder on one task by one `protocol` (a probe), and an `Address` names it. A fit is a
cell under one seed in one fold. The `record` is the rows of metrics.csv in which the fits noted
their choices.
"""

from collections.abc import Iterable, Iterator

import pandas as pd

from endostride.formats.scores import INNER_FOLDS, VAL_DRAWN_AGAIN
from endostride.probes.thresholds import THRESHOLD
from endostride.report.fits import TUNED_BY
from endostride.report.results import Results
from endostride.report.wording import capital, joined
from endostride.study.address import Address, column

_ONE_FIT = ["encoder", "stride", "arm", "family", "seed", "eval_stride", "task", "protocol", "fold"]


def choices_of(results: Results, cells: Iterable[Address]) -> pd.DataFrame:
    """Returns the rows of metrics.csv that tell of these cells' fits, in all folds and seeds."""
    record = results.fit_record
    wanted = {cell._replace(external="", fraction=1) for cell in cells}
    return record.loc[[place in wanted for place in record["cell"]]]


def tuned_by(results: Results, record: pd.DataFrame) -> dict[tuple[str, str], str]:
    """Returns, by task and protocol, the title of the metric that chose a probe's settings."""
    rows = record[record["metric"].str.startswith(TUNED_BY) & (record["value"] == 1)]
    titles = {}
    for row in rows.itertuples():
        chooser = column(row.task, row.protocol, row.metric.removeprefix(TUNED_BY))
        titles[row.task, row.protocol] = results.metric_title(chooser)
    return titles


def exceptions(results: Results, record: pd.DataFrame) -> Iterator[str]:
    """Yields a sentence for each way in which a choice was not simply made on val."""
    units = f"{results.noun}s"
    metric = record["metric"]
    lacking = f"the validation {units} lacked a class"
    too_few = f"too few training and validation {units} had each class"
    cases = [
        (
            metric == INNER_FOLDS,
            f"{lacking}, so the choices were made by cross-validation over the training and "
            f"validation {units}",
        ),
        (
            metric == VAL_DRAWN_AGAIN,
            f"{lacking}, so others were drawn from the training and validation {units}",
        ),
        (
            metric.str.startswith(TUNED_BY) & (record["value"] == 0),
            f"{too_few} to tune the probe, so it kept the middle value of its grid",
        ),
        (
            metric.str.startswith(THRESHOLD) & record["value"].isna(),
            f"{too_few} to choose a threshold, so 0.5 was used",
        ),
    ]
    for applies, what in cases:
        for task, rows in record[applies].groupby("task", sort=False):
            where = _where(results, rows, record[record["task"] == task])
            yield capital(f"for {results.shown(task)}{where}, {what}.")


def _where(results: Results, rows: pd.DataFrame, of_task: pd.DataFrame) -> str:
    """Returns a phrase that names the folds of `rows`, such as " in folds 1 and 2".

    It also counts the fits, if `rows` are of only some of the task's fits in those folds.
    """
    folds = list(dict.fromkeys(rows["fold"]))
    affected = len(rows.drop_duplicates(_ONE_FIT))
    fits = len(of_task[of_task["fold"].isin(folds)].drop_duplicates(_ONE_FIT))
    text = "" if affected == fits else f", in {affected} of {fits} fits"
    if folds == [""]:
        return text
    folds.sort(key=results.study.folds.index)
    return f"{text} in {'folds' if len(folds) > 1 else 'fold'} {joined(folds)}"
