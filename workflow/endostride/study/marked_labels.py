"""Finds the labels of a task on outlines or boxes, before anything is stored.

Such labels are marked in the frame, and their `Shape` says how. External data sets are only scored.
"""

from collections.abc import Sequence

from endostride.config.parts import kind_named
from endostride.datasets.markings import UNNAMED
from endostride.errors import StudyError, suggest
from endostride.formats.dataset import LabelColumns, Shape
from endostride.formats.sheets import column_name
from endostride.jobs.identity import digest
from endostride.study.builder import PlanBuilder
from endostride.study.design import TaskSpec


def shape_of(spec: TaskSpec) -> Shape | None:
    """Returns how the task's labels are marked in the frame, if its kind gives them a place."""
    return kind_named(spec.settings.kind).shape if spec.settings.kind else None


def marked_labels(
    builder: PlanBuilder, spec: TaskSpec, shape: Shape, external: Sequence[str]
) -> LabelColumns:
    """Returns how the task's labels are stored, after checking that every data set has them."""
    settings = spec.settings
    if settings.level != "frame":
        raise StudyError(
            f"tasks.{spec.name}.level is {settings.level}, and {shape} are of single frames. "
            "Remove it."
        )
    columns = _marked_columns(builder, spec, shape)
    for dataset in (spec.dataset, *external):
        known = _marked(builder, dataset, shape)
        if not known:
            raise StudyError(
                f"tasks.{spec.name} needs {shape}, and {dataset} has none. Give the data set a "
                f"folder of masks as outlines, or labels that hold {shape}."
            )
        for column in columns:
            if not _has_marked(known, column):
                raise StudyError(
                    f"tasks.{spec.name}: {dataset} has no {shape} of '{column}'. Name the labels "
                    f"in tasks.{spec.name}.columns. {suggest(column, known)}"
                )
    return LabelColumns(flags=tuple(columns), regions=shape)


def _marked_columns(builder: PlanBuilder, spec: TaskSpec, shape: Shape) -> list[str]:
    """Returns the labels that a task on outlines or boxes names; or else its namesake, or all."""
    named = spec.settings.columns or spec.settings.classes
    if columns := [name for name in map(column_name, named) if name != "background"]:
        return list(dict.fromkeys(columns))
    known = _marked(builder, spec.dataset, shape)
    if column_name(spec.name) in known:
        return [column_name(spec.name)]
    return [name for name in known if name != UNNAMED] or [UNNAMED]


def _has_marked(known: Sequence[str], column: str) -> bool:
    """Tells whether a data set that has marked the `known` labels can give this one."""
    return column in known or UNNAMED in known


def has_markings(builder: PlanBuilder, dataset: str, spec: TaskSpec, shape: Shape) -> bool:
    """Tells whether another data set has marked all of the task's labels."""
    known = _marked(builder, dataset, shape)
    return all(_has_marked(known, column) for column in _marked_columns(builder, spec, shape))


def _marked(builder: PlanBuilder, dataset: str, shape: Shape) -> list[str]:
    """Returns the labels that a data set has marked. Videos' long exports are read only once."""
    source = builder.source(dataset)
    if source.dataset.has_stills:
        return source.dataset.marked_labels(shape)
    state = digest("labels", labels=source.state, options=source.dataset.options)
    what = f"{dataset}/marked/{shape}"
    return builder.names.reading(what, state, lambda: source.dataset.marked_labels(shape))
