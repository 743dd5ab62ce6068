"""Makes the table of each task over time, by the scores that are usual for sections and phases.

A line is an encoder at one stride, and a column is a task with a probe and a metric. A cell is one
line on one task by one probe. An `Address` names any of these. An entry is a planned fit of a cell,
and `decides` if the probe gives answers and does not only rank.
"""

from collections.abc import Mapping, Sequence
from statistics import fmean

from endostride.config.parts import dataset_named
from endostride.metrics.segments import SEGMENT_SCORES
from endostride.report.numbers import NOT_RUN, Numbers
from endostride.report.over_time import ABOUT_SEGMENTS, lines_over_time
from endostride.report.results import Results
from endostride.report.table import Table, number
from endostride.report.wording import capital, spacing
from endostride.study.address import Address
from endostride.tasks.task import Task

_HEADINGS = {
    "weighted_f1": "Weighted\nF1",
    "weighted_jaccard": "Weighted\nJaccard",
    **{name: capital(name) for name in SEGMENT_SCORES},
    "withdrawal_error": "Error in\nwithdrawal\ntime",
}


def table(results: Results) -> Table:
    """Returns a group of rows for each task and stride."""
    tasks = [task for task in results.study.tasks.values() if task.is_over_time]
    metrics = [name for name in _HEADINGS if any(name in task.metrics for task in tasks)]
    headings = [_HEADINGS[metric] for metric in metrics]
    found = Table("segments", "Labels over time.", ["Encoder", *headings])
    numbers = Numbers(results, found)
    for task in tasks:
        by_stride = _cells_by_stride(results, task)
        for eval_stride, cells in by_stride.items():
            title = results.shown(task.name)
            if eval_stride and len(results.strides) > 1:
                title += f" at stride {eval_stride}"
            title += f", samples {spacing(task.every)} apart"
            found.sections.append([[title], *lines_over_time(numbers, cells, metrics)])
        on_published_folds = results.config.split.folds == "published"
        if by_stride and on_published_folds and "withdrawal_error" in task.metrics:
            _add_published(results, found, task, by_stride, metrics)
    if not found.sections:
        found.note("Not run: it needs a label on clips or frames.")
        return found
    numbers.finish("Labels over time")
    found.note(f"{ABOUT_SEGMENTS}.")
    if "withdrawal_error" in metrics:
        found.note("A lower error in withdrawal time is better.")
    return found


def _cells_by_stride(results: Results, task: Task) -> dict[str, dict[str, Address]]:
    """Returns the task's cells whose probe gives answers: by stride, and then by their name."""
    deciding = {cell.column for cell, entry in results.entries.items() if entry.decides}
    columns = [
        column
        for column in results.columns
        if column.task == task.name and column.by("") in deciding
    ]
    by_stride: dict[str, dict[str, Address]] = {}
    for line in results.lines:
        # Where the stride heads the group, the name need not repeat it.
        with_stride = not task.cells_have_stride and bool(line.own_stride)
        for column in columns:
            name = results.name(line, with_stride)
            if len(columns) > 1:
                name += f", {results.study.probes[column.protocol]}"
            address = results.address(line, column.by("edit"))
            if results.has(address):
                by_stride.setdefault(address.eval_stride, {})[name] = address
    return by_stride


def _add_published(
    results: Results,
    found: Table,
    task: Task,
    by_stride: Mapping[str, Mapping[str, Address]],
    metrics: Sequence[str],
) -> None:
    """Adds the values that are published on the data set's folds, and ours as those were made."""
    index = results.indices[task.name]
    published = dataset_named(index.kind).published_over_time
    if not published:
        return
    for eval_stride, cells in by_stride.items():
        found.sections.append(_means_over_folds(results, eval_stride, cells, metrics))
    rows = [["Published on the same folds, and not measured here"]]
    for name, values in published.scores.items():
        texts = [number(values[metric]) if metric in values else NOT_RUN for metric in metrics]
        rows.append([name, *texts])
    found.sections.append(rows)
    found.note(
        f"The published values rest on {published.basis}, and ours on {len(index.tested())} videos."
    )


def _means_over_folds(
    results: Results, eval_stride: str, cells: Mapping[str, Address], metrics: Sequence[str]
) -> list[list[str]]:
    """Returns our scores as the published ones were computed: fold by fold, and then averaged."""
    stride = f", at stride {eval_stride}" if eval_stride and len(results.strides) > 1 else ""
    rows = [[f"Ours as the mean over the folds, as the published values are{stride}"]]
    for name, cell in cells.items():
        texts = []
        for metric in metrics:
            by_fold = [cell._replace(metric=metric, fold=fold) for fold in results.study.folds]
            mean = fmean(map(results.mean, by_fold))
            texts.append(number(mean) if results.has(by_fold[0]) else NOT_RUN)
        rows.append([name, *texts])
    return rows
