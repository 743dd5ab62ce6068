"""Turns a design's tasks into planned ones, each with its metrics and the data that it needs.

A design describes a study as its settings have it, before any label is read. A task is a label to
predict. Its kind is binary, multiclass and so on, and its level is what one label is about: a clip,
a frame, a box or a video. A fold is one split of a cross-validation. The primary comparison is the
one difference that the study sets out to test.
"""

from dataclasses import replace
from typing import NamedTuple

from endostride.config.parts import is_plugin, kind_named
from endostride.errors import StudyError, suggest
from endostride.formats.dataset import Crops
from endostride.metrics import CONSTANT, metric_named, metrics_of
from endostride.study.builder import PlanBuilder
from endostride.study.data import DataPlan, DataRequest
from endostride.study.design import Design, TaskSpec
from endostride.study.plugins import watched_files
from endostride.study.source import columns_of
from endostride.study.stores import POLYP
from endostride.study.task_labels import TaskLabels, external_datasets, read_labels
from endostride.tasks.task import Task


class PlannedTask(NamedTuple):
    """A task, and its frames and labels."""

    task: Task
    data: DataPlan


class TaskPlans:
    """A design's tasks, at each size of frame and in each fold that is asked for."""

    def __init__(self, builder: PlanBuilder, design: Design) -> None:
        self._builder = builder
        self._design = design
        self._planned: dict[tuple[int, str], dict[str, PlannedTask]] = {}
        self._external = external_datasets(builder, design)
        self._labels = {spec.name: self._read(spec) for spec in design.tasks}
        self._frames_at_each_stride = False
        self.datasets = {spec.dataset for spec in design.tasks}
        """The data sets that are split, as some task uses them."""
        for spec in design.tasks:
            builder.used_columns.update(columns_of(spec.name, spec.settings))

    def _read(self, spec: TaskSpec) -> TaskLabels:
        try:
            return read_labels(self._builder, spec, self._external[spec.name])
        except StudyError as error:
            self._builder.problems.append(str(error))
            return TaskLabels("binary", POLYP)  # So that the rest can still be checked.

    def score_frames_at_each_stride(self) -> None:
        """From now on, a video encoder sees a frame task's frames with clips of every stride."""
        self._frames_at_each_stride = True
        self._planned.clear()

    def of(self, size: int, fold: str) -> dict[str, PlannedTask]:
        """Returns the tasks on frames of `size` pixels, by name."""
        if (size, fold) not in self._planned:
            tasks = {spec.name: self._plan(spec, size, fold) for spec in self._design.tasks}
            self._require_known_metrics([planned.task for planned in tasks.values()])
            self._planned[size, fold] = tasks
        return self._planned[size, fold]

    def whole_frames(self, dataset: str, size: int, fold: str) -> DataPlan:
        """Returns a data set's uncropped frames: those of its first task that labels such."""
        specs = (spec for spec in self._design.tasks if spec.dataset == dataset)
        requests = [self._request(spec, size, fold) for spec in specs]
        labelled = (request for request in requests if request.labels.columns and not request.crops)
        return self._builder.data(next(labelled, replace(requests[0], labels=POLYP, crops=None)))

    def _request(self, spec: TaskSpec, size: int, fold: str) -> DataRequest:
        labels = self._labels[spec.name].columns
        crops = None
        if spec.settings.level == "box" and (labels.classes or labels.number):
            crops = Crops(margin=spec.settings.margin, every=int(spec.settings.every or 1))
        external = self._external[spec.name]
        return DataRequest(spec.dataset, size, labels, crops, fold=fold, external=external)

    def _plan(self, spec: TaskSpec, size: int, fold: str) -> PlannedTask:
        labels = self._labels[spec.name]
        if labels.columns.columns:
            data = self._builder.data(self._request(spec, size, fold))
            usual_metric = kind_named(labels.kind).shown_metric
        else:  # Brightness is read off the pixels, and its two classes are equally common.
            data = self.whole_frames(spec.dataset, size, fold)
            usual_metric = "accuracy"
        is_first = spec is self._design.tasks[0]
        of_stills = data.dataset.has_stills
        is_by_frame = spec.settings.level == "frame" and not of_stills
        task = Task(
            name=spec.name,
            title=spec.title,
            kind=labels.kind,
            level=spec.settings.level,
            labels=labels.columns,
            index=data.index.output,
            every=spec.every,
            metric=spec.settings.metric or usual_metric,
            metrics=spec.metrics or self._metrics(spec, labels),
            chosen_by=self._primary_metric(spec, labels.kind) if is_first else None,
            clock_by_second=spec.clock_by_second,
            cross_validates=spec.cross_validates,
            at_each_stride=self._frames_at_each_stride and is_by_frame,
            of_stills=of_stills,
            external_classes=labels.external_classes,
        )
        return PlannedTask(task, data)

    def _primary_metric(self, spec: TaskSpec, kind: str) -> str | None:
        """Returns the metric of the primary comparison; or None, for the task's usual one."""
        if asked := self._design.primary_metric:
            return asked if is_plugin(asked) else asked.lower()
        return spec.settings.metric or kind_named(kind).ranking_metric

    def _metrics(self, spec: TaskSpec, labels: TaskLabels) -> tuple[str, ...]:
        """Returns the usual metrics of the task's kind, and those that the user has added."""
        settings = spec.settings
        if not self._builder.problems:  # Else the kind may only be a guess.
            _require_fitting_metrics(spec, labels.kind)
        is_over_time = bool(labels.columns.columns) and settings.level in ("clip", "frame")
        if self._builder.source(spec.dataset).dataset.has_stills:
            is_over_time = False
        names = [
            name
            for name, metric in metrics_of(labels.kind).items()
            if metric.usual or (metric.over_time and is_over_time)
        ]
        for name in filter(None, (settings.metric, *settings.metrics, *self._design.more_metrics)):
            if metric := metric_named(name, labels.kind):
                names.append(name)
                if isinstance(metric.reference, str):
                    names.append(metric.reference)
        return tuple(dict.fromkeys(names))

    def _require_known_metrics(self, tasks: list[Task]) -> None:
        for name in self._design.more_metrics:
            if not any(name in task.metrics for task in tasks) and not self._builder.problems:
                known = [metric for task in tasks for metric in metrics_of(task.kind)]
                raise StudyError(
                    f"evaluate.metrics: no task of this study has '{name}'. {suggest(name, known)}"
                )


def _require_fitting_metrics(spec: TaskSpec, kind: str) -> None:
    shown = spec.settings.metric
    if shown and not _is_score(shown, kind):
        known = [name for name in metrics_of(kind) if _is_score(name, kind)]
        raise StudyError(
            f"tasks.{spec.name}.metric: a {kind} task has no score '{shown}'. "
            + suggest(shown, known)
        )
    for name in spec.settings.metrics:
        if not metric_named(name, kind):
            raise StudyError(
                f"tasks.{spec.name}.metrics: a {kind} task has no '{name}'. "
                + suggest(name, list(metrics_of(kind)))
            )


def _is_score(name: str, kind: str) -> bool:
    """Tells whether a metric depends on the predictions, as a prevalence does not."""
    metric = metric_named(name, kind)
    return bool(metric and not metric.is_reference)


def metric_code(builder: PlanBuilder, tasks: list[Task]) -> list[str]:
    """Returns the checksums of the user's own metrics, so that an edit of one shows."""
    names = {name.removesuffix(CONSTANT) for task in tasks for name in task.metrics}
    files = (watched_files(builder, name) for name in names if is_plugin(name))
    return sorted(checksum for checksums in files for checksum in checksums.values())
