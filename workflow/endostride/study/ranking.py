"""Says which score stands for each task in the ranking of a study's encoders.

It follows from the settings alone, and so is fixed before there is a result. An `Address` names a
row (an encoder), or a column (a task with a `protocol`, which is a probe, and a metric). An entry
is one planned fit. The matrix scores every encoder at every stride, on samples that all share.
"""

from endostride.metrics import metric_named
from endostride.study.address import MEAN, Address, column, matrix_protocol, terms
from endostride.study.record import Entry, StudyRecord
from endostride.tasks.task import Task

RANKING = "ranking.csv"


def ranked_tasks(study: StudyRecord) -> list[Task]:
    """Returns the tasks that have labels. Brightness, read off the pixels, is only a diagnostic."""
    return [task for task in study.tasks.values() if task.labels.columns]


def has_ranking(study: StudyRecord) -> bool:
    """Tells whether there are several tasks to rank the encoders over."""
    return len(ranked_tasks(study)) > 1


def main_entries(study: StudyRecord) -> list[Entry]:
    """Returns the fits that have all training labels and are scored on the study's own test."""
    return [
        entry
        for entry in study.entries
        if entry.split == "test" and entry.subset.is_whole and not entry.diagnostic
    ]


def ranked_columns(study: StudyRecord) -> dict[str, Address]:
    """Returns by task the score that stands for it. A task that no probe suits is left out.

    Each has its `eval_stride`, so `in_row` makes it the address of an encoder's score.
    """
    fitted = [entry for entry in main_entries(study) if entry.scores]
    columns = {}
    for task in ranked_tasks(study):
        entries = {entry.cell: entry for entry in fitted if entry.cell.task == task.name}
        by_probe = {cell.protocol: entry for cell, entry in entries.items()}
        probe = next((name for name in study.probes if name in by_probe), None)
        if probe:
            shared = _shared_column(study, task, probe, set(entries))
            columns[task.name] = shared.by(_metric(study, task, by_probe[probe].decides))
    return columns


def _shared_column(study: StudyRecord, task: Task, probe: str, cells: set[Address]) -> Address:
    """Returns where most encoders meet the same samples: in the matrix, or else at one stride."""
    if not task.cells_have_stride:
        return column(task.name, probe)
    compared = study.config.compared_strides
    candidates = [column(task.name, matrix_protocol(probe)).at(MEAN)]
    candidates += [column(task.name, probe).at(str(stride)) for stride in study.strides]
    rows = {cell.row for cell in cells}

    def rows_in(candidate: Address) -> int:
        return sum(terms(candidate.in_row(row), compared).keys() <= cells for row in rows)

    return max(candidates, key=rows_in)


def _metric(study: StudyRecord, task: Task, decides: bool) -> str:
    """Returns the metric that the user has named for the task; or else one without a threshold.

    `decides` is False if the probe only ranks the samples.
    """
    named = task.chosen_by or study.config.tasks[task.name].metric
    metric = metric_named(named, task.kind) if named else None
    if named and metric and metric.has_interval and (decides or not metric.needs_decisions):
        return named
    return task.ranking_metric
