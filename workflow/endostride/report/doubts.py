"""What a reviewer would hold against any study. The findings open with it."""

from collections.abc import Iterator

from endostride.errors import listed
from endostride.report.results import Results


def missing_classes(results: Results) -> Iterator[str]:
    rows = results.metrics.query("metric == 'missing_classes'")
    for (task, split, on, names), own in rows.groupby(["task", "split", "on", "note"], sort=False):
        where = f"the external data {on}" if on else f"the {split} split"
        if not on and (folds := list(dict.fromkeys(filter(None, own["fold"])))):
            where += f" of fold {listed(folds)}"
        kind = results.study.tasks[task].kind
        what = (
            f"{names} is always or never present"
            if kind == "multilabel"
            else f"the class {names} is missing"
        )
        yield f"For {task}, {what} in {where}, so the scores there say nothing about it."


def grid_ends(results: Results) -> Iterator[str]:
    fits = results.metrics.query("metric == 'at_grid_end' and fraction == 1")
    fits = fits[
        fits["protocol"].str.removeprefix("matrix_").isin([*results.study.probes, "matrix"])
    ]
    for (task, note, value), own in fits.groupby(["task", "note", "value"], sort=False):
        yield (
            f"For {task}, the probe's {note}, {value:g}, in {len(own)} fit(s), of "
            f"{listed(list(dict.fromkeys(own['encoder'])))}. A wider grid might score higher, and "
            "could change a comparison."
        )


def changed_primary(results: Results) -> Iterator[str]:
    if earlier := results.study.earlier_primaries:
        yield (
            "The primary comparison was changed after results had been asked for, which a paper "
            f"must say. It has also been: {'; '.join(earlier)}."
        )
