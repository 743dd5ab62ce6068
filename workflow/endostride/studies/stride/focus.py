"""Which task, probe and encoders the study's further tables and figures are about."""

from endostride.config.schema import PAPER_PROBES, PAPER_TASKS
from endostride.report.results import Column, Results, View
from endostride.report.summary import Key
from endostride.tasks.task import Task

DISTANCES = ("euclidean", "mahalanobis")


def is_the_papers(results: Results) -> bool:
    config = results.config
    tasks = [(t.name, t.kind, t.level, t.metric) for t in results.study.tasks.values()]
    usual = zip(PAPER_TASKS, ("f1", "accuracy"), strict=True)
    return (
        tasks == [(name, "binary", "clip", metric) for name, metric in usual]
        and results.varies_only_stride
        and config.evaluate.probes == PAPER_PROBES
        and [(arm.objective, arm.label) for arm in config.arms] == [("videomae", "")]
    )


def first_task(results: Results) -> Task:
    return next(iter(results.study.tasks.values()))


def labelled_task(tasks: dict[str, Task]) -> Task:
    """The one whose labels are shown on whole frames."""
    return min(tasks.values(), key=lambda task: (task.level == "box", not task.labels.columns))


def first_column(results: Results) -> Column:
    """Under the metric of the primary comparison."""
    task = first_task(results)
    own = (column for column in results.columns if column.task == task.name)
    column = next(own, Column(task.name, next(iter(results.study.probes)), task.metric))
    usual = "auroc" if task.kind == "binary" else column.metric
    return column._replace(metric=results.study.primary[1] if results.study.primary else usual)


def yes_or_no_tasks(results: Results, over_time: bool = False) -> list[Task]:
    tasks = [t for t in results.study.tasks.values() if t.kind == "binary" and t.labels.columns]
    return [task for task in tasks if not over_time or task.level in ("clip", "frame")]


def short_name(results: Results, view: View) -> str:
    """Where only the stride varies, the paper's words for the two that are compared."""
    if not (view.row.stride and results.varies_only_stride):
        return results.name(view)
    reference, other = map(str, results.config.compared_strides)
    if reference == other or view.at not in (reference, other):
        return f"Stride {view.at}"
    denser = min(reference, other, key=results.strides.index)
    return f"{'Dense' if view.at == denser else 'Sparse'} (stride {view.at})"


def why_undefined(results: Results, key: Key) -> str:
    if not results.has(key):
        return f"Not run: {key.protocol} is not among evaluate.probes."
    return f"Undefined: {'; '.join(results.notes(key)) or 'there are no test clips'}."


def distances_of(results: Results) -> list[str]:
    return [name for name in DISTANCES if name in results.study.probes] or list(DISTANCES)
