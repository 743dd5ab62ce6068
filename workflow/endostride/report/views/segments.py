"""Each task over time by the scores that are usual for anatomical sections and surgical phases."""

from collections.abc import Mapping
from statistics import fmean

from endostride.metrics.segments import SEGMENT_SCORES
from endostride.report.numbers import NOT_RUN, Numbers
from endostride.report.over_time import ABOUT_SEGMENTS, lines_over_time
from endostride.report.results import Results
from endostride.report.summary import Key
from endostride.report.table import Table, number
from endostride.report.wording import capital, spacing

_HEADINGS = {
    "weighted_f1": "Weighted\nF1",
    "weighted_jaccard": "Weighted\nJaccard",
    **{name: capital(name) for name in SEGMENT_SCORES},
    "withdrawal_error": "Error in\nwithdrawal\ntime",
}
# Published, on REAL-Colon's five folds: by Biffi et al. (ColonTCN), and by the authors of
# Colon-Audit and Colon-Audit-Mamba.
_PUBLISHED = {
    "Linear probe on one frame (GastroNet)": (0.529, 0.369, None),
    "ColonTCN, which sees the future": (0.762, 0.647, 0.031),
    "Colon-Audit": (0.741, 0.613, 0.091),
    "Colon-Audit-Mamba, causal": (0.772, 0.652, 0.076),
}


def segments_table(results: Results) -> Table:
    tasks = [task for task in results.study.tasks.values() if task.is_over_time]
    metrics = [name for name in _HEADINGS if any(name in task.metrics for task in tasks)]
    header = ["Encoder", *map(_HEADINGS.__getitem__, metrics)]
    table = Table("segments", "Labels over time.", header)
    numbers, config = Numbers(results, table), results.config
    deciding = {entry.cell[2:4] for entry in results.study.entries if entry.decides}
    for task in tasks:
        columns = [c for c in results.columns if c.task == task.name and c[:2] in deciding]
        by_stride: dict[str, dict] = {}
        for view in results.views:
            for column in columns:
                name = results.name(
                    view, with_stride=not task.cells_have_stride and bool(view.row.own_stride)
                )
                name += f", {results.study.probes[column.protocol]}" if columns[1:] else ""
                if results.has(key := results.key(view, *column[:2], "edit")):
                    by_stride.setdefault(key.at, {})[name] = key
        for at, keys in by_stride.items():
            every = config.tasks[task.name].every or config.evaluate.hop
            title = results.shown(task.name)
            title += f" at stride {at}" if at and results.strides[1:] else ""
            table.sections.append(
                [
                    [f"{title}, samples {spacing(every)} apart"],
                    *lines_over_time(numbers, keys, metrics),
                ]
            )
        if by_stride and config.split.folds == "published" and "withdrawal_error" in task.metrics:
            for at, keys in by_stride.items():
                table.sections.append(_means_over_folds(results, at, keys, metrics))
            table.sections.append(_published(metrics))
            videos = len(results.indices[task.name].tested())
            table.note(
                "The published values rest on all 60 videos at 5 frames a second, and ours on "
                f"{videos} videos."
            )
    if table.sections:
        numbers.finish("Labels over time")
    table.note(
        f"{ABOUT_SEGMENTS}." if table.sections else "Not run: it needs a label on clips or frames."
    )
    table.note(
        "A lower error in withdrawal time is better." if "withdrawal_error" in metrics else ""
    )
    return table


def _means_over_folds(
    results: Results, at: str, keys: Mapping[str, Key], metrics: list[str]
) -> list[list[str]]:
    """Returns our scores as the published ones were computed: fold by fold, and then averaged."""
    stride = f", at stride {at}" if at and len(results.strides) > 1 else ""
    lines = [[f"Ours as the mean over the folds, as the published values are{stride}"]]
    for name, key in keys.items():
        cells = []
        for metric in metrics:
            by_fold = [key._replace(metric=metric, fold=fold) for fold in results.study.folds]
            mean = fmean(map(results.mean, by_fold))
            cells.append(number(mean) if results.has(by_fold[0]) else NOT_RUN)
        lines.append([name, *cells])
    return lines


def _published(metrics: list[str]) -> list[list[str]]:
    lines = [["Published on the same folds, and not measured here"]]
    for name, values in _PUBLISHED.items():
        given = dict(
            zip(("weighted_f1", "weighted_jaccard", "withdrawal_error"), values, strict=True)
        )
        lines.append(
            [name, *(number(value) if (value := given.get(m)) else NOT_RUN for m in metrics)]
        )
    return lines
