"""From the names under evaluate.tasks to tasks, and the data that each needs."""

from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from endostride.config.parts import Level, is_plugin
from endostride.config.schema import PAPER_TASKS, Config, TaskSettings
from endostride.errors import StudyError, listed, suggest
from endostride.formats.dataset import Crops, LabelColumns
from endostride.formats.sheets import is_placeholder
from endostride.metrics import CONSTANT, metric_named, metrics_of
from endostride.study.builder import PlanBuilder
from endostride.study.data import DataPlan, DataRequest
from endostride.study.plugins import watched_files
from endostride.study.source import columns_of
from endostride.study.stores import POLYP
from endostride.tasks.reading import MOST_CLASSES, Cells, as_class, read_task
from endostride.tasks.task import BRIGHTNESS, Task

_HEADLINE = {
    "binary": "f1",
    "multiclass": "macro_f1",
    "ordinal": "kappa",
    "multilabel": "mean_average_precision",
}


class _Labels(NamedTuple):
    kind: str
    columns: LabelColumns
    external_classes: tuple[str, ...] = ()


def plan_tasks(
    builder: PlanBuilder, size: int, fold: str
) -> tuple[dict[str, tuple[Task, DataPlan]], DataPlan]:
    """The tasks on frames of `size`; and those frames, whole, to pre-train on."""
    config = builder.config
    requests: dict[str, DataRequest] = {}
    kinds: dict[str, str] = {}
    external_classes: dict[str, tuple[str, ...]] = {}
    plain = DataRequest(config.dataset, size, fold=fold, external=config.evaluate.external)
    for name, settings in config.tasks.items():
        try:
            found = _labels(builder, name, settings)
        except StudyError as error:
            builder.problems.append(str(error))
            found = _Labels("binary", POLYP)  # So that the rest can still be checked.
        kinds[name], labels, external_classes[name] = found
        crops = None
        if settings.level == "box" and labels.classes:
            crops = Crops(margin=settings.margin, every=int(settings.every or 1))
        requests[name] = replace(plain, labels=labels, crops=crops)
    whole = next(
        (each for each in requests.values() if each.labels.columns and not each.crops),
        plain,
    )
    tasks: dict[str, tuple[Task, DataPlan]] = {}
    for name, request in requests.items():
        data, settings = (
            builder.data(request if request.labels.columns else whole),
            config.tasks[name],
        )
        usual = "accuracy" if not request.labels.columns else _HEADLINE[kinds[name]]
        task = Task(
            name=name,
            kind=kinds[name],
            level=settings.level,
            labels=request.labels,
            index=data.index.output,
            metric=settings.metric or usual,
            metrics=_metrics(builder, name, kinds[name], settings, request.labels),
            chosen_by=None if tasks else primary_metric(config, name, kinds[name]),
            external_classes=external_classes[name],
        )
        tasks[name] = task, data
    for name in config.evaluate.metrics:
        if not any(name in task.metrics for task, _ in tasks.values()) and not builder.problems:
            known = [each for kind in kinds.values() for each in metrics_of(kind)]
            raise StudyError(
                f"evaluate.metrics: no task of this study has '{name}'. {suggest(name, known)}"
            )
    return tasks, builder.data(whole)


def _metrics(
    builder: PlanBuilder, task: str, kind: str, settings: TaskSettings, labels: LabelColumns
) -> tuple[str, ...]:
    headline, over_time = (
        settings.metric,
        bool(labels.columns) and settings.level in ("clip", "frame"),
    )
    if headline and not is_score(headline, kind) and not builder.problems:
        known = [name for name in metrics_of(kind) if is_score(name, kind)]
        raise StudyError(
            f"tasks.{task}.metric: a {kind} task has no score '{headline}'. "
            + suggest(headline, known)
        )
    for name in settings.metrics:
        if not metric_named(name, kind) and not builder.problems:
            raise StudyError(
                f"tasks.{task}.metrics: a {kind} task has no '{name}'. "
                + suggest(name, list(metrics_of(kind)))
            )
    names = [
        name
        for name, metric in metrics_of(kind).items()
        if metric.usual or (metric.over_time and over_time)
    ]
    for name in filter(None, (headline, *settings.metrics, *builder.config.evaluate.metrics)):
        if metric := metric_named(name, kind):
            names += [name, metric.reference] if isinstance(metric.reference, str) else [name]
    return tuple(dict.fromkeys(names))


def primary_metric(config: Config, task: str, kind: str) -> str | None:
    """Of the first task, unless it is that task's usual one."""
    if asked := config.statistics.primary.metric:
        return asked if is_plugin(asked) else asked.lower()
    return config.tasks[task].metric or ("auroc" if kind == "binary" else None)


def is_score(name: str, kind: str) -> bool:
    metric = metric_named(name, kind)
    return bool(metric and not metric.is_reference)


def metric_code(builder: PlanBuilder, tasks: list[Task]) -> list[str]:
    """Changes when one of the user's own metrics does."""
    names = {name.removesuffix(CONSTANT) for task in tasks for name in task.metrics}
    return sorted(
        c for name in filter(is_plugin, names) for c in watched_files(builder, name).values()
    )


def _labels(builder: PlanBuilder, name: str, settings: TaskSettings) -> _Labels:
    if settings.level != "box" and settings.margin:
        raise StudyError(f"tasks.{name}.margin is for boxes. Remove it, or set level: box.")
    if settings.every and (
        settings.level not in ("frame", "box")
        or (settings.level == "box" and isinstance(settings.every, str))
    ):
        raise StudyError(
            f"tasks.{name}.every is for level: frame, or in whole frames for level: box. Clips "
            "are evaluate.hop apart."
        )
    if not (columns := columns_of(name, settings)):
        if settings.model_copy(update={"metric": None}) != TaskSettings():
            raise StudyError(
                f"tasks.{BRIGHTNESS} is read off the pixels, and only its metric can be set. For "
                "a label of that name, give columns too."
            )
        return _Labels("binary", LabelColumns())
    if tuple(builder.config.tasks) == PAPER_TASKS and settings == TaskSettings():
        _warn_unless_labelled(builder, name)
        return _Labels("binary", POLYP)
    known = _columns(builder, settings.level)
    if (
        not known
        and settings.level in ("clip", "frame")
        and not set(columns) & set(_columns(builder, "video"))
    ):
        _warn_unless_labelled(builder, name)
        kind = "multilabel" if len(columns) > 1 else "binary"
        return _Labels(kind, LabelColumns(flags=tuple(columns)))
    for column in columns:
        if column not in known:
            raise StudyError(_not_found(builder, name, column, settings.level))
    return _read_labels(builder, name, settings, columns)


def _read_labels(
    builder: PlanBuilder, name: str, settings: TaskSettings, columns: list[str]
) -> _Labels:
    """The study's own videos alone decide the kind of task, and the order of their classes."""
    config, level = builder.config, settings.level
    own = {column: _internal_cells(builder, column, level) for column in columns}
    joined = {column: _cells(builder, config.dataset, column, level) for column in columns}
    for other in config.evaluate.external:
        for column in columns:
            if column not in _columns(builder, level, other):
                raise StudyError(
                    f"evaluate.external: {other} has no label '{column}'. Add it, or leave out "
                    f"{other} or the task {name}."
                )
            joined[column] = {**_cells(builder, other, column, level), **joined[column]}
    kind, labels = read_task(name, settings, own)
    if joined == own:
        return _Labels(kind, labels)
    # This also refuses an external cell that such a task cannot have.
    _, with_external = read_task(name, settings.model_copy(update={"kind": kind}), joined)
    if kind in ("binary", "multilabel") or settings.classes:
        return _Labels(kind, labels)
    (column,) = columns
    internal_classes = labels.order or tuple(own[column])
    added: list[str] = []
    for cell in sorted(joined[column]):
        if not is_placeholder(cell) and as_class(cell, [*internal_classes, *added]) is None:
            added.append(cell)
    kept = tuple(each for each in with_external.order if each in labels.order)
    if labels.order and kept != labels.order:
        with_external = labels.model_copy(update={"order": (*labels.order, *added)})
    return _Labels(kind, with_external, tuple(added))


def _internal_cells(builder: PlanBuilder, column: str, level: Level) -> Cells:
    """Leaves out what only the data set's own videos with the split external have."""
    source = builder.source(builder.config.dataset)
    cells = _cells(builder, source.name, column, level)
    internal = [video for video in source.videos if video.split != "external"]
    if len(internal) == len(source.videos):
        return cells
    by_video = [source.dataset.cells_of(video, column, level) for video in internal]
    if None in by_video:
        return cells
    written = {cell for found in by_video for cell in found or ()}
    return {cell: place for cell, place in cells.items() if cell in written}


def _warn_unless_labelled(builder: PlanBuilder, name: str) -> None:
    source = builder.source(builder.config.dataset)
    try:
        known = _columns(builder, "clip")
    except StudyError:
        return  # Planning the data reports it.
    if not known:
        source.dataset.warnings.append(
            f"{source.name} has no labels, so the {name} scores are undefined. Give the data set "
            "a labels file to have them."
        )
    elif name not in known:
        source.dataset.warnings.append(
            f"The labels of {source.name} have no column '{name}', so its scores are undefined. To "
            f"score another, name it in evaluate.tasks: {listed(known)}."
        )


def _not_found(builder: PlanBuilder, name: str, column: str, level: Level) -> str:
    opening = f"evaluate.tasks: {builder.config.dataset} has no label '{column}' by {level}."
    others: tuple[Level, ...] = ("clip", "video", "box")
    for other in others:
        if column in _columns(builder, other):
            return f"{opening} It has one by {other}: write tasks: {{{name}: {{level: {other}}}}}."
    return f"{opening} {suggest(column, [*_columns(builder, level), BRIGHTNESS])}"


def _columns(builder: PlanBuilder, level: Level, dataset: str | None = None) -> list[str]:
    source = builder.source(dataset or builder.config.dataset)
    if level == "video":
        return source.dataset.label_columns(level)
    what = f"{source.name}/{level}"
    return builder.names.reading(what, source.state, lambda: source.dataset.label_columns(level))


def _cells(builder: PlanBuilder, dataset: str, column: str, level: Level) -> Cells:
    source = builder.source(dataset)

    def read() -> Cells:
        # Several times the limit on classes, since each may be spelled in a few ways.
        cells = source.dataset.label_cells(column, level)
        return dict(islice(cells.items(), 5 * MOST_CLASSES))

    if level == "video":
        return read()
    return builder.names.reading(f"{source.name}/{level}/{column}", source.state, read)
