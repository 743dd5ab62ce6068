"""Looks at the labels of a task, to find its kind and its classes before anything is stored.

A kind is binary, multiclass and so on. A task's level is what one label is about: a clip, a frame,
a box or a whole video. A cell is one value in the user's sheet of labels, and `Cells` maps each
different value of a column to where it is first written. Flags are yes/no columns. External videos
are only scored, never trained on. Brightness is a built-in task that needs no labels.
"""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from endostride.config.parts import Level, kind_named
from endostride.config.schema import TaskSettings
from endostride.errors import StudyError, listed, suggest
from endostride.formats.dataset import LabelColumns
from endostride.formats.sheets import is_placeholder
from endostride.study.builder import PlanBuilder
from endostride.study.design import Design, TaskSpec
from endostride.study.marked_labels import has_markings, marked_labels, shape_of
from endostride.study.source import columns_of
from endostride.tasks.reading import MOST_CLASSES, Cells, as_class, read_task
from endostride.tasks.task import BRIGHTNESS


class TaskLabels(NamedTuple):
    """What a task's labels turned out to be."""

    kind: str
    columns: LabelColumns
    external_classes: tuple[str, ...] = ()
    """The classes that only external videos have."""


def external_datasets(builder: PlanBuilder, design: Design) -> dict[str, tuple[str, ...]]:
    """Returns the external data sets that each task is scored on.

    Where the tasks have data sets of their own, each takes those that have its label.
    """
    if len({spec.dataset for spec in design.tasks}) == 1 or not design.external:
        return {spec.name: design.external for spec in design.tasks}
    found = {}
    for spec in design.tasks:
        found[spec.name] = tuple(
            other for other in design.external if _has_labels_of(builder, other, spec)
        )
    for other in design.external:
        if not any(other in datasets for datasets in found.values()):
            builder.problems.append(
                f"evaluate.external: {other} has the label of none of the tasks "
                f"{listed(list(found))}. Add one, or leave out {other}."
            )
    return found


def _has_labels_of(builder: PlanBuilder, dataset: str, spec: TaskSpec) -> bool:
    """Tells whether another data set has all of the task's labels."""
    if shape := shape_of(spec):
        return has_markings(builder, dataset, spec, shape)
    wanted = set(columns_of(spec.name, spec.settings))
    return wanted <= set(_columns(builder, dataset, spec.settings.level))


def read_labels(builder: PlanBuilder, spec: TaskSpec, external: Sequence[str]) -> TaskLabels:
    """Returns the task's kind and how its labels are stored. It raises what is wrong with them."""
    settings = spec.settings
    if spec.labels:
        return _fixed_labels(builder, spec, spec.labels, external)
    _require_fitting_level(spec)
    if shape := shape_of(spec):
        return TaskLabels(str(settings.kind), marked_labels(builder, spec, shape, external))
    columns = columns_of(spec.name, settings)
    if not columns:
        if settings.model_copy(update={"metric": None, "dataset": None}) != _plain(builder, spec):
            raise StudyError(
                f"tasks.{BRIGHTNESS} is read off the pixels, and only its metric can be set. For "
                "a label of that name, give columns too."
            )
        return TaskLabels("binary", LabelColumns())

    known = _columns(builder, spec.dataset, settings.level)
    if not known and settings.level in ("clip", "frame"):
        labels_of_videos = _columns(builder, spec.dataset, "video")
        if set(columns).isdisjoint(labels_of_videos):
            _warn_unless_labelled(builder, spec)
            kind = "multilabel" if len(columns) > 1 else "binary"
            return TaskLabels(kind, LabelColumns(flags=tuple(columns)))
    for column in columns:
        if column not in known:
            raise StudyError(_not_found(builder, spec, column))
    return _labels_from_cells(builder, spec, columns, external)


def _plain(builder: PlanBuilder, spec: TaskSpec) -> TaskSettings:
    """Returns the settings of a task on that data set about which the user has said nothing."""
    has_stills = builder.source(spec.dataset).dataset.has_stills
    return TaskSettings(level="frame" if has_stills else "clip")


def _require_fitting_level(spec: TaskSpec) -> None:
    """Raises an error if `margin` or `every` is set for a level that it does not apply to."""
    settings = spec.settings
    if settings.level != "box" and settings.margin:
        raise StudyError(f"tasks.{spec.name}.margin is for boxes. Remove it, or set level: box.")
    counts_frames = isinstance(settings.every, int)
    if settings.every and not (
        settings.level == "frame" or (settings.level == "box" and counts_frames)
    ):
        raise StudyError(
            f"tasks.{spec.name}.every is for level: frame, or in whole frames for level: box. "
            "Clips are evaluate.hop apart."
        )


def _fixed_labels(
    builder: PlanBuilder, spec: TaskSpec, labels: LabelColumns, external: Sequence[str]
) -> TaskLabels:
    """Takes a task as its design has it. Its cells are read only to find external classes."""
    assert spec.settings.kind
    if labels.flags:
        _warn_unless_labelled(builder, spec)
        return TaskLabels(spec.settings.kind, labels)
    videos = builder.source(spec.dataset).videos
    added: Sequence[str] = ()
    if external or any(video.split == "external" for video in videos):
        (column,) = columns_of(spec.name, spec.settings)
        internal = _internal_cells(builder, spec, column)
        added = _new_classes(_all_cells(builder, spec, column, external), tuple(internal))
    return TaskLabels(spec.settings.kind, labels, tuple(added))


def _labels_from_cells(
    builder: PlanBuilder, spec: TaskSpec, columns: list[str], external: Sequence[str]
) -> TaskLabels:
    """Works out the task's kind and its classes from the values in its columns.

    The study's own videos alone decide the kind, and the order of their classes.
    """
    settings = spec.settings
    own = {column: _internal_cells(builder, spec, column) for column in columns}
    joined = {column: _all_cells(builder, spec, column, external) for column in columns}
    kind_name, labels = read_task(spec.name, settings, own)
    if joined == own:
        return TaskLabels(kind_name, labels)

    # This also refuses an external cell that such a task cannot have.
    of_that_kind = settings.model_copy(update={"kind": kind_name})
    _, with_external = read_task(spec.name, of_that_kind, joined)
    kind = kind_named(kind_name)
    if kind.has_thresholds or settings.classes or not kind.has_classes:
        return TaskLabels(kind_name, labels)
    (column,) = columns
    added = _new_classes(joined[column], labels.order or tuple(own[column]))
    kept = tuple(name for name in with_external.order if name in labels.order)
    if labels.order and kept != labels.order:
        with_external = labels.model_copy(update={"order": (*labels.order, *added)})
    return TaskLabels(kind_name, with_external, tuple(added))


def _new_classes(cells: Cells, known: Sequence[str]) -> list[str]:
    """Returns one spelling of each class in `cells` that is not among the `known` ones."""
    added: list[str] = []
    for cell in sorted(cells):
        if not is_placeholder(cell) and as_class(cell, [*known, *added]) is None:
            added.append(cell)
    return added


def _all_cells(builder: PlanBuilder, spec: TaskSpec, column: str, external: Sequence[str]) -> Cells:
    """Returns the cells of the task's own data set and of the external ones."""
    level = spec.settings.level
    cells = _cells(builder, spec.dataset, column, level)
    for other in external:
        if column not in _columns(builder, other, level):
            raise StudyError(
                f"evaluate.external: {other} has no label '{column}'. Add it, or leave out "
                f"{other} or the task {spec.name}."
            )
        cells = {**_cells(builder, other, column, level), **cells}
    return cells


def _internal_cells(builder: PlanBuilder, spec: TaskSpec, column: str) -> Cells:
    """Returns the data set's cells, but for those of only its external or archived videos."""
    level = spec.settings.level
    source = builder.source(spec.dataset)
    cells = _cells(builder, source.name, column, level)
    internal = source.internal
    if len(internal) == len(source.videos):
        return cells
    by_video = [source.dataset.cells_of(video, column, level) for video in internal]
    if None in by_video:
        return cells
    written = {cell for found in by_video for cell in found or ()}
    return {cell: place for cell, place in cells.items() if cell in written}


def _warn_unless_labelled(builder: PlanBuilder, spec: TaskSpec) -> None:
    source = builder.source(spec.dataset)
    try:
        known = _columns(builder, spec.dataset, "clip")
    except StudyError:
        return  # Planning the data reports it.
    if not known:
        source.dataset.warnings.append(
            f"{source.name} has no labels, so the {spec.name} scores are undefined. Give the data "
            "set a labels file to have them."
        )
    elif spec.name not in known:
        source.dataset.warnings.append(
            f"The labels of {source.name} have no column '{spec.name}', so its scores are "
            f"undefined. To score another, name it in evaluate.tasks: {listed(known)}."
        )


def _not_found(builder: PlanBuilder, spec: TaskSpec, column: str) -> str:
    """Returns the message for a column that the data set lacks at the task's level."""
    level = spec.settings.level
    opening = f"evaluate.tasks: {spec.dataset} has no label '{column}' by {level}."
    others: tuple[Level, ...] = ("clip", "video", "box")
    for other in others:
        if column in _columns(builder, spec.dataset, other):
            fix = f"tasks: {{{spec.name}: {{level: {other}}}}}"
            return f"{opening} It has one by {other}: write {fix}."
    return f"{opening} {suggest(column, [*_columns(builder, spec.dataset, level), BRIGHTNESS])}"


def _columns(builder: PlanBuilder, dataset: str, level: Level) -> list[str]:
    """Returns the data set's label columns at that level. A long sheet is read only once."""
    source = builder.source(dataset)
    if level == "video" or source.dataset.has_stills:
        return source.dataset.label_columns(level)
    what = f"{source.name}/{level}"
    return builder.names.reading(what, source.state, lambda: source.dataset.label_columns(level))


def _cells(builder: PlanBuilder, dataset: str, column: str, level: Level) -> Cells:
    """Returns the different values of a column. A long sheet is read only once."""
    source = builder.source(dataset)

    def read() -> Cells:
        # Several times the limit on classes, since each may be spelled in a few ways.
        cells = source.dataset.label_cells(column, level)
        return dict(islice(cells.items(), 5 * MOST_CLASSES))

    if level == "video" or source.dataset.has_stills:
        return read()
    return builder.names.reading(f"{source.name}/{level}/{column}", source.state, read)
