"""Which task, probe and encoders the study's further tables and figures are about."""

from endostride.report.results import Results, View
from endostride.report.summary import Key
from endostride.tasks.task import Task

DISTANCES = ("euclidean", "mahalanobis")


def first_task(results: Results) -> Task:
    return next(iter(results.study.tasks.values()))


def labelled_task(tasks: dict[str, Task]) -> Task:
    """The one whose labels are shown on whole frames."""
    return min(tasks.values(), key=lambda task: (task.level == "box", not task.labels.columns))


def yes_or_no_tasks(results: Results, over_time: bool = False) -> list[Task]:
    tasks = [t for t in results.study.tasks.values() if t.kind == "binary" and t.labels.columns]
    return [task for task in tasks if not over_time or task.level in ("clip", "frame")]


def short_name(results: Results, view: View) -> str:
    """Returns a row's name. Where only the stride varies, that is the paper's word for it."""
    if not is_named_by_stride(results, view):
        return results.name(view)
    reference, other = map(str, results.config.compared_strides)
    if view.at not in (reference, other):
        return f"Stride {view.at}"
    denser = min(reference, other, key=results.strides.index)
    return f"{'Dense' if view.at == denser else 'Sparse'} (stride {view.at})"


def is_named_by_stride(results: Results, view: View) -> bool:
    """Tells whether the stride alone sets this encoder apart from the study's other ones."""
    return bool(view.row.stride) and results.varies_only_stride and len(results.strides) > 1


def why_undefined(results: Results, key: Key) -> str:
    if not results.has(key):
        return f"Not run: {key.protocol} is not among evaluate.probes."
    return f"Undefined: {'; '.join(results.notes(key)) or 'there are no test clips'}."


def distances_of(results: Results) -> list[str]:
    return [name for name in DISTANCES if name in results.study.probes] or list(DISTANCES)
